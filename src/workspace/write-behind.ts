import { join } from 'node:path';
import { flush, namesIn } from './disk.ts';

// At the speed that git writes, a round leaves the disk about 20 MB to do.
const EVERY_MS = 100;

/**
 * Syncs the packs that git is still writing in `packs`, until the returned function is called. Left alone, git syncs a
 * gigabyte at once at the end, and every task's own sync waits behind it.
 */
export function writeBehind(packs: string): () => void {
  let isFlushing = false;
  const flushDrafts = async (): Promise<void> => {
    for (const name of await namesIn(packs)) if (name.startsWith('tmp_pack_')) await flush(join(packs, name));
  };
  const timer = setInterval(async () => {
    if (isFlushing) return;
    isFlushing = true;
    // A draft may be gone by now, and git's own sync reports a disk that fails.
    await flushDrafts().catch(() => undefined);
    isFlushing = false;
  }, EVERY_MS).unref();
  return () => clearInterval(timer);
}
