// How two stored trees differ.
import { join } from 'node:path';
import * as z from 'zod';
import { withScratch } from './disk.ts';
import type { Git } from './git.ts';
import { type FileChange, objectId } from './manifest.ts';
import { terminated, textOf } from './paths.ts';
import type { Store } from './store.ts';

export const SYMLINK = '120000';
export const EXECUTABLE = '100755';
export const REGULAR = '100644';
export const GITLINK = '160000';

const entrySchema = z.object({
  mode: z.string(),
  id: objectId,
  /** Known only for a file that was seen on the user's disk. */
  permissions: z.int().optional(),
});
export type Entry = z.output<typeof entrySchema>;

/** Null stands for no file. */
export const changeSchema = z.object({ path: z.string(), from: entrySchema.nullable(), to: entrySchema.nullable() });
export type Change = z.output<typeof changeSchema>;

export const same = (a: Entry | null, b: Entry | null): boolean => a?.id === b?.id && a?.mode === b?.mode;

export const reversed = (changes: Change[]): Change[] =>
  changes.map(({ path, from, to }) => ({ path, from: to, to: from }));

/** Reads the output of a diff with `-z --raw` and no renames. */
export function rawChanges(output: string): { changes: Change[]; rest: string[] } {
  const fields = output.split('\0');
  const entry = (mode = '', id = ''): Entry | null => (Number(mode) === 0 ? null : { mode, id });
  const changes: Change[] = [];
  let at = 0;
  for (; fields[at]?.startsWith(':'); at += 2) {
    const [oldMode, newMode, oldId, newId] = fields[at]?.slice(1).split(' ') ?? [];
    changes.push({ path: fields[at + 1] ?? '', from: entry(oldMode, oldId), to: entry(newMode, newId) });
  }
  return { changes, rest: fields.slice(at) };
}

async function diffTree(
  git: Git,
  from: string,
  to: string,
  ...flags: string[]
): Promise<ReturnType<typeof rawChanges>> {
  return rawChanges(await git.run(['diff-tree', '-r', '-z', '--no-renames', '--raw', ...flags, from, to]));
}

export async function changesBetween(git: Git, from: string, to: string): Promise<Change[]> {
  return (await diffTree(git, from, to)).changes;
}

export async function countedChanges(
  git: Git,
  from: string,
  to: string,
): Promise<{ changes: Change[]; files: FileChange[] }> {
  const { changes, rest } = await diffTree(git, from, to, '--numstat');
  const files = changes.map((change, at): FileChange => {
    const [insertions = null, deletions = null] = (rest[at] ?? '')
      .split('\t', 2)
      .map((count) => (count === '-' ? null : Number(count)));
    return {
      path: textOf(change.path),
      change: !change.from ? 'added' : change.to ? 'modified' : 'deleted',
      insertions,
      deletions,
    };
  });
  return { changes, files };
}

/** Makes the changes in git's index, without looking at any file. */
export async function indexChanges(git: Git, changes: Change[]): Promise<void> {
  const removals = changes.flatMap(({ path, from, to }) => (from && !to ? [`0 ${from.id}\t${path}`] : []));
  const writes = changes.flatMap(({ path, to }) => (to ? [`${to.mode} ${to.id}\t${path}`] : []));
  await git.run(['update-index', '-z', '--index-info'], terminated([...removals, ...writes]));
}

/** The tree of `commit` with the changes made, written to the store or else to `repository`. */
export function treeWith(
  store: Store,
  commit: string | undefined,
  changes: Change[],
  repository = store.git,
): Promise<string> {
  return withScratch(store.directory, async (scratch) => {
    const git = repository.with({ GIT_INDEX_FILE: join(scratch, 'index') });
    await git.run(['read-tree', commit ?? '--empty']);
    await indexChanges(git, changes);
    return git.line(['write-tree']);
  });
}

/** Writes each change's new content into `directory`, in a file named by its place in the list. */
export function writeNumbered(store: Store, directory: string, writes: Change[]): Promise<void> {
  return withScratch(store.directory, async (scratch) => {
    const git = store.git.inTree(directory, join(scratch, 'index'));
    await indexChanges(
      git,
      writes.map((write, at) => ({ ...write, path: String(at) })),
    );
    await git.run(['checkout-index', '--all']);
  });
}

/** One record of `ls-tree -z`. */
export function treeEntry(record: string): Entry & { path: string } {
  const tab = record.indexOf('\t');
  return { mode: record.slice(0, 6), id: record.slice(record.indexOf(' ', 7) + 1, tab), path: record.slice(tab + 1) };
}
