import { EventEmitter } from 'node:events';
import type { Socket } from 'node:net';
import type { WebSocket } from 'ws';
import { MeshError } from '../../base/errors.ts';
import type { Log } from '../../base/log.ts';
import type { Roster } from '../members/roster.ts';
import { Link, type LinkTerms } from './link.ts';
import { Pulse, pingSchema, TICKS_BETWEEN_PINGS } from './pulse.ts';
import type { Services } from './services.ts';

const REACH_PREFIX = 8;

export interface Linked {
  link: Link;
  pulse: Pulse;
}

/** A node dials only when it has no good link, so a later one wins. Then a direct one, then the lower key's. */
function outranks(a: LinkTerms, b: LinkTerms, ownKey: string): boolean {
  const byLowerKey = ({ dialled, key }: LinkTerms): number => Number(dialled === ownKey < key);
  return (a.generation - b.generation || Number(!a.via) - Number(!b.via) || byLowerKey(a) - byLowerKey(b)) >= 0;
}

/** The one link to each peer, and whether that peer is up. */
export class Links extends EventEmitter<{ linked: [link: Link]; up: [key: string]; down: [key: string] }> {
  readonly #table = new Map<string, Linked>();
  /** The terms of the latest link to each peer, which may have closed. */
  readonly #latest = new Map<string, Pick<LinkTerms, 'generation' | 'via'>>();
  readonly #up = new Set<string>();
  #ticks = 0;
  #reachChanged = false;
  #stopped = false;

  constructor(
    private readonly roster: Roster,
    private readonly services: Services<Link>,
    private readonly load: (peer: string) => Record<string, number>,
    private readonly log: Log,
  ) {
    super();
    services.handle('mesh/ping', pingSchema, (ping, { key }) => this.get(key)?.pulse.receive(ping, performance.now()));
    roster.on('removed', (key) => this.get(key)?.link.close('it is no longer a member'));
  }

  get(key: string): Linked | undefined {
    return this.#table.get(key);
  }

  /** The link to `key`, even if it has been silent. */
  to(key: string): Link {
    const linked = this.get(key);
    if (!linked) throw new MeshError('peer_down', `${this.roster.nameOf(key)} is down. See \`a2a-mesh peers\`.`);
    return linked.link;
  }

  all(): Link[] {
    return [...this.#table.values()].map(({ link }) => link);
  }

  isUp(key: string): boolean {
    return this.#up.has(key);
  }

  isDirect(key: string): boolean {
    return this.isUp(key) && this.get(key)?.link.terms.via === null;
  }

  generationWith(key: string): number {
    return this.#latest.get(key)?.generation ?? 0;
  }

  wasRelayed(key: string): boolean {
    return Boolean(this.#latest.get(key)?.via);
  }

  /** Direct peers that have a direct link to `key`, the nearest first. */
  relaysTo(key: string): Link[] {
    return [...this.#table.values()]
      .filter(({ link, pulse }) => this.isDirect(link.key) && pulse.reach.includes(key.slice(0, REACH_PREFIX)))
      .sort((a, b) => (a.pulse.roundTripMs ?? 0) - (b.pulse.roundTripMs ?? 0))
      .map(({ link }) => link);
  }

  adopt(terms: LinkTerms, websocket: WebSocket, socket: Socket): void {
    const { key } = terms;
    const link = new Link(terms, websocket, socket, this.services);
    const old = this.get(key)?.link;
    const outranked = old && !outranks(terms, old.terms, this.roster.own.record.key);
    if (outranked || this.#stopped || !this.roster.isMember(key)) {
      link.close('it is not wanted');
      return;
    }

    const linked = { link, pulse: new Pulse() };
    this.#table.set(key, linked);
    this.#latest.set(key, { generation: Math.max(terms.generation, this.generationWith(key)), via: terms.via });
    this.#reachChanged = true;
    old?.close('a new one replaced it');
    link.on('heard', () => {
      linked.pulse.heard();
      if (!link.closed.aborted) this.#mark(key, true);
    });
    link.once('close', (reason) => {
      if (this.get(key) !== linked) return;
      this.#table.delete(key);
      this.#mark(key, false, reason);
    });
    this.emit('linked', link);
    this.#ping([linked], true);
    this.#mark(key, true);
  }

  tick(): void {
    for (const [key, { link, pulse }] of this.#table) {
      pulse.tick();
      if (pulse.isDead) link.close('it stayed silent');
      else if (!pulse.isUp) this.#mark(key, false, 'it is silent');
    }
    if (++this.#ticks % TICKS_BETWEEN_PINGS !== 0 && !this.#reachChanged) return;
    this.#ping([...this.#table.values()], this.#reachChanged);
    this.#reachChanged = false;
  }

  doubtAll(): void {
    for (const { pulse } of this.#table.values()) pulse.doubt();
  }

  stop(): void {
    this.#stopped = true;
    for (const link of this.all()) link.close('this node is stopping');
  }

  #ping(targets: Linked[], withReach: boolean): void {
    if (targets.length === 0) return;
    const reach = withReach
      ? [...this.#up].filter((key) => this.isDirect(key)).map((key) => key.slice(0, REACH_PREFIX))
      : undefined;
    for (const { link, pulse } of targets) {
      link.notify('mesh/ping', { ...pulse.stamp(performance.now()), load: this.load(link.key), reach });
    }
  }

  #mark(key: string, up: boolean, reason?: string): void {
    if (up === this.#up.has(key)) return;
    if (up) this.#up.add(key);
    else this.#up.delete(key);
    this.#reachChanged = true;
    this.log.info({ peer: this.roster.nameOf(key), reason }, up ? 'a peer is up' : 'a peer is down');
    this.emit(up ? 'up' : 'down', key);
  }
}
