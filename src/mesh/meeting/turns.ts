// A handshake takes milliseconds of CPU, so one that lasts this long is waiting for the other end.
const LEASE_MS = 2000;

/**
 * Lets a few handshakes run at once, in the order that they came. On a starved machine, dozens at once would each
 * get so little of it that all of them miss their deadline, and then start again.
 */
export class Turns {
  readonly #waiting: (() => void)[] = [];

  constructor(
    private free: number,
    private readonly leaseMs = LEASE_MS,
  ) {}

  /** Work that outlasts its lease goes on, but no longer holds up the next. */
  async take<T>(work: () => Promise<T>): Promise<T> {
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
    const lease = setTimeout(pass, this.leaseMs).unref();
    try {
      return await work();
    } finally {
      clearTimeout(lease);
      pass();
    }
  }
}
