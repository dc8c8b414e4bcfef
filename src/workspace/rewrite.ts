// Changes files in the user's tree, each in one rename, and only while it still holds what was expected.
import {
  chmodSync,
  constants,
  copyFileSync,
  mkdirSync,
  readlinkSync,
  renameSync,
  rmdirSync,
  symlinkSync,
  unlinkSync,
} from 'node:fs';
import { mkdir } from 'node:fs/promises';
import { join } from 'node:path';
import { errnoOf } from '../base/errors.ts';
import { type Change, SYMLINK, same, writeNumbered } from './changes.ts';
import { brokenParent, flush, namesIn, pacer, removeAll, statInside, statOf, unlessAbsent } from './disk.ts';
import { isUntouched, observe } from './local-file.ts';
import { childOf, isWithin, onDisk, parentOf, parentsOf } from './paths.ts';
import { inBatches } from './queues.ts';
import type { Store } from './store.ts';

/** New content waits here, in the tree, because a rename cannot cross file systems. */
export const STAGE = '.a2a-mesh-apply';
/** Syncs that are in flight together share one commit of the file system's journal. */
const SYNCS_AT_ONCE = 16;

export interface Target {
  store: Store;
  root: string;
  /** The user's shell may be in this directory, so it stays even when empty. */
  keep: string;
}

async function flushAll(paths: (string | Buffer)[]): Promise<void> {
  await inBatches(paths, SYNCS_AT_ONCE, (path) => flush(path).catch(unlessAbsent));
}

/** Writes each step's new content to a file named by the step's number. */
async function stage({ store, root }: Target, writes: Change[]): Promise<void> {
  const directory = join(root, STAGE);
  await mkdir(directory, { mode: 0o700 });
  await writeNumbered(store, directory, writes);
  await flushAll(writes.flatMap(({ to }, at) => (to?.mode === SYMLINK ? [] : [join(directory, String(at))])));
}

function removeIfEmpty(root: string, directory: string): boolean {
  try {
    rmdirSync(onDisk(root, directory));
    return true;
  } catch {
    return false;
  }
}

async function removeEmptyTree(root: string, directory: string): Promise<void> {
  if (!statInside(root, directory)?.isDirectory()) return;
  for (const name of await namesIn(onDisk(root, directory))) await removeEmptyTree(root, `${directory}/${name}`);
  removeIfEmpty(root, directory);
}

function moveInto(root: string, path: string, staged: string, { to }: Change): void {
  const settle = (draft: string | Buffer): void => {
    if (to?.permissions !== undefined) chmodSync(draft, to.permissions);
    renameSync(draft, onDisk(root, path));
  };
  try {
    settle(staged);
  } catch (error) {
    if (errnoOf(error) !== 'EXDEV') throw error;
    // Another file system is mounted inside the tree.
    const draft = onDisk(root, childOf(parentOf(path), `${STAGE}-draft`));
    if (statOf(draft)) unlinkSync(draft);
    if (to?.mode === SYMLINK) symlinkSync(readlinkSync(staged, 'buffer'), draft);
    else copyFileSync(staged, draft, constants.COPYFILE_EXCL);
    settle(draft);
  }
}

/** False if the path holds something unexpected. With no `staged` file, the step is a deletion. */
async function take({ store, root, keep }: Target, step: Change, staged?: string): Promise<boolean> {
  const { path } = step;
  if (staged && !step.from) await removeEmptyTree(root, path);
  const local = await observe(store, root, path);
  const isDone = same(local.entry, step.to);
  if (!isDone && !same(local.entry, step.from)) return false;
  // From this check to the change nothing is awaited, which leaves an editor only microseconds to come between.
  if (!isDone && !isUntouched(root, path, local)) return false;
  if (!staged) {
    if (!isDone) unlinkSync(onDisk(root, path));
    for (const parent of parentsOf(path).reverse()) {
      const stat = statInside(root, parent);
      if (stat && (!stat.isDirectory() || isWithin(keep, parent) || !removeIfEmpty(root, parent))) break;
    }
    return true;
  }
  if (isDone) return true;
  const parent = brokenParent(root, path);
  if (parent === undefined ? local.stat && !local.entry : statOf(onDisk(root, parent))) return false;
  if (parent !== undefined) mkdirSync(onDisk(root, parentOf(path)), { recursive: true });
  moveInto(root, path, staged, step);
  return true;
}

/**
 * Takes the steps, skipping any that are taken already. Going forward it stops at the first path that holds something
 * unexpected, and returns it. Going back it leaves such paths alone, and does the rest.
 */
export async function rewrite(
  target: Target,
  steps: Change[],
  direction: 'forward' | 'back',
): Promise<string | undefined> {
  const { root } = target;
  const clear = (): Promise<void> => removeAll(root, STAGE);
  const writes = steps.filter(({ to }) => to);
  const moves = [
    ...steps.filter(({ to }) => !to).map((step) => ({ step, staged: undefined })),
    ...writes.map((step, at) => ({ step, staged: join(root, STAGE, String(at)) })),
  ];
  const pace = pacer();
  try {
    await clear();
    if (writes.length > 0) await stage(target, writes);
    for (const { step, staged } of moves) {
      if (!(await take(target, step, staged)) && direction === 'forward') return step.path;
      await pace();
    }
    const directories = new Set(steps.flatMap(({ path }) => ['', ...parentsOf(path)]));
    await flushAll(
      [...directories].filter((path) => statOf(onDisk(root, path))?.isDirectory()).map((path) => onDisk(root, path)),
    );
    return undefined;
  } finally {
    await clear();
  }
}

/** The steps that have been taken, judging by what is on disk. */
export async function takenSteps({ store, root }: Target, steps: Change[]): Promise<Change[]> {
  const taken: Change[] = [];
  const pace = pacer();
  for (const step of steps) {
    await pace();
    const local = await observe(store, root, step.path).catch(() => undefined);
    if (local && same(local.entry, step.to)) taken.push(step);
  }
  return taken;
}
