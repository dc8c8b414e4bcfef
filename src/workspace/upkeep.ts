// Keeps a store's objects few. Nothing else may use the store meanwhile.
import { rm } from 'node:fs/promises';
import { join } from 'node:path';
import { flush, namesIn, removeMatching } from './disk.ts';
import { packCommand, packInput } from './pack.ts';
import type { Store } from './store.ts';

/** Each transfer leaves a pack, and each lookup tries them all. */
const MOST_PACKS = 32;

export async function tidyPacks({ git, objects }: Store): Promise<void> {
  const packs = join(objects, 'pack');
  const names = await namesIn(packs);
  // What a broken transfer left.
  if (names.some((name) => name.startsWith('tmp_'))) await removeMatching(packs, /^tmp_/);
  if (names.filter((name) => name.endsWith('.pack')).length > MOST_PACKS) {
    await git.run(['repack', '-d', '-n', '-q', '--geometric=2', '--window=0']);
  }
}

/** Deletes whatever `commits` do not need. The objects directory itself stays, because a warm agent has it mounted. */
export async function prune({ git, objects, directory }: Store, commits: string[]): Promise<void> {
  const packs = join(objects, 'pack');
  const command = [...packCommand({ partial: true }), join(packs, 'pack')];
  const kept = commits.length > 0 ? (await git.line(command, packInput(commits, []))).split('\n') : [];
  await flush(packs);
  // The origin's index may name objects that are about to go.
  await rm(join(directory, 'index'), { force: true });
  await removeMatching(packs, kept.length > 0 ? new RegExp(`^(?!pack-(?:${kept.join('|')})\\.)`) : /^/);
  await removeMatching(objects, /^[0-9a-f]{2}$|^tmp_/);
}
