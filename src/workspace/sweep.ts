// Clears a slot of whatever is neither in its index nor ignored.
import { rmdir } from 'node:fs/promises';
import { namesIn, removeAll } from './disk.ts';
import { nameOf, onDisk } from './paths.ts';
import type { Visitor } from './walk.ts';

export type SlotVisitor = Omit<Visitor, 'barred' | 'special'> & Partial<Pick<Visitor, 'special'>>;
type Walk = (visitor: SlotVisitor) => Promise<void>;

async function visitStrays(
  walk: Walk,
  remove: (path: string) => Promise<void>,
  removeIfEmpty: (directory: string) => Promise<void>,
): Promise<number> {
  const selfIgnoring = new Set<string>();
  let found = 0;
  await walk({
    file: (path, tracked) => (tracked ? void found++ : remove(path)),
    repository: (directory) => remove(`${directory}.git`).then(() => undefined),
    async ignored(path) {
      if (nameOf(path) === '.gitignore') selfIgnoring.add(path);
    },
    async leave(directory, holdsTracked) {
      if (!holdsTracked) await removeIfEmpty(directory);
      // One that a tool put in its cache stays. Among the user's files, it would hide the next task's work.
      else if (selfIgnoring.has(`${directory}.gitignore`)) await remove(`${directory}.gitignore`);
    },
  });
  return found;
}

/** Returns how many of the index's files it met. */
export async function sweep(tree: string, walk: Walk): Promise<number> {
  let rulesChanged = false;
  const remove = (path: string): Promise<void> => {
    rulesChanged ||= nameOf(path) === '.gitignore';
    return removeAll(tree, path);
  };
  // This fails if ignored files remain, as it should.
  const found = await visitStrays(walk, remove, (directory) => rmdir(onDisk(tree, directory)).catch(() => {}));
  return rulesChanged ? sweep(tree, walk) : found;
}

/** What `sweep` would return if it has nothing to remove, else undefined. The files may be changing meanwhile. */
export function countIfClean(tree: string, walk: Walk): Promise<number | undefined> {
  const stop = (): Promise<never> => Promise.reject(new Error('not clean'));
  const stopIfEmpty = async (directory: string): Promise<void> =>
    (await namesIn(onDisk(tree, directory))).length === 0 ? stop() : undefined;
  // A directory may turn into a symlink under it, so it changes nothing at all.
  const look: Walk = (visitor) => walk({ ...visitor, special: stop, enter: async () => {} });
  return visitStrays(look, stop, stopIfEmpty).catch(() => undefined);
}
