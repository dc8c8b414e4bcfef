// A handshake takes milliseconds of CPU, so on a sound machine one that lasts this long is waiting for the other end.
const SHORTEST_LEASE_MS = 2000;
const SLOWNESS_REMEMBERED_MS = 30_000;

/**
 * Lets a few handshakes run at once, in the order that they came. On a starved machine, dozens at once would each
 * get so little of it that all of them miss their deadline, and then start again.
 */
export class Turns {
  readonly #waiting: (() => void)[] = [];
  /** The slowest that succeeded lately. */
  #slowest = { ms: 0, until: 0 };

  constructor(private free: number) {}

  /** Work that takes far longer than any that succeeded goes on, but no longer holds up the next. */
  async take(work: () => Promise<void>): Promise<void> {
    if (this.free > 0) this.free--;
    else await new Promise<void>((resume) => this.#waiting.push(resume));
    let held = true;
    const pass = (): void => {
      if (!held) return;
      held = false;
      const next = this.#waiting.shift();
      if (next) next();
      else this.free++;
    };
    const began = performance.now();
    const lease = setTimeout(pass, Math.max(SHORTEST_LEASE_MS, 3 * this.#slowestMs)).unref();
    try {
      await work();
      const ms = performance.now() - began;
      if (ms > this.#slowestMs) this.#slowest = { ms, until: performance.now() + SLOWNESS_REMEMBERED_MS };
    } finally {
      clearTimeout(lease);
      pass();
    }
  }

  get #slowestMs(): number {
    return performance.now() < this.#slowest.until ? this.#slowest.ms : 0;
  }
}
