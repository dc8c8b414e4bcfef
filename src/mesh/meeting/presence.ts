import type { Health } from '../../base/health.ts';
import type { ConfigFile } from '../../config/schema.ts';
import { readAddress } from '../../config/values.ts';
import { isLoopback } from '../../net/ip.ts';
import type { Links } from '../links/links.ts';
import { TICK_MS, TICKS_BETWEEN_PINGS } from '../links/pulse.ts';
import { joinAddress, localHosts, shortlist } from '../members/addresses.ts';
import type { Roster } from '../members/roster.ts';
import type { Dialler } from './dialler.ts';
import type { Mdns } from './mdns.ts';

// After a gap this long between ticks, peers have marked this node down.
const SLEEP_MS = 5000;
// Bytes that arrived before a sleep are read just after it, and must not pass for a sign of life.
const DRAIN_MS = 100;

export interface PresenceParts {
  config: Pick<ConfigFile, 'server' | 'mesh'>;
  roster: Roster;
  links: Links;
  dialler: Dialler;
  health: Health;
}

/** The mesh's one clock. It drives pings and dialling, and notices when the machine wakes or changes address. */
export class Presence {
  #timer: NodeJS.Timeout | undefined;
  #mdns: Mdns | undefined;
  #hosts: string[] = [];
  #port = 0;
  #ticks = 0;
  // The wall clock, since the monotonic one stands still while a machine sleeps.
  #lastTick = Date.now();

  constructor(private readonly parts: PresenceParts) {}

  async start(port: number, tickMs = TICK_MS): Promise<void> {
    const { config, roster, dialler, health } = this.parts;
    this.#port = port;
    if (config.mesh.mdns && !isLoopback(config.server.host)) {
      const { Mdns } = await import('./mdns.ts');
      const sighted = (address: string, keyPrefix: string): void => dialler.sighted(address, keyPrefix);
      this.#mdns = new Mdns({ key: roster.own.record.key, port, health, sighted });
    }
    if (dialler.stopped.aborted) return;
    this.#followAddresses();
    this.#timer = setInterval(() => this.#tick(), tickMs);
  }

  stop(): void {
    clearInterval(this.#timer);
    this.#mdns?.useHosts([]);
  }

  #tick(): void {
    const { links, dialler } = this.parts;
    const slept = Date.now() - this.#lastTick > SLEEP_MS;
    this.#lastTick = Date.now();
    if (slept) {
      setTimeout(() => links.doubtAll(), DRAIN_MS).unref();
      this.#mdns?.useHosts([]);
      this.#mdns?.useHosts(this.#hosts);
      dialler.hurry();
    }
    if (++this.#ticks % TICKS_BETWEEN_PINGS === 0) this.#followAddresses();
    links.tick();
    dialler.tick();
  }

  #followAddresses(): void {
    const { config, roster, links, dialler } = this.parts;
    const hosts = localHosts(config.server.host);
    if (hosts.join() === this.#hosts.join()) return;
    const gone = this.#hosts.filter((host) => !isLoopback(host) && !hosts.includes(host));
    this.#hosts = hosts;
    const local = hosts.flatMap((host) => readAddress(joinAddress(host, this.#port)) ?? []);
    roster.updateOwn({ addresses: shortlist([...config.mesh.advertise, ...local]) });
    for (const link of links.all()) if (gone.includes(link.localHost ?? '')) link.close('its address went away');
    this.#mdns?.useHosts(hosts);
    dialler.hurry();
  }
}
