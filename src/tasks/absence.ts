// Long enough that a reboot or a change of network does not make the work happen twice.
const RETRY_AFTER_MS = 30_000;
// An origin that was itself offline finds its peers one by one, and the executor may be the last.
const RECONNECT_MS = 5000;
// A longer gap between looks means that the origin slept or stalled, which says nothing about the executor.
const LONGEST_GAP_MS = 1000;

/** Decides from repeated looks when `--retry` gives an executor up. */
export class Absence {
  #awayMs = 0;
  #spareMs = 0;

  /** `hasSpare` says whether another node could take the task now. */
  isLost(sinceLastLookMs: number, isAway: boolean, hasSpare: boolean): boolean {
    const elapsed = Math.min(sinceLastLookMs, LONGEST_GAP_MS);
    this.#awayMs = isAway ? this.#awayMs + elapsed : 0;
    this.#spareMs = isAway && hasSpare ? this.#spareMs + elapsed : 0;
    return this.#awayMs >= RETRY_AFTER_MS && this.#spareMs >= RECONNECT_MS;
  }
}
