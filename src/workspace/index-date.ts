// Git compares file times in whole seconds. So it distrusts each file that is as new as the index, and reads it again
// in every command, which after a large checkout takes longer than the checkout did. A slot's index is therefore dated
// ahead, and the node itself looks at the files of that last second, by the nanoseconds that the index also holds.
// It does so in the user's tree too, where git misses an edit in that second that keeps an old mtime, as `cp -p` does.
import { utimesSync } from 'node:fs';
import { setTimeout as pause } from 'node:timers/promises';
import { statIfReadable, statOf } from './disk.ts';
import { IndexListing, ROUNDING_MS } from './listing.ts';
import { onDisk } from './paths.ts';

/** The coarsest clock of any file system. */
const LONGEST_TICK_MS = 2000;

const secondOf = (time: number): number => Math.floor(time / 1000);

export function postdate(index: string, time: number): void {
  utimesSync(index, secondOf(time) + 1, secondOf(time) + 1);
}

/**
 * Waits until the file system's clock has passed `latest`, after which any write changes a file's ctime, and dates the
 * index ahead. If the clock was set back, the index keeps its date, and git its distrust.
 */
export async function settle(index: string, latest: number): Promise<void> {
  for (let stat = statOf(index); stat && latest - stat.ctimeMs < LONGEST_TICK_MS; stat = statOf(index)) {
    if (stat.ctimeMs > latest + ROUNDING_MS) return postdate(index, stat.ctimeMs);
    await pause(1);
    utimesSync(index, stat.atime, stat.mtime);
  }
}

/** A file with an earlier ctime than this cannot have changed without git seeing it. */
export const unsettledSince = (index: string): number => (secondOf(statOf(index)?.mtimeMs ?? 0) - 1) * 1000;

export function countUnsettled(index: string, idLength: number): number {
  let count = 0;
  const [listing, since] = [new IndexListing(index, idLength), unsettledSince(index)];
  for (; listing.path !== undefined; listing.advance()) if (listing.changed >= since) count += 1;
  listing.close();
  return count;
}

/** Whether the file has changed in a way that git would miss. */
export function hidesEdit(root: string, path: string, { size, changed }: IndexListing): boolean {
  const stat = statIfReadable(onDisk(root, path));
  if (!stat || stat.isDirectory() || stat.size % 2 ** 32 !== size) return false;
  return secondOf(stat.ctimeMs - ROUNDING_MS) <= secondOf(changed) && Math.abs(stat.ctimeMs - changed) > ROUNDING_MS;
}
