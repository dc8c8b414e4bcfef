import { splitAddress } from '../members/addresses.ts';

const MOST_SIGHTINGS = 256;
// So that one machine which makes up ports cannot crowd out its neighbours.
const MOST_FOR_ONE_HOST = 16;
// Longer than two of the pauses between mDNS questions.
const LIFETIME_MS = 300_000;

/** The nodes that were heard of on the LAN. They may belong to any mesh, or be made up. */
export class Sightings {
  readonly #byAddress = new Map<string, { host: string; keyPrefix: string; until: number }>();

  add(address: string, keyPrefix: string): void {
    const [host] = splitAddress(address);
    if (!this.#byAddress.has(address) && !this.#hasRoomFor(host)) return;
    this.#byAddress.set(address, { host, keyPrefix, until: performance.now() + LIFETIME_MS });
  }

  current(): [address: string, keyPrefix: string][] {
    for (const [address, { until }] of this.#byAddress) if (until < performance.now()) this.#byAddress.delete(address);
    return [...this.#byAddress].map(([address, { keyPrefix }]) => [address, keyPrefix]);
  }

  #hasRoomFor(host: string): boolean {
    if (this.#byAddress.size >= MOST_SIGHTINGS) return false;
    return [...this.#byAddress.values()].filter((seen) => seen.host === host).length < MOST_FOR_ONE_HOST;
  }
}
