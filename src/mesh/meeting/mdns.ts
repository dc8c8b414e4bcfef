import type { EventEmitter } from 'node:events';
import { isIPv4 } from 'node:net';
import { Bonjour, type Browser, type Service } from 'bonjour-service';
import { messageOf } from '../../base/errors.ts';
import type { Health } from '../../base/health.ts';
import { isLoopback } from '../../net/ip.ts';
import { joinAddress } from '../members/addresses.ts';

const TYPE = 'a2a-mesh';
const INSTANCE = /^a2a-mesh-([0-9a-f]{16})$/;
const FIRST_PAUSE_MS = 1000;
// A node that starts or moves announces itself, so asking again only mends a lost packet.
const LONGEST_PAUSE_MS = 120_000;

export interface MdnsParts {
  key: string;
  port: number;
  health: Health;
  sighted(address: string, keyPrefix: string): void;
}

/** Announces the node on one interface, and listens there for others. */
class Beacon {
  readonly #bonjour: Bonjour;
  #browser: Browser | undefined;
  #timer: NodeJS.Timeout | undefined;

  constructor(
    private readonly host: string,
    private readonly parts: MdnsParts,
  ) {
    const failed = (error: unknown): void => {
      const message = `mDNS does not work on ${host}: ${messageOf(error)}. Use \`a2a-mesh invite\` or mesh.seeds.`;
      parts.health.report({ code: `mdns:${host}`, severity: 'notice', message });
    };
    // These options reach the socket, though the package's types leave them out.
    this.#bonjour = new Bonjour({ interface: host, bind: '0.0.0.0' } as object, failed);
    (this.#bonjour as unknown as { server: { mdns: EventEmitter } }).server.mdns.on('error', failed);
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
    this.#browse(FIRST_PAUSE_MS);
  }

  close(): void {
    clearTimeout(this.#timer);
    this.#bonjour.destroy();
    this.parts.health.clear(`mdns:${this.host}`);
  }

  /** A browser reports each name once, even if it moves, so every question gets a new one. */
  #browse(pause: number): void {
    this.#browser?.stop();
    this.#browser = this.#bonjour.find({ type: TYPE }, (service) => this.#found(service));
    this.#timer = setTimeout(() => this.#browse(Math.min(pause * 3, LONGEST_PAUSE_MS)), pause);
  }

  /** Only the packet's source is believed. The addresses inside include container bridges and stale ones. */
  #found({ name, port, referer }: Service): void {
    const keyPrefix = INSTANCE.exec(name)?.[1];
    if (!keyPrefix || !referer || isLoopback(referer.address) || this.parts.key.startsWith(keyPrefix)) return;
    this.parts.sighted(joinAddress(referer.address, port), keyPrefix);
  }
}

/** One beacon for each address, since one socket sends on only one interface. */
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
