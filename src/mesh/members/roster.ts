import { EventEmitter } from 'node:events';
import { messageOf } from '../../base/errors.ts';
import { type Health, warning } from '../../base/health.ts';
import { isLoopbackAddress, shortlist } from './addresses.ts';
import type { Identity } from './identity.ts';
import type { Keyring } from './keyring.ts';
import type { MeshFile, StoredMember } from './mesh-file.ts';
import { type NodeRecord, readRecord, signRecord } from './record.ts';
import { isSignedBy, type Signed } from './signature.ts';

// Far past the size at which a full mesh works. It bounds what a faulty member can make others store.
const MOST_MEMBERS = 1024;
const MOST_HINTS = 2;
// Newer records and addresses arrive in bursts, and one that a crash loses is gossiped again.
const SAVE_DELAY_MS = 250;
const SAVE_AGAIN_MS = 1000;

export interface Member extends StoredMember {
  record: NodeRecord;
  /** As shown here. */
  name: string;
}

/** The addresses to try for a member, the likeliest first. */
export function addressesOf({ record, nearby, worked, hints }: Member): string[] {
  const told = [...hints, ...record.addresses].filter((address) => nearby || !isLoopbackAddress(address));
  return shortlist(worked ? [worked, ...told] : told);
}

/** The latest address that has worked for a member, here or at a peer, and that its record does not give. */
export function unlistedAddressOf({ record, worked, hints }: Member): string | undefined {
  return [worked ?? [], hints].flat().find((address) => !record.addresses.includes(address));
}

interface RosterEvents {
  /** There is something to tell peers about this key. */
  changed: [key: string];
  /** A peer's record is new: it has just joined, started or moved. */
  renewed: [member: Member];
  removed: [key: string];
}

/** This node's record, and the latest one of each member. */
export class Roster extends EventEmitter<RosterEvents> {
  /** Includes those that left. */
  readonly #known = new Map<string, Member>();
  #members: Member[] = [];
  #own: { record: NodeRecord; signed: Signed };
  #saving: NodeJS.Timeout | undefined;

  constructor(
    private readonly file: MeshFile,
    private readonly identity: Identity,
    private readonly keyring: Keyring,
    private readonly health: Health,
    own: Omit<NodeRecord, 'sequence'>,
  ) {
    super();
    this.#own = this.#sign({ ...own, sequence: 0 });
    for (const stored of file.data.members) {
      const record = readRecord(stored.signed);
      this.#known.set(record.key, { ...stored, record, name: record.name });
    }
    this.#index();
    keyring.on('changed', (stays) => this.#keepOnly(stays));
  }

  get own(): { record: NodeRecord; signed: Signed } {
    return this.#own;
  }

  get members(): readonly Member[] {
    return this.#members;
  }

  /** Members, and those that left. */
  get known(): ReadonlyMap<string, Member> {
    return this.#known;
  }

  isMember(key: string): boolean {
    return this.#known.get(key)?.record.left === false;
  }

  /** Whether it speaks another version of the link protocol. */
  needsUpgrade(key: string): boolean {
    const { link } = this.#own.record;
    return (this.#known.get(key)?.record.link ?? link) !== link;
  }

  nameOf(key: string): string {
    return this.#known.get(key)?.name ?? key.slice(0, 8);
  }

  updateOwn(changes: Partial<NodeRecord>): void {
    this.#own = this.#sign({ ...this.#own.record, ...changes });
    this.emit('changed', this.identity.key);
  }

  /** A peer may hold a record from before this node's clock was set back. */
  outbid(held: Signed): void {
    const { sequence } = readRecord(held);
    if (held.body === this.#own.signed.body || sequence < this.#own.record.sequence) return;
    if (isSignedBy('record', held, this.identity.key)) this.updateOwn({ sequence });
  }

  /** Takes a record if it is newer than the one held. A new key becomes a member only when `admits` says so. */
  accept(signed: Signed, nearby: boolean, admits: (key: string) => boolean): NodeRecord {
    const record = readRecord(signed);
    const { key } = record;
    const held = this.#known.get(key);
    const welcome = held ? record.sequence > held.record.sequence : admits(key) && this.#known.size < MOST_MEMBERS;
    if (!welcome || key === this.identity.key || this.keyring.isRevoked(key)) return record;
    if (!isSignedBy('record', signed, key)) return record;
    // A node that takes a name goes to the back of the queue for it.
    if (held?.record.name !== record.name || held.record.left) this.#known.delete(key);
    const givenUp = held?.record.addresses.filter((address) => !record.addresses.includes(address));
    const worked = held?.worked && !givenUp?.includes(held.worked) ? held.worked : null;
    const hints = held?.hints ?? [];
    const member = { signed, record, name: record.name, nearby: nearby || !!held?.nearby, worked, hints };
    this.#known.set(key, member);
    this.#changed();
    // Stored tasks rely on who is a member, so that is saved before anything can act on it: once for a whole message.
    if (held?.record.left !== record.left) queueMicrotask(() => this.flush());
    this.emit('changed', key);
    this.emit('renewed', member);
    if (record.left && held?.record.left === false) this.emit('removed', key);
    return record;
  }

  noteWorked(key: string, address: string): void {
    const member = this.#known.get(key);
    if (!member || member.worked === address) return;
    // It may be the only way in from another network, as the address in an invite often is.
    if (member.worked) this.noteHint(key, member.worked);
    member.worked = address;
    this.#changed();
    if (!member.record.addresses.includes(address)) this.emit('changed', key);
  }

  noteHint(key: string, address: string): void {
    const member = this.#known.get(key);
    if (!member || member.hints.includes(address) || member.record.addresses.includes(address)) return;
    member.hints = [address, ...member.hints].slice(0, MOST_HINTS);
    this.#changed();
  }

  /** Writes what is waiting to be written. */
  flush(): void {
    if (!this.#saving) return;
    clearTimeout(this.#saving);
    this.#saving = undefined;
    try {
      this.file.write();
      this.health.clear('peers_unsaved');
    } catch (error) {
      const message = `Cannot save the list of peers: ${messageOf(error)}. Check the disk that holds the home.`;
      this.health.report(warning('peers_unsaved', message));
      this.#saving = setTimeout(() => this.flush(), SAVE_AGAIN_MS).unref();
    }
  }

  /** The clock only spares a counter on disk: no other node's clock is ever compared with it. */
  #sign(previous: NodeRecord): { record: NodeRecord; signed: Signed } {
    const record = { ...previous, sequence: Math.max(previous.sequence + 1, Date.now()) };
    return { record, signed: signRecord(record, this.identity) };
  }

  #keepOnly(stays: (key: string) => boolean): void {
    const removed = this.#members.filter(({ record }) => !stays(record.key));
    for (const key of this.#known.keys()) if (!stays(key)) this.#known.delete(key);
    this.#changed();
    for (const { record } of removed) this.emit('removed', record.key);
  }

  #changed(): void {
    this.#index();
    this.file.data.members = [...this.#known.values()].map(({ record: _, name: __, ...stored }) => stored);
    this.#saving ??= setTimeout(() => this.flush(), SAVE_DELAY_MS);
  }

  #index(): void {
    this.#members = [...this.#known.values()].filter(({ record }) => !record.left);
    const taken = new Set([this.#own.record.name]);
    for (const member of this.#members) {
      const { name, key } = member.record;
      member.name = [name, `${name}-${key.slice(0, 6)}`].find((free) => !taken.has(free)) ?? `${name}-${key}`;
      taken.add(member.name);
    }
  }
}
