// The node works in directories that an agent can write, where any name may have become a symlink.
import { randomUUID } from 'node:crypto';
import {
  closeSync,
  constants,
  fstatSync,
  lstatSync,
  mkdirSync,
  openSync,
  readFileSync,
  renameSync,
  rmSync,
  unlinkSync,
  writeFileSync,
} from 'node:fs';
import { basename, dirname, join } from 'node:path';

const LARGEST_FILE = 2 ** 20;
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

/** Gives nothing for a link, a pipe or a huge file. */
export function readPlainFile(path: string): { text: string; changed: number } | undefined {
  if (!lstatSync(path, { throwIfNoEntry: false })?.isFile()) return undefined;
  const descriptor = openSync(path, constants.O_RDONLY | constants.O_NOFOLLOW | constants.O_NONBLOCK);
  try {
    const stats = fstatSync(descriptor);
    if (!stats.isFile() || stats.size > LARGEST_FILE) return undefined;
    return { text: readFileSync(descriptor, 'utf8'), changed: stats.ctimeMs };
  } finally {
    closeSync(descriptor);
  }
}

/** Never writes through a link, and never leaves half a file. */
export function replaceFile(path: string, text: string): void {
  const draft = `${path}.${randomUUID()}`;
  try {
    writeFileSync(draft, text, { flag: 'wx', mode: 0o600 });
    renameSync(draft, path);
  } finally {
    rmSync(draft, { force: true });
  }
}
