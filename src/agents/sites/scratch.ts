import { mkdirSync } from 'node:fs';
import { rmdir } from 'node:fs/promises';

/** Conversations' scratch directories. Empty ones are removed off the event loop, since that can wait for the disk. */
export class Scratch {
  readonly #users = new Map<string, string>();
  readonly #unused = new Set<string>();
  #removing: { directory: string; done: Promise<void> } | undefined;

  async use(directory: string, task: string): Promise<void> {
    this.#users.set(directory, task);
    this.#unused.delete(directory);
    if (this.#removing?.directory === directory) await this.#removing.done;
    mkdirSync(directory, { recursive: true });
  }

  /** A process may end long after its conversation has gone on in another, so only the latest user counts. */
  release(directory: string, task: string): void {
    if (this.#users.get(directory) !== task) return;
    this.#users.delete(directory);
    this.#unused.add(directory);
    if (!this.#removing) void this.#tidy();
  }

  /** One at a time: a process that ends may leave thousands, and the database's syncs share these threads. */
  async #tidy(): Promise<void> {
    for (const directory of this.#unused) {
      this.#unused.delete(directory);
      // One that holds the agent's files stays for as long as its task is kept.
      this.#removing = { directory, done: rmdir(directory).catch(() => undefined) };
      await this.#removing.done;
    }
    this.#removing = undefined;
  }
}
