// The origin's check of a tree that came from an executor.
import { writeFile } from 'node:fs/promises';
import { MeshError } from '../base/errors.ts';
import type { Limits } from '../config/schema.ts';
import { type Change, GITLINK } from './changes.ts';
import { changesBetween, DIRECTORY, type Directory } from './compare.ts';
import { statOf, withScratch } from './disk.ts';
import { folded, LONGEST_PATH, named, nameOf, onDisk, parentOf, parentsOf, spellsDotGit } from './paths.ts';
import { checkTotals } from './quota.ts';
import type { Store } from './store.ts';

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

/** Looks at each directory that the result changes. One that was built to explode when expanded meets a limit first. */
export async function survey(
  store: Store,
  base: string,
  commit: string,
  limits: Limits,
): Promise<Suspects & { changes: Change[] }> {
  const suspects: Suspects = { repositories: new Set(), twins: [] };
  let [files, directories] = [0, 0];
  function inspect({ prefix, after }: Directory): void {
    const names = new Map<string, string>();
    for (const [name, { mode }] of after) {
      const path = prefix + name;
      if (name === '.' || name === '..') throw badResult([path], 'leads out of its directory');
      if (path.length > LONGEST_PATH) throw badResult([path], 'is too long a path');
      const key = folded(name);
      if (key.includes('git') && spellsDotGit(name)) throw badResult([path], 'is a spelling of .git');
      if (mode === GITLINK) throw badResult([path], 'is a link to another repository');
      const twin = names.get(key);
      if (twin !== undefined) suspects.twins.push([twin, path]);
      names.set(key, path);
      if (mode === DIRECTORY) directories += 1;
      else files += 1;
    }
    if (looksLikeRepository((name) => names.has(name.toLowerCase()))) suspects.repositories.add(prefix.slice(0, -1));
    // Directories must count too, or there could be no end of them. One file may need as many as fit in a path.
    checkTotals({ files: Math.max(files, (directories - LONGEST_PATH) / 2), bytes: 0 }, limits);
  }
  return { ...suspects, changes: await changesBetween(store, base, `${commit}^{commit}`, inspect) };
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
