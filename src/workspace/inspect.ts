// The origin's check of a tree that came from an executor.
import { writeFile } from 'node:fs/promises';
import { MeshError } from '../base/errors.ts';
import type { Limits } from '../config/schema.ts';
import { type Change, GITLINK, treeEntry } from './changes.ts';
import { statOf, withScratch } from './disk.ts';
import type { Git } from './git.ts';
import { folded, named, nameOf, onDisk, parentOf, parentsOf, spellsDotGit } from './paths.ts';
import { checkTotals } from './quota.ts';

const DIRECTORY = '040000';
/** Git reads these in a directory that it takes for a repository. */
export const REPOSITORY_PART = /^(?:head|objects|refs|commondir|config|config\.worktree|hooks)$/i;

export function badResult(paths: string[], reason: string): MeshError {
  const rescue = "Until the next task there, `a2a-mesh fetch TASK GLOB --to DIR` copies the agent's files.";
  return new MeshError(
    'bad_result',
    `The result was refused, because ${named(paths)} ${reason}. Nothing was changed. ${rescue}`,
  );
}

export const looksLikeRepository = (has: (name: string) => boolean): boolean =>
  has('HEAD') && (has('commondir') || (has('objects') && has('refs')));

export interface Suspects {
  /** Directories that git would take for a repository. */
  repositories: Set<string>;
  /** Pairs of paths that some file system would take for one. */
  twins: [string, string][];
}

/** Streams the whole tree, so that one built to explode when expanded meets a limit first. */
export async function surveyTree(git: Git, commit: string, limits: Limits): Promise<Suspects> {
  const suspects: Suspects = { repositories: new Set(), twins: [] };
  const open = [{ prefix: '', names: new Map<string, string>() }];
  const leave = (): void => {
    const { prefix = '', names } = open.pop() ?? {};
    // Empty directories must count too, or there could be no end of them.
    if (prefix && names?.size === 0) files += 1;
    if (looksLikeRepository((name) => names?.has(name.toLowerCase()) === true))
      suspects.repositories.add(prefix.slice(0, -1));
  };
  let files = 0;
  for await (const records of git.records(['ls-tree', '-r', '-t', '-z', `${commit}^{commit}`])) {
    for (const record of records) {
      const { mode, path } = treeEntry(record);
      while (!path.startsWith(open.at(-1)?.prefix ?? '')) leave();
      const name = nameOf(path);
      if (name === '.' || name === '..') throw badResult([path], 'leads out of its directory');
      const key = folded(name);
      if (key.includes('git') && spellsDotGit(name)) throw badResult([path], 'is a spelling of .git');
      if (mode === GITLINK) throw badResult([path], 'is a link to another repository');
      const twin = open.at(-1)?.names.get(key);
      if (twin !== undefined) suspects.twins.push([twin, path]);
      open.at(-1)?.names.set(key, path);
      if (mode === DIRECTORY) open.push({ prefix: `${path}/`, names: new Map() });
      else files += 1;
    }
    checkTotals({ files, bytes: 0 }, limits);
  }
  while (open.length > 0) leave();
  return suspects;
}

/** By how many bytes the changes make the tree larger. */
export async function growthOf(git: Git, changes: Change[]): Promise<number> {
  const sides = changes.flatMap(({ from, to }) => [
    ...(from ? [{ ...from, sign: -1 }] : []),
    ...(to ? [{ ...to, sign: 1 }] : []),
  ]);
  const sizes = (
    await git.run(['cat-file', '--batch-check=%(objectsize)', '--buffer'], sides.map(({ id }) => `${id}\n`).join(''))
  ).split('\n');
  return sides.reduce((sum, { sign }, at) => sum + sign * Number(sizes[at]), 0);
}

/** Only the file system knows its own rules, so this tries the two names on it. */
export function collideIn(root: string, one: string, other: string): Promise<boolean> {
  return withScratch(root, async (scratch) => {
    await writeFile(onDisk(scratch, one), '');
    return statOf(onDisk(scratch, other)) !== undefined;
  });
}

/** What the user sent is theirs; only what the result writes can be refused. */
export async function checkChanges(
  changes: Change[],
  { repositories, twins }: Suspects,
  collide: (one: string, other: string) => Promise<boolean>,
): Promise<void> {
  const written = new Set(changes.flatMap(({ path, to }) => (to ? [...parentsOf(path), path] : [])));
  for (const path of written) {
    if (repositories.has(parentOf(path)) && REPOSITORY_PART.test(nameOf(path))) {
      throw badResult([path], 'makes its directory look like a repository to git');
    }
  }
  for (const pair of twins) {
    if (pair.some((path) => written.has(path)) && (await collide(nameOf(pair[0]), nameOf(pair[1])))) {
      throw badResult(pair, 'are one name on this file system');
    }
  }
}
