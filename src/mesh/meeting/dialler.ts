import { setMaxListeners } from 'node:events';
import type { Socket } from 'node:net';
import type { Duplex } from 'node:stream';
import { failureOf } from '../../base/errors.ts';
import { type Health, warning } from '../../base/health.ts';
import type { Log } from '../../base/log.ts';
import { withDeadline } from '../links/deadline.ts';
import type { Links } from '../links/links.ts';
import { openThrough } from '../links/relay.ts';
import { splitAddress } from '../members/addresses.ts';
import { addressesOf, type Roster } from '../members/roster.ts';
import type { Connection } from './connection.ts';
import type { Handshake } from './handshake.ts';
import { Sightings } from './sightings.ts';
import { Turns } from './turns.ts';

export type Dial = (host: string, port: number, signal: AbortSignal) => Promise<Socket>;

const CONNECT_MS = 6000;
const HANDSHAKE_MS = 15_000;
const FIRST_PAUSE_MS = 250;
// An address that has worked is tried often, since a node behind NAT is the only one that can mend its link.
const LIKELY_PAUSE_MS = 1900;
const UNLIKELY_PAUSE_MS = 20_000;
// The higher key holds back, so that two nodes seldom dial each other at once.
const YIELD_MS = 400;
// A relay waits for a direct link, unless the pair had none last time.
const RELAY_AFTER_MS = 900;
// One refusal may only mean that the other node had just started.
const REFUSALS_TO_REPORT = 4;
const HANDSHAKES_AT_ONCE = 4;

/** An address, or a member to reach through a relay. */
interface Target {
  tries: number;
  refusals: number;
  notBefore: number;
  /** It is connected, and in its handshake or waiting for a turn. */
  greeting: boolean;
  hasFailed: boolean;
}

const UNTRIED = { tries: 0, refusals: 0, greeting: false, hasFailed: false };

export interface DiallerParts {
  seeds: string[];
  dial: Dial;
  roster: Roster;
  links: Links;
  handshake: Handshake;
  health: Health;
  log: Log;
}

/** Keeps trying whatever might give a link that is missing. Each address has its own backoff, so none delays another. */
export class Dialler {
  readonly sightings = new Sightings();
  readonly #stopping = new AbortController();
  readonly #targets = new Map<string, Target>();
  /** The key that last answered at each seed. */
  readonly #seeds: Map<string, string>;
  /** Anyone on the LAN can make up addresses that never answer, so those wait in a line of their own. */
  readonly #turns = { known: new Turns(HANDSHAKES_AT_ONCE), sighted: new Turns(HANDSHAKES_AT_ONCE) };

