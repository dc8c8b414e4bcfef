// File operations for directories where a symlink, a FIFO or a locked directory may lie anywhere.
import {
  type Dirent,
  lstatSync,
  mkdtempSync,
  type PathLike,
  readdirSync,
  readFileSync,
  rmdirSync,
  type Stats,
  unlinkSync,
} from 'node:fs';
import { chmod, mkdir, open, readdir, rename, unlink, writeFile } from 'node:fs/promises';
import { dirname, join } from 'node:path';
import { setImmediate as nextTurn } from 'node:timers/promises';
import type { z } from 'zod';
import { errnoOf, MeshError, messageOf } from '../base/errors.ts';
import { parse } from '../base/parse.ts';
import { onDisk, parentsOf } from './paths.ts';

const TURN_MS = 8;
/** Freeing a file's blocks takes time, so one above this size is removed off the event loop. */
const LARGE_FILE = 1 << 20;
/** Below this size on disk, a trip through the thread pool costs more than reading the directory. */
const LARGE_DIRECTORY = 65_536;
const ENTRIES = { encoding: 'latin1', withFileTypes: true } as const;

export const isAbsence = (error: unknown): boolean => errnoOf(error) === 'ENOENT' || errnoOf(error) === 'ENOTDIR';

export function unlessAbsent(error: unknown): undefined {
  if (!isAbsence(error)) throw error;
}

/** Synchronous because it is several times cheaper, and lets a check and a change share one turn. */
export function statOf(path: PathLike): Stats | undefined {
  try {
    return lstatSync(path, { throwIfNoEntry: false });
  } catch (error) {
    return unlessAbsent(error);
  }
}

export function statIfReadable(path: PathLike): Stats | undefined {
  try {
    return statOf(path);
  } catch {
    return undefined;
  }
}

/** Await what this returns in a long loop of synchronous calls, and other work gets its turn. */
export function pacer(): () => Promise<void> | undefined {
  let due = performance.now() + TURN_MS;
  return () => {
    if (performance.now() < due) return undefined;
    return nextTurn().then(() => {
      due = performance.now() + TURN_MS;
    });
  };
}

/** The outermost parent of `path` that is not a real directory. */
export const brokenParent = (root: string, path: string): string | undefined =>
  parentsOf(path).find((parent) => !statOf(onDisk(root, parent))?.isDirectory());

/** Undefined too for a path that could only be reached through a symlink. */
export const statInside = (root: string, path: string): Stats | undefined =>
  brokenParent(root, path) === undefined ? statOf(onDisk(root, path)) : undefined;

export const namesIn = async (directory: PathLike): Promise<string[]> =>
  (await readdir(directory, 'latin1').catch(unlessAbsent)) ?? [];

export const entriesIn = (directory: PathLike, { size }: Stats): Dirent[] | Promise<Dirent[]> =>
  size < LARGE_DIRECTORY ? readdirSync(directory, ENTRIES) : readdir(directory, ENTRIES);

/** Unlike `rm`, this also empties directories that were made read-only, as Go's module cache is. */
export async function removeAll(root: string, path: string, pace = pacer()): Promise<void> {
  await pace();
  const target = onDisk(root, path);
  const stat = statOf(target);
  if (!stat) return;
  if (!stat.isDirectory()) return stat.size > LARGE_FILE ? unlink(target) : unlinkSync(target);
  await unlock(target, stat);
  for (const { name } of await entriesIn(target, stat)) await removeAll(root, `${path}/${name}`, pace);
  rmdirSync(target);
}

export async function removeMatching(directory: string, pattern: RegExp): Promise<void> {
  for (const name of await namesIn(directory)) if (pattern.test(name)) await removeAll(directory, name);
}

/** Gives the owner back the use of a file or directory. */
export async function unlock(target: PathLike, stat: Stats): Promise<void> {
  const needed = stat.isDirectory() ? 0o700 : 0o400;
  if (!stat.isSymbolicLink() && (stat.mode & needed) !== needed) await chmod(target, stat.mode | needed);
}

/** Unlocks the root and each parent of `path`. False if one of them is not a real directory. */
export async function unlockWay(root: string, path: string): Promise<boolean> {
  for (const directory of ['', ...parentsOf(path)].map((parent) => onDisk(root, parent))) {
    const stat = statOf(directory);
    if (!stat?.isDirectory()) return false;
    await unlock(directory, stat);
  }
  return true;
}

/** Makes `path` a real directory, at the cost of any file or symlink in the way. */
export async function forceDirectory(root: string, path: string): Promise<void> {
  for (const directory of parentsOf(`${path}/`)) {
    if (statOf(onDisk(root, directory))?.isDirectory()) continue;
    await removeAll(root, directory);
    await mkdir(onDisk(root, directory));
  }
}

export async function flush(path: PathLike): Promise<void> {
  const file = await open(path, 'r');
  await file.sync().finally(() => file.close());
}

/** Whole or not at all. Not `writeDurably`, since behind a large transfer its sync would stall the event loop. */
export async function replaceFile(path: string, content: string | Buffer): Promise<void> {
  await writeFile(`${path}.new`, content, { mode: 0o600, flush: true });
  await rename(`${path}.new`, path);
  await flush(dirname(path));
}

export function textIn(path: string): string | undefined {
  try {
    return readFileSync(path, 'utf8');
  } catch (error) {
    return unlessAbsent(error);
  }
}

export async function readJson<T>(path: string, schema: z.ZodType<T>): Promise<T | undefined> {
  try {
    return parse(schema, JSON.parse(readFileSync(path, 'utf8')));
  } catch (error) {
    if (isAbsence(error)) return undefined;
    throw new MeshError('damaged_state', `Cannot read ${path}: ${messageOf(error)}. Restore it, or move it away.`);
  }
}

export const LEFT_BY_A_CRASH = /^scratch-|\.(?:lock|new)$/;

export async function withScratch<T>(parent: string, work: (scratch: string) => Promise<T>): Promise<T> {
  const scratch = mkdtempSync(join(parent, 'scratch-'));
  try {
    return await work(scratch);
  } finally {
    await removeAll(scratch, '');
  }
}
