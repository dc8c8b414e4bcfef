import { hash } from 'node:crypto';
import { readdir, rename, rm, writeFile } from 'node:fs/promises';
import { basename, dirname, join } from 'node:path';
import { makeDirectories } from '../base/directories.ts';
import { errnoOf } from '../base/errors.ts';
import { unlessAbsent } from '../workspace/disk.ts';

const PREFIX = '.a2a-mesh-fetch-';
const IGNORE = '.gitignore';

function hasEnded(pid: number): boolean {
  try {
    return !process.kill(pid, 0);
  } catch (error) {
    return errnoOf(error) === 'ESRCH';
  }
}

/** Makes this process's folder in `directory`. Gives it, then those of fetches that have ended. */
async function foldersIn(directory: string): Promise<[string, ...string[]]> {
  const own = join(directory, PREFIX + process.pid);
  makeDirectories(own);
  await writeFile(join(own, IGNORE), '*\n');
  const left = (await readdir(directory)).filter(
    (name) => name.startsWith(PREFIX) && hasEnded(Number(name.slice(PREFIX.length))),
  );
  return [own, ...left.map((name) => join(directory, name))];
}

/**
 * Where files wait until they are whole. It is beside them, to be on their disk. Each fetch has folders of its own, so
 * that two never write one file, and they ignore themselves, so that half a checkpoint never travels with the tree.
 */
export class PartialFiles {
  readonly #folders = new Map<string, ReturnType<typeof foldersIn>>();

  /** The partial file for `target`, taken over from an earlier fetch if one left it. */
  async claim(target: string): Promise<string> {
    const [own, ...left] = await this.#folders.getOrInsertComputed(dirname(target), foldersIn);
    const name = hash('sha256', basename(target)).slice(0, 16);
    for (const folder of left) await rename(join(folder, name), join(own, name)).catch(unlessAbsent);
    return join(own, name);
  }

  /** Removes the folders that hold nothing to resume. */
  async tidy(): Promise<void> {
    for (const folders of this.#folders.values()) {
      for (const folder of await folders.catch(() => [])) {
        const names = await readdir(folder).catch(unlessAbsent);
        if (names?.every((name) => name === IGNORE)) await rm(folder, { recursive: true, force: true });
      }
    }
  }
}
