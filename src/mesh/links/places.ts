// A transfer also costs each end some git processes. A relay stays for as long as its link, one for each peer behind it.
const [MOST_TRANSFERS, MOST_RELAYS] = [32, 256];

/** The streams that one end has open on a link. Each name has places of its own, so that one use never starves another. */
export class Places {
  #taken = 0;
  readonly #lines = new Map<string, { taken: number; waiting: Set<() => void> }>();

  get taken(): number {
    return this.#taken;
  }

  /** False if the name has none left. */
  take(name: string): boolean {
    const line = this.#lines.getOrInsertComputed(name, () => ({ taken: 0, waiting: new Set() }));
    if (line.taken === (name.startsWith('mesh/') ? MOST_RELAYS : MOST_TRANSFERS)) return false;
    line.taken++;
    this.#taken++;
    return true;
  }

  /** Calls `begin` with a place taken, in turn. The returned function leaves the line. */
  queue(name: string, begin: () => void): () => void {
    if (this.take(name)) begin();
    else this.#lines.get(name)?.waiting.add(begin);
    return () => this.#lines.get(name)?.waiting.delete(begin);
  }

  free(name: string): void {
    const line = this.#lines.get(name);
    if (!line) return;
    const [next] = line.waiting;
    if (next) {
      line.waiting.delete(next);
      next();
    } else {
      this.#taken--;
      if (--line.taken === 0) this.#lines.delete(name);
    }
  }
}
