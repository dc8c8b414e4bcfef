// A file's change from one state to another, and what can be made from a list of them.
import { symlinkSync } from 'node:fs';
import { join } from 'node:path';
import * as z from 'zod';
import { MeshError } from '../base/errors.ts';
import { withScratch } from './disk.ts';
import type { Git } from './git.ts';
import { objectId } from './manifest.ts';
import { LONGEST_PATH, named, terminated } from './paths.ts';
import { inBatches } from './queues.ts';
import type { Store } from './store.ts';

export const SYMLINK = '120000';
export const EXECUTABLE = '100755';
export const REGULAR = '100644';
export const GITLINK = '160000';
const COPIES_AT_ONCE = 256;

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
export function rawChanges(output: string): Change[] {
  const entry = (mode = '', id = ''): Entry | null => (Number(mode) === 0 ? null : { mode, id });
  return [...output.matchAll(/:(\d+) (\d+) (\w+) (\w+) \w+\0([^\0]+)\0/g)].map(
    ([, oldMode, newMode, oldId, newId, path = '']) => ({
      path,
      from: entry(oldMode, oldId),
      to: entry(newMode, newId),
    }),
  );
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
    // In a partial clone, git would download every file to see that it exists.
    return git.line(['write-tree', ...(repository === store.git ? [] : ['--missing-ok'])]);
  });
}

export async function targetOf(store: Store, path: string, id: string): Promise<Buffer> {
  const target = await store.reader.bytes(id, LONGEST_PATH);
  if (target?.length && !target.includes(0)) return target;
  throw new MeshError('bad_result', `The symlink ${named([path])} has no valid target.`);
}

/** Writes each change's new content into `directory`, in a file named by its place in the list. */
export async function writeNumbered(store: Store, directory: string, writes: Change[]): Promise<void> {
  await inBatches(writes, COPIES_AT_ONCE, async ({ path, to }, at) => {
    const file = join(directory, String(at));
    if (to?.mode === SYMLINK) symlinkSync(await targetOf(store, path, to.id), file);
    else if (to) await store.reader.copy(to.id, file, { mode: to.mode === EXECUTABLE ? 0o777 : 0o666 });
  });
}

/** One record of `ls-tree -z`. */
export function treeEntry(record: string): Entry & { path: string } {
  const tab = record.indexOf('\t');
  return { mode: record.slice(0, 6), id: record.slice(record.indexOf(' ', 7) + 1, tab), path: record.slice(tab + 1) };
}
