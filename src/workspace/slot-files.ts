// What a task left in its slot besides its changes: the files that git ignores.
import type { Stats } from 'node:fs';
import picomatch from 'picomatch';
import * as z from 'zod';
import { MeshError } from '../base/errors.ts';
import { entriesIn, pacer, statIfReadable } from './disk.ts';
import { staysInside } from './manifest.ts';
import { bytesOf, childOf, isWithin, onDisk, parentsOf, textOf } from './paths.ts';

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

interface Choice {
  enters?: (directory: string) => boolean;
  /** Asked in the walk, since waiting for each file of a node_modules would take as long as looking at it. */
  keeps?: (stat: Stats) => boolean;
}

/** The regular files at or under `path`, as bytes. No link is followed, and what cannot be looked at is passed over. */
export async function* filesUnder(
  root: string,
  path: string,
  { enters = () => true, keeps = () => true }: Choice,
): AsyncGenerator<[string, Stats]> {
  const [pending, pace] = [[path], pacer()];
  for (let next = pending.pop(); next !== undefined; next = pending.pop()) {
    const turn = pace();
    if (turn) await turn;
    const file = onDisk(root, next);
    const stat = statIfReadable(file);
    if (stat?.isFile() && keeps(stat)) yield [next, stat];
    if (!stat?.isDirectory() || !enters(textOf(next))) continue;
    for (const { name } of await Promise.try(entriesIn, file, stat).catch(() => [])) {
      if (name !== '.git') pending.push(childOf(next, name));
    }
  }
}

/** What was written under the `ignored` paths since `time`, the largest first. */
export async function writtenSince(root: string, ignored: string[], time: number): Promise<TaskOutput[]> {
  const outputs: TaskOutput[] = [];
  const keeps = ({ ctimeMs }: Stats): boolean => ctimeMs >= time - FILE_CLOCK_LAG_MS;
  for (const top of ignored) {
    const named: TaskOutput[] = [];
    const total = { path: `${top}/`, bytes: 0, files: 0 };
    for await (const [path, { size }] of filesUnder(root, bytesOf(top), { keeps })) {
      total.bytes += size;
      if (++total.files <= MOST_NAMED_IN_ONE) named.push({ path: textOf(path), bytes: size });
    }
    outputs.push(...(total.files > MOST_NAMED_IN_ONE ? [total] : named));
  }
  return outputs.sort((a, b) => b.bytes - a.bytes).slice(0, MOST_OUTPUTS);
}

/**
 * As with `cp -r`, a wildcard passes over names that start with a dot, and a directory that matches is taken whole.
 * `notAfter` is held against the time of a file's last change, which `mv` and `cp -p` cannot set back.
 */
export async function filesMatching(root: string, given: string, notAfter: number): Promise<SlotFile[]> {
  const glob = given.replace(/^\.\/|\/+$/g, '');
  if (!staysInside(glob)) {
    throw new MeshError(
      'bad_request',
      `${JSON.stringify(given)} must be relative to the top of the tree, and stay in it.`,
    );
  }
  const matches = picomatch(glob, { nonegate: true, flags: 's' });
  const { base } = picomatch.scan(glob, { unescape: true });
  const enters = (directory: string): boolean =>
    !base || isWithin(directory, base) || ['', ...parentsOf(base)].includes(directory);
  const files: SlotFile[] = [];
  for await (const [bytes, { size, mtimeMs, ctimeMs, mode }] of filesUnder(root, '', { enters })) {
    const path = textOf(bytes);
    if (![path, ...parentsOf(path)].some((each) => matches(each)) || ctimeMs > notAfter || !staysInside(path)) continue;
    if (files.push({ path, bytes: size, modified: mtimeMs, executable: (mode & 0o100) !== 0 }) > MOST_FETCHED) {
      throw new MeshError(
        'too_large',
        `${given} matches over ${MOST_FETCHED} files. Fetch them in parts, or as one archive.`,
      );
    }
  }
  return files;
}
