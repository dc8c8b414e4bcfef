// The node works in directories that an agent can write, where any name may have become a symlink.
import { closeSync, constants, lstatSync, mkdirSync, openSync, unlinkSync } from 'node:fs';
import { basename, dirname, join } from 'node:path';

const DIRECTORY = constants.O_RDONLY | constants.O_DIRECTORY | constants.O_NOFOLLOW;

/**
 * Calls `use` with a path to `root/relative` that crosses no link. Missing parents are made, and links among them
 * are replaced. On Linux the path goes through the parent's descriptor, so a later swap cannot redirect it.
 */
export function atGuardedPath<T>(root: string, relative: string, use: (path: string) => T): T {
  const parent = dirname(relative);
  if (parent === '.') return use(join(root, relative));
  return atGuardedPath(root, parent, (directory) => {
    ensureDirectory(directory);
    const descriptor = openSync(directory, DIRECTORY);
    try {
      return use(join(process.platform === 'linux' ? `/proc/self/fd/${descriptor}` : directory, basename(relative)));
    } finally {
      closeSync(descriptor);
    }
  });
}

/** Removes `path` if it is a link, and says whether something else is there. */
export function existsUnlinked(path: string): boolean {
  const stats = lstatSync(path, { throwIfNoEntry: false });
  if (stats?.isSymbolicLink()) unlinkSync(path);
  return stats !== undefined && !stats.isSymbolicLink();
}

export function ensureDirectory(path: string): void {
  if (!existsUnlinked(path)) mkdirSync(path);
}
