import type { RemoteInfo } from 'node:dgram';
import type { EventEmitter } from 'node:events';
import { isIPv4 } from 'node:net';
import { networkInterfaces } from 'node:os';
import { Bonjour } from 'bonjour-service';
import { messageOf } from '../../base/errors.ts';
import { type Health, notice } from '../../base/health.ts';
import { inRanges, isLoopback } from '../../net/ip.ts';
import { joinAddress } from '../members/addresses.ts';

const TYPE = 'a2a-mesh';
const SERVICE = `_${TYPE}._tcp.local`;
const INSTANCE = /^a2a-mesh-([0-9a-f]{16})\._a2a-mesh\._tcp\.local$/;
const ANSWERABLE = /a2a-mesh|^_services\._dns-sd\./i;
const FIRST_PAUSE_MS = 1000;
// A node that starts or moves announces itself, so asking again only mends a lost packet.
const LONGEST_PAUSE_MS = 120_000;
// Every answer goes to the whole LAN, so one serves all who asked at about the same time.
const BETWEEN_ANSWERS_MS = 250;
const MOST_QUESTIONS = 4;

interface Query {
  questions: { name: string }[];
}
interface Answer {
  name: string;
  type: string;
  ttl?: number;
  data: { port: number };
}
type Response = Record<'answers' | 'additionals', Answer[]>;

/** The part of bonjour-service that its types leave out. */
interface Responder {
  mdns: EventEmitter & { query(name: string, type: 'PTR'): void };
  respondToQuery(query: Query): void;
}

export interface MdnsParts {
  key: string;
  port: number;
  health: Health;
  sighted(address: string, keyPrefix: string): void;
}

/** Those of the interface that has `host`. */
function subnetsOf(host: string): string[] {
  const entries = Object.values(networkInterfaces()).find((all) => all?.some(({ address }) => address === host));
  return entries?.flatMap(({ cidr, family }) => (cidr && family === 'IPv4' ? [cidr] : [])) ?? [];
}

/**
 * Announces the node on one interface, and listens there for others. The library's browser takes time that grows with
 * the square of a packet's records, and its responder answers every question, so neither sees packets as they come.
 */
class Beacon {
  readonly #bonjour: Bonjour;
  readonly #responder: Responder;
  readonly #subnets: string[];
  #timer: NodeJS.Timeout | undefined;
  #quietUntil = 0;

  constructor(
    private readonly host: string,
    private readonly parts: MdnsParts,
  ) {
    this.#subnets = subnetsOf(host);
    const failed = (error: unknown): void => {
      const message = `mDNS does not work on ${host}: ${messageOf(error)}. Use \`a2a-mesh invite\` or mesh.seeds.`;
      parts.health.report(notice(`mdns:${host}`, message));
    };
    // These options reach the socket, though the package's types leave them out.
    this.#bonjour = new Bonjour({ interface: host, bind: '0.0.0.0' } as object, failed);
    this.#responder = (this.#bonjour as unknown as { server: Responder }).server;
    this.#responder.mdns
      .removeAllListeners('query')
      .on('query', (query: Query, from: RemoteInfo) => this.#isNeighbour(from) && this.#answer(query))
      .on('response', (response: Response, from: RemoteInfo) => this.#isNeighbour(from) && this.#hear(response, from))
      .on('error', failed);
    // Named by the key: the machine's own name would clash with the system's responder, and is not for strangers.
    const name = `${TYPE}-${parts.key.slice(0, 16)}`;
    this.#bonjour.publish({
      name,
      host: `${name}.local`,
      type: TYPE,
      port: parts.port,
      probe: false,
      disableIPv6: true,
    });
    this.#ask(FIRST_PAUSE_MS);
  }

  close(): void {
    clearTimeout(this.#timer);
    this.#bonjour.destroy();
    this.parts.health.clear(`mdns:${this.host}`);
  }

  #ask(pause: number): void {
    this.#responder.mdns.query(SERVICE, 'PTR');
    this.#timer = setTimeout(() => this.#ask(Math.min(pause * 3, LONGEST_PAUSE_MS)), pause);
  }

  /** The port also takes unicast, which on a public address comes from anywhere (RFC 6762, section 11). */
  #isNeighbour({ address }: RemoteInfo): boolean {
    return inRanges(address, this.#subnets);
  }

  #answer({ questions }: Query): void {
    const ours = questions.filter(({ name }) => ANSWERABLE.test(name)).slice(0, MOST_QUESTIONS);
    if (ours.length === 0 || performance.now() < this.#quietUntil) return;
    this.#quietUntil = performance.now() + BETWEEN_ANSWERS_MS;
    this.#responder.respondToQuery({ questions: ours });
  }

  /** Only the packet's source is believed. The addresses inside include container bridges and stale ones. */
  #hear({ answers, additionals }: Response, from: RemoteInfo): void {
    for (const { type, name, ttl, data } of [...answers, ...additionals]) {
      const keyPrefix = type === 'SRV' && ttl ? INSTANCE.exec(name)?.[1] : undefined;
      if (!keyPrefix || this.parts.key.startsWith(keyPrefix)) continue;
      this.parts.sighted(joinAddress(from.address, data.port), keyPrefix);
    }
  }
}

/** One beacon for each IPv4 address, since one socket sends on only one interface. */
export class Mdns {
  readonly #beacons = new Map<string, Beacon>();

  constructor(private readonly parts: MdnsParts) {}

  useHosts(hosts: string[]): void {
    for (const [host, beacon] of this.#beacons) {
      if (!hosts.includes(host) && this.#beacons.delete(host)) beacon.close();
    }
    for (const host of hosts) {
      if (!isIPv4(host) || isLoopback(host) || this.#beacons.has(host)) continue;
      this.#beacons.set(host, new Beacon(host, this.parts));
    }
  }
}
