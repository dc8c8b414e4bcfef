import type { Health } from '../../base/health.ts';
import type { Log } from '../../base/log.ts';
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
const MOST_CPU_IN_SLEEP = 0.02;
// Bytes that arrived before a sleep are read just after it, and must not pass for a sign of life. This is less
// than a tick, so that a doubted link has longer than the time between two pings.
const DRAIN_TICKS = 0.2;

export interface PresenceParts {
  config: Pick<ConfigFile, 'server' | 'mesh'>;
  roster: Roster;
  links: Links;
  dialler: Dialler;
  health: Health;
  log: Log;
}

/** The wall clock, since on Linux the monotonic one stands still while a machine sleeps, and the CPU time used. */
interface Moment {
  wallMs: number;
  cpuMs: number;
}

function moment(): Moment {
  const { user, system } = process.cpuUsage();
  return { wallMs: Date.now(), cpuMs: (user + system) / 1000 };
}

/** A node that worked through the gap was only busy or starved, and would make that worse by dialling everyone. */
export function sleptBetween(before: Moment, after: Moment): boolean {
  const gap = after.wallMs - before.wallMs;
  return gap > SLEEP_MS && after.cpuMs - before.cpuMs < gap * MOST_CPU_IN_SLEEP;
}

/** The mesh's one clock. It drives pings and dialling, and notices when the machine wakes or changes address. */
export class Presence {
  #timer: NodeJS.Timeout | undefined;
  #mdns: Mdns | undefined;
  #hosts: string[] = [];
  #port = 0;
  #ticks = 0;
  #lastTick = moment();

  constructor(private readonly parts: PresenceParts) {}

  async start(port: number, tickMs = TICK_MS): Promise<void> {
    const { config, roster, dialler, health } = this.parts;
    this.#port = port;
    if (config.mesh.mdns && !isLoopback(config.server.host)) {
      const { Mdns } = await import('./mdns.ts');
      const sighted = (address: string, keyPrefix: string): void => dialler.sightings.add(address, keyPrefix);
      this.#mdns = new Mdns({ key: roster.own.record.key, port, health, sighted });
    }
    if (dialler.stopped.aborted) return;
    this.#followAddresses(false);
    this.#lastTick = moment();
    this.#timer = setInterval(() => this.#tick(tickMs), tickMs);
  }

  stop(): void {
    clearInterval(this.#timer);
    this.#mdns?.useHosts([]);
  }

  #tick(tickMs: number): void {
    const { links, dialler, log } = this.parts;
    const now = moment();
    const slept = sleptBetween(this.#lastTick, now);
    this.#lastTick = now;
    if (slept) setTimeout(() => links.doubtAll(), DRAIN_TICKS * tickMs).unref();
    try {
      if (slept || ++this.#ticks % TICKS_BETWEEN_PINGS === 0) this.#followAddresses(slept);
    } catch (err) {
      // Listing the interfaces takes a descriptor, and there may be none left for a moment.
      log.debug({ err }, "the machine's addresses could not be read");
    }
    links.tick();
    dialler.tick();
  }

  /** After a sleep the same address may be on another network, so the node announces itself either way. */
  #followAddresses(slept: boolean): void {
    const { config, roster, links, dialler } = this.parts;
    const hosts = localHosts(config.server.host);
    const moved = hosts.join() !== this.#hosts.join();
    if (!moved && !slept) return;
    const gone = this.#hosts.filter((host) => !isLoopback(host) && !hosts.includes(host));
    const local = hosts.flatMap((host) => readAddress(joinAddress(host, this.#port)) ?? []);
    if (moved) roster.updateOwn({ addresses: shortlist([...config.mesh.advertise, ...local]) });
    for (const link of links.all()) if (gone.includes(link.localHost ?? '')) link.close('its address went away');
    if (slept) this.#mdns?.useHosts([]);
    this.#mdns?.useHosts(hosts);
    this.#hosts = hosts;
    dialler.hurry();
  }
}
