// The three-way merge of a result's changes with the user's files as they are now. It changes nothing in the tree.
// Each path is merged by itself; renames.ts pairs paths up when that conflicts.
import type { Stats } from 'node:fs';
import { join } from 'node:path';
import { MeshError, messageOf } from '../base/errors.ts';
import { type Change, type Entry, EXECUTABLE, SYMLINK, same } from './changes.ts';
import type { ContentMerger } from './content-merge.ts';
import { isCredential } from './credentials.ts';
import { brokenParent, namesIn, pacer, statInside, statOf } from './disk.ts';
import { Git, isLocalTrouble } from './git.ts';
import { IgnoreRules } from './ignore-rules.ts';
import { contentOf, observe } from './local-file.ts';
import { folded, isWithin, named, onDisk, parentsOf, textOf } from './paths.ts';
import { inBatches } from './queues.ts';
import { STAGE } from './rewrite.ts';
import type { Store } from './store.ts';

/** So that their waits for git and for the disk overlap. */
const FILES_AT_ONCE = 32;

export interface Merge {
  /** From what is on disk now to what should be. */
  steps: Change[];
  conflicts: string[];
}

export interface MergeOptions {
  store: Store;
  root: string;
  /** The node's home, from the root. */
  barred: string;
  markers: boolean;
  lines: ContentMerger;
}

export function conflictError(paths: string[], next: string): MeshError {
  return new MeshError('conflict', `Conflict with your files in ${named(paths)}. Nothing was changed. ${next}`);
}

/** Keeps the local file's permission bits, apart from whether it can be run. */
export function keepingPermissions(ours: Entry | null, theirs: Entry | null): Entry | null {
  if (!theirs || theirs.mode === SYMLINK || ours?.permissions === undefined) return theirs;
  const bits = ours.permissions;
  if (ours.mode === theirs.mode) return { ...theirs, permissions: bits };
  if (theirs.permissions !== undefined) return theirs;
  return { ...theirs, permissions: theirs.mode === EXECUTABLE ? bits | 0o100 | ((bits & 0o444) >> 2) : bits & ~0o111 };
}

/** Whether the file is one that never travelled because it is ignored or held back. */
async function staysHome({ store, root }: MergeOptions, path: string): Promise<boolean> {
  if (isCredential(root, path)) return true;
  const nearest = ['', ...parentsOf(path)].findLast((parent) => statOf(onDisk(root, join(parent, '.git')))) ?? '';
  const ask = (git: Git, local: string): Promise<boolean[]> => {
    const rules = new IgnoreRules(git);
    return rules.ignored([local]).finally(() => rules.close());
  };
  const [outer] = await ask(Git.users(root), path).catch((error: unknown) => {
    if (isLocalTrouble(messageOf(error))) throw error;
    // A plain directory has no repository of the user's to ask.
    return ask(store.git.inTree(root, join(store.directory, 'index')), path);
  });
  const [inner] = nearest
    ? await ask(Git.users(join(root, textOf(nearest))), path.slice(nearest.length + 1)).catch(() => [true])
    : [];
  return outer === true || inner === true;
}

/** What the path should hold, which after a conflict is whatever loses nothing of the user's. */
export async function mergeFile(
  options: MergeOptions,
  { path, from: base, to: theirs }: Change,
  ours: Entry | null,
  size: number,
): Promise<{ to: Entry | null; clean: boolean }> {
  if (same(ours, base) || same(ours, theirs)) return { to: theirs, clean: true };
  const keep = { to: ours, clean: false };
  if (!ours) return { to: theirs, clean: false };
  if (!theirs || [base, ours, theirs].some((entry) => entry?.mode === SYMLINK)) return keep;
  if (!base && (!options.markers || (await staysHome(options, path)))) return keep;
  const mode = base && theirs.mode !== base.mode ? theirs.mode : ours.mode;
  if (theirs.id === base?.id || theirs.id === ours.id) {
    // Only the mode changes, but undo needs the content.
    const id = await options.store.git.line(['hash-object', '-w', '--stdin'], contentOf(options.root, path, size));
    return id === ours.id ? { to: { mode, id }, clean: true } : keep;
  }
  if (ours.id === base?.id) return { to: { mode, id: theirs.id }, clean: true };
  const merged = await options.lines.merge({ path, size }, base, theirs, options.markers);
  return merged?.ours === ours.id ? { to: { mode, id: merged.id }, clean: merged.clean } : keep;
}

async function holdsOnly(root: string, directory: string, leaving: Set<string>): Promise<boolean> {
  for (const name of await namesIn(onDisk(root, directory))) {
    const path = `${directory}/${name}`;
    if (leaving.has(path)) continue;
    if (name === '.git' || !statOf(onDisk(root, path))?.isDirectory() || !(await holdsOnly(root, path, leaving)))
      return false;
  }
  return true;
}

export async function mergeWithDisk(options: MergeOptions, changes: Change[]): Promise<Merge> {
  const { store, root, barred } = options;
  const pace = pacer();
  const leaving = new Set<string>();
  // Where case is folded, a file that is only renamed from "a" to "A" seems to be in its own way.
  const leavingFiles = new Set<string>();
  const identity = (path: string, stat: Stats | undefined): string => `${stat?.ino} ${folded(path)}`;
  const isLeaving = (path: string): boolean => leavingFiles.has(identity(path, statInside(root, path)));

  async function isBlocked(path: string): Promise<boolean> {
    const parent = brokenParent(root, path);
    if (parent !== undefined) return statOf(onDisk(root, parent)) !== undefined && !isLeaving(parent);
    const stat = statOf(onDisk(root, path));
    if (!stat || stat.isFile() || stat.isSymbolicLink()) return false;
    return !stat.isDirectory() || !(await holdsOnly(root, path, leaving));
  }

  async function settle(change: Change): Promise<{ step?: Change; conflict?: string }> {
    const { path } = change;
    const isBarred = [barred, STAGE].some((each) => isWithin(folded(path), folded(each)));
    if (isBarred || (change.to && (await isBlocked(path)))) return { conflict: path };
    await pace();
    const { entry, stat } = await observe(store, root, path);
    const ours = change.to && leavingFiles.has(identity(path, stat)) ? null : entry;
    const { to, clean } = await mergeFile(options, change, ours, stat?.size ?? 0);
    const conflict = clean ? {} : { conflict: path };
    if (same(ours, to)) return conflict;
    if (!to) {
      leaving.add(path);
      leavingFiles.add(identity(path, stat));
    }
    return { ...conflict, step: { path, from: ours, to: keepingPermissions(ours, to) } };
  }

  // Deletions go first, since they can make way for the rest.
  const outcomes = [
    ...(await inBatches(
      changes.filter(({ to }) => !to),
      FILES_AT_ONCE,
      settle,
    )),
    ...(await inBatches(
      changes.filter(({ to }) => to),
      FILES_AT_ONCE,
      settle,
    )),
  ];
  return {
    steps: outcomes.flatMap(({ step }) => step ?? []),
    conflicts: outcomes.flatMap(({ conflict }) => conflict ?? []),
  };
}
