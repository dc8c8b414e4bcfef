// Settles a rename on one side against an edit on the other, by moving the edit to the file's new name.
import { type Change, SYMLINK, treeWith } from './changes.ts';
import { ContentMerger } from './content-merge.ts';
import { statInside } from './disk.ts';
import { observe } from './local-file.ts';
import { keepingPermissions, type Merge, type MergeOptions, mergeFile, mergeWithDisk } from './merge.ts';
import type { Store } from './store.ts';

/** Stricter than git's 50%, since an edit that moves to a file which is merely alike would go unnoticed. */
const LIKENESS = '-M70%';

/** Maps old paths to new ones, among the deletions and additions in `changes`. */
async function renamesIn(store: Store, changes: Change[]): Promise<Map<string, string>> {
  const empty = store.hash('blob', 0).digest('hex');
  const treeOf = (side: 'from' | 'to'): Promise<string> => {
    const files = changes.flatMap(({ path, from, to, [side]: entry }) =>
      entry && !(from && to) && entry.id !== empty && entry.mode !== SYMLINK ? [{ path, from: null, to: entry }] : [],
    );
    return treeWith(store, undefined, files);
  };
  const trees = await Promise.all([treeOf('from'), treeOf('to')]);
  const output = await store.git.run(['diff-tree', '-r', '-z', '--name-status', '--diff-filter=R', LIKENESS, ...trees]);
  return new Map([...output.matchAll(/R\d+\0([^\0]+)\0([^\0]+)\0/g)].map(([, from = '', to = '']) => [from, to]));
}

/**
 * The user edited files that the changes rename. Each pair becomes a deletion of theirs and an addition of the merge.
 */
async function carryEdits(options: MergeOptions, plan: Map<string, Change>, conflicts: Set<string>): Promise<void> {
  const { store, root } = options;
  if (!conflicts.values().some((path) => !plan.get(path)?.to)) return;
  for (const [path, renamed] of await renamesIn(store, [...plan.values()])) {
    if (!conflicts.has(path) || conflicts.has(renamed) || statInside(root, renamed)) continue;
    const { entry: ours, stat } = await observe(store, root, path);
    const change = { path, from: plan.get(path)?.from ?? null, to: plan.get(renamed)?.to ?? null };
    const { to, clean } = await mergeFile({ ...options, markers: false }, change, ours, stat?.size ?? 0);
    if (!clean || !ours) continue;
    plan.set(path, { path, from: ours, to: null });
    plan.set(renamed, { path: renamed, from: null, to: keepingPermissions(ours, to) });
  }
}

/** The changes edit files that the user renamed. Each goes to the new name, except a symlink, which could break. */
async function redirectEdits(
  { store, root }: MergeOptions,
  plan: Map<string, Change>,
  conflicts: Set<string>,
  usersChanges: () => Promise<Change[]>,
): Promise<void> {
  const missing = [...plan.values()].filter(
    ({ path, from, to }) => conflicts.has(path) && from && to && to.mode !== SYMLINK && !statInside(root, path),
  );
  if (missing.length === 0) return;
  const others = (await usersChanges()).filter(({ path }) => !plan.has(path));
  const renames = await renamesIn(store, [...others, ...missing.map((change) => ({ ...change, to: null }))]);
  for (const change of missing) {
    const path = renames.get(change.path);
    if (path === undefined) continue;
    plan.delete(change.path);
    plan.set(path, { ...change, path });
  }
}

/** `usersChanges` says how the tree on disk differs from what was sent. It costs a snapshot, so it is rarely asked. */
export async function mergeAcrossRenames(
  given: Omit<MergeOptions, 'lines'>,
  changes: Change[],
  usersChanges: () => Promise<Change[]>,
): Promise<Merge> {
  const options = { ...given, lines: new ContentMerger(given.store, given.root) };
  try {
    const plain = await mergeWithDisk(options, changes);
    if (plain.conflicts.length === 0) return plain;
    const conflicts = new Set(plain.conflicts);
    const plan = new Map(changes.map((change) => [change.path, change]));
    await carryEdits(options, plan, conflicts);
    await redirectEdits(options, plan, conflicts, usersChanges);
    return changes.every((change) => plan.get(change.path) === change)
      ? plain
      : await mergeWithDisk(options, [...plan.values()]);
  } finally {
    options.lines.close();
  }
}
