// Finds the files that git would count as part of a tree. Git's own walk is no use here: it stops at a nested
// repository, reads what lies in that one's .git, and hangs on a FIFO.
import type { Stats } from 'node:fs';
import { entriesIn, pacer, statOf } from './disk.ts';
import type { Rules } from './ignore-rules.ts';
import type { Listing } from './listing.ts';
import { onDisk } from './paths.ts';

/** One repository's view of the directory `prefix`, which is empty or ends in a slash. */
export interface Scope {
  prefix: string;
  tracked: Listing;
  rules: Rules;
}

export interface Visitor {
  /** Paths that are neither entered nor reported. */
  barred: Set<string>;
  /** A file or symlink that is tracked or not ignored, in git's order. */
  file(path: string, tracked: boolean): void | Promise<void>;
  /** A FIFO, socket or device, before git is asked anything about its directory. */
  special(path: string): Promise<void>;
  /** A `.git` below the top. Returns the scope to use for its directory, if that should change. */
  repository?(directory: string, holdsTracked: boolean): Promise<Scope | undefined>;
  ignored?(path: string, isDirectory: boolean): Promise<void>;
  enter?(directory: Buffer, stat: Stats): Promise<void>;
  leave?(directory: string, holdsTracked: boolean): Promise<void>;
}

/** Closes the scope when done. */
export async function walk(root: string, scope: Scope, visitor: Visitor): Promise<void> {
  const pace = pacer();

  /** A directory's path ends in a slash here, which also makes it sort as git sorts it. */
  async function list(directory: string): Promise<{ paths: string[]; hasRepository: boolean }> {
    const target = onDisk(root, directory);
    const stat = statOf(target);
    if (stat) await visitor.enter?.(target, stat);
    await pace();
    const entries = stat ? await entriesIn(target, stat) : [];
    const paths: string[] = [];
    let hasRepository = false;
    for (const entry of entries) {
      const path = directory + entry.name;
      if (entry.name === '.git') hasRepository = true;
      else if (visitor.barred.size > 0 && visitor.barred.has(path)) continue;
      else if (entry.isFile() || entry.isSymbolicLink()) paths.push(path);
      else if (entry.isDirectory()) paths.push(`${path}/`);
      else await visitor.special(path);
    }
    return { paths: paths.sort(), hasRepository };
  }

  async function descend(directory: string, outer: Scope, holdsTracked: boolean): Promise<void> {
    const { paths, hasRepository } = await list(directory);
    const inner = hasRepository && directory ? await visitor.repository?.(directory, holdsTracked) : undefined;
    await visitAll(paths, inner ?? outer).finally(() => inner && close(inner));
    await visitor.leave?.(directory, holdsTracked);
  }

  async function visitAll(paths: string[], current: Scope): Promise<void> {
    const { prefix, tracked, rules } = current;
    const bare = (path: string): string => (path.endsWith('/') ? path.slice(0, -1) : path);
    // A submodule is tracked as "name", which sorts ahead of the "name/" that is on disk.
    const passed = new Set<string>();
    let verdicts: boolean[] | undefined;
    let position = -1;
    for (const path of paths) {
      position += 1;
      const local = path.slice(prefix.length);
      const isDirectory = path.endsWith('/');
      for (; tracked.path !== undefined && tracked.path < local; tracked.advance()) {
        if (local.startsWith(tracked.path)) passed.add(tracked.path);
      }
      const isTracked = isDirectory ? (tracked.path?.startsWith(local) ?? false) : tracked.path === local;
      if (!isTracked && !(isDirectory && passed.has(bare(local)))) {
        verdicts ??= await rules.ignored(paths.map((each) => bare(each).slice(prefix.length)));
        if (verdicts[position]) {
          await visitor.ignored?.(bare(path), isDirectory);
          continue;
        }
      }
      if (isDirectory) await descend(path, current, isTracked);
      else {
        if (isTracked) tracked.advance();
        const pending = visitor.file(path, isTracked);
        if (pending) await pending;
      }
    }
  }

  await descend('', scope, true).finally(() => close(scope));
}

function close({ tracked, rules }: Scope): void {
  tracked.close();
  rules.close();
}
