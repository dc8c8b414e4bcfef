import { existsSync, readdirSync } from 'node:fs';
import { mkdir, rmdir } from 'node:fs/promises';
import { join } from 'node:path';

function foldersIn(directory: string): string[] {
  const entries = existsSync(directory) ? readdirSync(directory, { withFileTypes: true }) : [];
  return entries.filter((entry) => entry.isDirectory()).map(({ name }) => join(directory, name));
}

/** Conversations' scratch directories. They are made and removed off the event loop, since that can wait for the disk. */
export class Scratch {
  readonly #users = new Map<string, string>();
  readonly #unused = new Set<string>();
  #removing: { directory: string; done: Promise<void> } | undefined;

  /** A crash leaves empty ones, and no task names one that was made just before it. */
  constructor(root: string) {
    for (const directory of foldersIn(root).flatMap(foldersIn)) this.#unused.add(directory);
    void this.#tidy();
  }

  async use(directory: string, task: string): Promise<void> {
    this.#users.set(directory, task);
    this.#unused.delete(directory);
    if (this.#removing?.directory === directory) await this.#removing.done;
    await mkdir(directory, { recursive: true });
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
