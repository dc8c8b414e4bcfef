import { mkdir, readdir, rmdir } from 'node:fs/promises';
import { join } from 'node:path';

async function foldersIn(directory: string): Promise<string[]> {
  const entries = await readdir(directory, { withFileTypes: true }).catch(() => []);
  return entries.filter((entry) => entry.isDirectory()).map(({ name }) => join(directory, name));
}

/** Conversations' scratch directories. They are made and removed off the event loop, since that can wait for the disk. */
export class Scratch {
  readonly #users = new Map<string, string>();
  readonly #unused = new Set<string>();
  readonly #removing = new Map<string, Promise<unknown>>();
  #isTidying = false;

  constructor(root: string) {
    void this.#findLeftovers(root);
  }

  async use(directory: string, task: string): Promise<void> {
    this.#users.set(directory, task);
    this.#unused.delete(directory);
    // One goes for each that comes, or a busy node would make them faster than it tidies.
    void this.#removeOne();
    await this.#removing.get(directory);
    await mkdir(directory, { recursive: true });
  }

  /** A process may end long after its conversation has gone on in another, so only the latest user counts. */
  release(directory: string, task: string): void {
    if (this.#users.get(directory) !== task) return;
    this.#users.delete(directory);
    this.#unused.add(directory);
    void this.#tidy();
  }

  /** A crash leaves empty ones, and no task names one that was made just before it. */
  async #findLeftovers(root: string): Promise<void> {
    for (const parent of await foldersIn(root)) {
      for (const directory of await foldersIn(parent)) {
        if (!this.#users.has(directory) && !this.#removing.has(directory)) this.#unused.add(directory);
      }
    }
    await this.#tidy();
  }

  /** One at a time: a process that ends may leave thousands, and the database's syncs share these threads. */
  async #tidy(): Promise<void> {
    if (this.#isTidying) return;
    this.#isTidying = true;
    while (this.#unused.size > 0) await this.#removeOne();
    this.#isTidying = false;
  }

  #removeOne(): Promise<unknown> | undefined {
    const [directory] = this.#unused;
    if (directory === undefined) return undefined;
    this.#unused.delete(directory);
    // One that holds the agent's files stays for as long as its task is kept.
    const removed = Promise.allSettled([rmdir(directory)]).then(() => this.#removing.delete(directory));
    this.#removing.set(directory, removed);
    return removed;
  }
}
