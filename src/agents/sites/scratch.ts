import { mkdirSync, rmdirSync } from 'node:fs';
import { setImmediate as nextTurn } from 'node:timers/promises';
import { pacer } from '../../workspace/disk.ts';

/** Conversations' scratch directories. A process that ends may leave thousands, so empty ones go a few at a time. */
export class Scratch {
  readonly #unused = new Set<string>();
  #isTidying = false;

  use(directory: string): void {
    this.#unused.delete(directory);
    mkdirSync(directory, { recursive: true });
  }

  release(directory: string): void {
    this.#unused.add(directory);
    if (!this.#isTidying) void this.#tidy();
  }

  async #tidy(): Promise<void> {
    this.#isTidying = true;
    await nextTurn();
    const pace = pacer();
    for (const directory of this.#unused) {
      this.#unused.delete(directory);
      try {
        rmdirSync(directory);
      } catch {
        // It holds the agent's files, which stay for as long as the task is kept.
      }
      await pace();
    }
    this.#isTidying = false;
  }
}
