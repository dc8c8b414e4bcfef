// What a task left in its slot besides its changes: the files that git ignores.
import type { Stats } from 'node:fs';
import { readdir } from 'node:fs/promises';
import { join } from 'node:path';
import picomatch from 'picomatch';
import { z } from 'zod';
import { MeshError } from '../base/errors.ts';
import { pacer, statOf } from './disk.ts';
import { staysInside } from './manifest.ts';
import { childOf, isWithin, parentsOf } from './paths.ts';

export const pathInSlot = z.string().refine(staysInside, 'leaves the tree');

/** A file, or with `files` a directory that holds that many. */
export const outputSchema = z.object({ path: z.string(), bytes: z.number(), files: z.int().optional() });
export type TaskOutput = z.infer<typeof outputSchema>;

export const slotFileSchema = z.object({
  path: pathInSlot,
  bytes: z.int().min(0),
  modified: z.number(),
  executable: z.boolean(),
});
export type SlotFile = z.infer<typeof slotFileSchema>;

const MOST_OUTPUTS = 100;
// An ignored directory with more new files than this is listed as one line.
const MOST_NAMED_IN_ONE = 10;
const MOST_FETCHED = 100_000;
// A file's time comes from a clock that ticks less often than ours.
const FILE_CLOCK_LAG_MS = 10;

/** The regular files at or under `path`. No link is followed. */
async function* filesUnder(
  root: string,
  path: string,
  enters: (directory: string) => boolean,
): AsyncGenerator<[string, Stats]> {
  const pace = pacer();
  for (const pending = [path]; pending.length > 0; await pace()) {
    const next = pending.pop() ?? '';
    const stat = statOf(join(root, next));
    if (stat?.isFile()) yield [next, stat];
    if (!stat?.isDirectory() || !enters(next)) continue;
    for (const name of await readdir(join(root, next)).catch(() => [])) {
      if (name !== '.git') pending.push(childOf(next, name));
    }
  }
}

/** What was written under the `ignored` paths since `time`, the largest first. */
export async function writtenSince(root: string, ignored: string[], time: number): Promise<TaskOutput[]> {
  const outputs: TaskOutput[] = [];
  for (const top of ignored) {
    const named: TaskOutput[] = [];
    const total = { path: `${top}/`, bytes: 0, files: 0 };
    for await (const [path, { ctimeMs, size }] of filesUnder(root, top, () => true)) {
      if (ctimeMs < time - FILE_CLOCK_LAG_MS) continue;
      total.bytes += size;
      if (++total.files <= MOST_NAMED_IN_ONE) named.push({ path, bytes: size });
    }
    outputs.push(...(total.files > MOST_NAMED_IN_ONE ? [total] : named));
  }
  return outputs.sort((a, b) => b.bytes - a.bytes).slice(0, MOST_OUTPUTS);
}

/** A glob that names a directory takes what is in it. As in a shell, a wildcard passes over names that start with a dot. */
export async function filesMatching(root: string, given: string, notAfter: number): Promise<SlotFile[]> {
  const glob = given.replace(/^\.\/|\/+$/g, '');
  if (!staysInside(glob)) {
    throw new MeshError(
      'bad_request',
      `${JSON.stringify(given)} must be relative to the top of the tree, and stay in it.`,
    );
  }
  const matches = picomatch([glob, `${glob}/**`], { nonegate: true });
  const { base } = picomatch.scan(glob, { unescape: true });
  const enters = (directory: string): boolean =>
    !base || isWithin(directory, base) || ['', ...parentsOf(base)].includes(directory);
  const files: SlotFile[] = [];
  for await (const [path, { size, mtimeMs, mode }] of filesUnder(root, '', enters)) {
    if (!matches(path) || mtimeMs > notAfter || !staysInside(path)) continue;
    if (files.push({ path, bytes: size, modified: mtimeMs, executable: (mode & 0o100) !== 0 }) > MOST_FETCHED) {
      throw new MeshError(
        'too_large',
        `${given} matches over ${MOST_FETCHED} files. Fetch them in parts, or as one archive.`,
      );
    }
  }
  return files;
}
