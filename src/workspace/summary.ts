import { createHash } from 'node:crypto';
import { pacer } from './disk.ts';
import type { IndexListing } from './listing.ts';
import type { Totals } from './quota.ts';

const FILES_A_TURN = 4096;

export interface Summary extends Totals {
  /** The latest ctime of a file. */
  latest: number;
  /** Equal for indexes that hold the same paths. */
  names: string;
  tree: string | undefined;
}

/** Reads an index to its end. */
export async function summaryOf(listing: IndexListing): Promise<Summary> {
  const [hash, pace] = [createHash('sha256'), pacer()];
  let [files, bytes, latest, names] = [0, 0, 0, ''];
  for (; listing.path !== undefined; listing.advance()) {
    bytes += listing.size;
    latest = Math.max(latest, listing.changed);
    names += `${listing.path}\0`;
    if (++files % FILES_A_TURN > 0) continue;
    hash.update(names, 'latin1');
    names = '';
    await pace();
  }
  const tree = listing.tree();
  listing.close();
  return { files, bytes, latest, names: hash.update(names, 'latin1').digest('hex'), tree };
}