  constructor(private readonly parts: DiallerParts) {
    this.#seeds = new Map(parts.seeds.map((seed) => [seed, '']));
    setMaxListeners(0, this.stopped);
    // A neighbour that has just joined may have been refusing this node for hours.
    parts.roster.on('renewed', (member) => this.#forgive(addressesOf(member)));
  }

  get stopped(): AbortSignal {
    return this.#stopping.signal;
  }

  /** Forgets all backoff and dials at once. For when the network or the mesh has changed. */
  hurry(): void {
    this.#forgive([...this.#targets.keys()]);
    this.tick(0);
  }

  tick(yieldMs = YIELD_MS): void {
    const { roster, links, health } = this.parts;
    const own = roster.own.record;
    const wanted = new Set<string>();
    const delayFor = (key: string): number => (own.key > key ? yieldMs : 0);
    const want = (address: string, delay: number, likely: boolean, turns = this.#turns.known): void => {
      wanted.add(address);
      const target = this.#due(address, delay, likely);
      if (target) void this.#try(address, target, null, turns, () => this.reach(address));
    };

    for (const [seed, key] of this.#seeds) {
      if (key !== own.key && !links.isDirect(key)) want(seed, 0, !roster.needsUpgrade(key));
    }
    for (const member of roster.members) {
      const { key } = member.record;
      if (links.isDirect(key)) continue;
      const missing = !links.isUp(key) && !roster.needsUpgrade(key);
      for (const [rank, address] of addressesOf(member).entries()) want(address, delayFor(key), missing && rank === 0);
      if (!missing) continue;
      wanted.add(key);
      // On a busy machine a direct handshake is slow, and a second one through a relay would only slow it further.
      if (addressesOf(member).some((address) => this.#isPromising(address))) continue;
      const relays = links.relaysTo(key);
      const patience = links.wasRelayed(key) ? 0 : RELAY_AFTER_MS;
      const target = relays.length > 0 && this.#due(key, patience + delayFor(key), true);
      const relay = target && relays[(target.tries - 1) % relays.length];
      if (relay) void this.#try(key, target, relay.key, this.#turns.known, async () => openThrough(relay, key));
    }
    for (const [address, keyPrefix] of this.sightings.current()) {
      const known = roster.members.find(({ record }) => record.key.startsWith(keyPrefix));
      if (!known || !links.isDirect(known.record.key)) want(address, delayFor(keyPrefix), false, this.#turns.sighted);
    }
    for (const name of this.#targets.keys()) {
      if (!wanted.has(name) && this.#targets.delete(name)) health.clear(`refused:${name}`);
    }
  }

  reach(address: string): Promise<Socket> {
    return withDeadline(this.stopped, CONNECT_MS, async (connecting) => {
      const socket = await this.parts.dial(...splitAddress(address), connecting);
      if (connecting.aborted) socket.destroy();
      // It may fail while it waits for its turn, which then finds it destroyed.
      return socket.setNoDelay().on('error', () => {});
    });
  }

  /** Runs `talk` on a new TLS connection over `carrier`, then hangs up unless that has made a link of it. */
  converse<T>(carrier: Duplex, talk: (connection: Connection) => Promise<T>): Promise<T> {
    return withDeadline(this.stopped, HANDSHAKE_MS, async (signal) => {
      const connection = await this.parts.handshake.connect(carrier, signal);
      return talk(connection).finally(() => connection.release());
    }).catch((error) => {
      carrier.destroy();
      throw error;
    });
  }

  stop(): void {
    this.#stopping.abort();
  }

  #isPromising(address: string): boolean {
    const target = this.#targets.get(address);
    return target?.greeting === true && !target.hasFailed;
  }

  #forgive(names: string[]): void {
    for (const name of names) {
      const target = this.#targets.get(name);
      if (target?.tries) Object.assign(target, { tries: 0, refusals: 0, notBefore: 0 });
    }
  }

  /** Pauses count from the start of a try, so a connection that hangs does not hold up the next. */
  #due(name: string, delay: number, likely: boolean): Target | undefined {
    const now = performance.now();
    const target = this.#targets.getOrInsert(name, { ...UNTRIED, notBefore: now + delay });
    if (target.greeting || now < target.notBefore) return undefined;
    const longest = likely && target.refusals < REFUSALS_TO_REPORT ? LIKELY_PAUSE_MS : UNLIKELY_PAUSE_MS;
    target.notBefore = now + Math.min(longest, FIRST_PAUSE_MS * 2 ** target.tries++);
    return target;
  }

  async #try(
    name: string,
    target: Target,
    via: string | null,
    turns: Turns,
    carry: () => Promise<Duplex>,
  ): Promise<void> {
    const { roster, handshake, health, log } = this.parts;
    let key = '';
    try {
      const carrier = await carry();
      if (target.greeting) return void carrier.destroy();
      target.greeting = true;
      const greet = (connection: Connection): Promise<void> => {
        key = connection.key;
        if (this.#seeds.has(name)) this.#seeds.set(name, key);
        return handshake.greet(connection, via);
      };
      const isWanted = (): boolean => this.#targets.get(name) === target && !carrier.destroyed;
      await turns
        .take(async () => (isWanted() ? this.converse(carrier, greet) : void carrier.destroy()))
        .finally(() => {
          target.greeting = false;
        });
      if (!via) roster.noteWorked(key, name);
      health.clear(`refused:${name}`);
    } catch (error) {
      const { code, message } = failureOf(error);
      log.debug({ target: name, reason: message }, 'no link was made');
      target.hasFailed = true;
      const refused = code === 'unauthorized' || code === 'rate_limited' || code === 'forbidden';
      target.refusals = refused ? target.refusals + 1 : 0;
      if (target.refusals >= REFUSALS_TO_REPORT) this.#reportRefusal(name, key, code === 'forbidden');
    }
  }

  /** A stranger on the LAN is expected to refuse. A seed or a member is not. */
  #reportRefusal(name: string, key: string, byAddress: boolean): void {
    const { roster, health } = this.parts;
    const isMember = roster.isMember(key);
    if (!this.#targets.has(name) || !(isMember || this.#seeds.has(name))) return;
    const cause = byAddress
      ? 'Add this machine to security.allowed_ips there.'
      : 'The two have different tokens, or one was revoked. Give both one mesh.token, or `a2a-mesh leave` and join again.';
    const message = `${isMember ? roster.nameOf(key) : `The seed ${name}`} refuses this node. ${cause}`;
    health.report(warning(`refused:${name}`, message));
  }
}
