// Carries what the user has staged, so that the agent's `git status` agrees with theirs.
import { join } from 'node:path';
import { GITLINK, rawChanges, treeWith } from './changes.ts';
import { Git } from './git.ts';
import type { Store } from './store.ts';
import type { Tree } from './tree.ts';
import type { Facts } from './user-repository.ts';

/** Unmerged paths are left as they are in HEAD. */
const STAGED = [
  'diff-index',
  '--cached',
  '-z',
  '--no-renames',
  '--ita-invisible-in-index',
  '--diff-filter=u',
  '--ignore-submodules=none',
];

/** Stores the user's index as a commit. Undefined if nothing is staged. */
export async function storeStaged(store: Store, { root, common }: Tree, facts: Facts): Promise<string | undefined> {
  // In a partial clone, the comparison could start a download.
  if (!common || facts.partial) return undefined;
  const [head] = facts.history;
  const changes = rawChanges(await Git.users(root).run([...STAGED, head ?? store.emptyTree, '--']));
  if (changes.length === 0) return undefined;
  const blobs = changes.map(({ to }) => (to && to.mode !== GITLINK ? `${to.id}\n` : '')).join('');
  const missing = (await store.git.run(['cat-file', '--batch-check', '--buffer'], blobs)).match(/^\w+(?= missing$)/gm);
  if (missing) {
    const command = ['pack-objects', '--quiet', '--window=0', join(store.objects, 'pack/pack')];
    await store.git.borrowing(join(common, 'objects')).run(command, `${missing.join('\n')}\n`);
  }
  return store.commit(await treeWith(store, head, changes));
}
