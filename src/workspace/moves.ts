// Finds the files that the agent moved to an ignored name. Else only their deletion would come home.
import type { Stats } from 'node:fs';
import { ROUNDING_MS } from './listing.ts';
import { staysInside } from './manifest.ts';
import { filesUnder } from './slot-files.ts';

/** Files that have left their place: by inode as the index holds it, the ctime of each when it was checked out. */
export type Departures = Map<number, number>;

/** The index keeps an inode's low 32 bits. */
const INODES = 2 ** 32;

export async function* movedInto(root: string, ignored: string[], departures: Departures): AsyncGenerator<string> {
  // A new file often gets a deleted one's inode. A file system that keeps no birth time gives 0.
  const keeps = ({ ino, nlink, birthtimeMs }: Stats): boolean =>
    nlink === 1 && birthtimeMs > 0 && birthtimeMs <= (departures.get(ino % INODES) ?? 0) + ROUNDING_MS;
  for (const top of departures.size > 0 ? ignored : []) {
    for await (const [path] of filesUnder(root, top, { keeps })) if (staysInside(path)) yield path;
  }
}
