// Stores the user's tree, as it is on disk, in the node's repository.
import { createWriteStream, statSync, utimesSync, writeFileSync } from 'node:fs';
import { rename } from 'node:fs/promises';
import { join, relative } from 'node:path';
import { pipeline } from 'node:stream/promises';
import { errnoOf, MeshError, messageOf } from '../base/errors.ts';
import type { Limits } from '../config/schema.ts';
import { holdsPrivateKey, isNamedLikeCredential } from './credentials.ts';
import { flush, statOf, withScratch } from './disk.ts';
import type { Excludes } from './excludes.ts';
import { Git, isLocalTrouble } from './git.ts';
import { IgnoreRules } from './ignore-rules.ts';
import type { Selection } from './included.ts';
import { PathListing, Spool } from './listing.ts';
import { packCommand, packInput } from './pack.ts';
import { bytesOf, named, nameOf, textOf } from './paths.ts';
import { together } from './queues.ts';
import type { Totals } from './quota.ts';
import { Scan } from './scan.ts';
import type { Store } from './store.ts';
import type { Tree } from './tree.ts';
import type { Facts } from './user-repository.ts';
import { type Scope, type Visitor, walk } from './walk.ts';

const UNREADABLE = /index file|repository extension|repo version|bad config/i;

/** Copies recent commits in. Hashing then finds most files stored already, and the user's `gc` cannot hurt a task. */
export async function importHistory(store: Store, { common }: Tree, { history, partial }: Facts): Promise<void> {
  const recent = await store.records.recent();
  const held = recent.flatMap((record) => record.input);
  const wanted = history.filter((id) => !held.includes(id) && !recent.some((record) => record.extra.includes(id)));
  if (!common || wanted.length === 0) return;
  const command = [...packCommand({ partial }), '--non-empty', join(store.objects, 'pack/pack')];
  await store.git.borrowing(join(common, 'objects')).run(command, packInput(wanted, held));
}

async function scopeOf(git: Git, prefix: string, listing: string, rules = new IgnoreRules(git)): Promise<Scope> {
  await pipeline(git.stream(['ls-files', '-z']), createWriteStream(listing));
  return { prefix, tracked: new PathListing(listing), rules };
}

/** What goes on beside a capture. Hashing waits for `imported`, since it then has little to store. */
interface Beside {
  learned: Promise<Pick<Excludes, 'unseen'>>;
  imported?: Promise<unknown>;
}

function usersScope(root: string, scratch: string, { learned }: Beside): Promise<Scope> {
  const [git, file] = [Git.users(root), join(scratch, 'excludes')];
  const withAllRules = async (): Promise<Git> => {
    const { unseen } = await learned;
    if (unseen === undefined) return git;
    writeFileSync(file, unseen, 'latin1');
    return git.with({}, `core.excludesFile=${file}`);
  };
  return scopeOf(git, '', join(scratch, 'tracked'), new IgnoreRules(withAllRules));
}

/** Undefined if the .git in `directory` is no repository. */
function nestedScope(root: string, directory: string, listing: string): Promise<Scope | undefined> {
  // No process can be started there.
  if (bytesOf(textOf(directory)) !== directory)
    throw new MeshError(
      'bad_workspace',
      `The path of the repository in ${named([directory])} is not UTF-8. Rename it, or ignore that directory.`,
    );
  return scopeOf(Git.nested(join(root, textOf(directory))), directory, listing).catch((error: unknown) => {
    const reason = messageOf(error);
    if (isLocalTrouble(reason)) throw error;
    if (!UNREADABLE.test(reason)) return undefined;
    throw new MeshError(
      'bad_workspace',
      `Git cannot read the repository in ${named([directory])}, so what it ignores is unknown (${reason}). ` +
        'Repair it, or ignore that directory.',
    );
  });
}

export interface Capture extends Totals {
  commit: string;
  heldBack: string[];
  /** The directories of submodules and nested repositories. */
  repositories: string[];
}

export function capture(
  store: Store,
  { root, kind }: Tree,
  selection: Selection,
  nodeHome: string,
  limits: Limits,
  beside: Beside,
): Promise<Capture> {
  return withScratch(store.directory, async (scratch) => {
    // This comes first: the scan's git has many threads, which would hold it up, and the walk with it.
    const users = kind === 'plain' ? undefined : await usersScope(root, scratch, beside);
    const index = join(store.directory, 'index');
    const began = statSync(scratch).mtime;
    const scan = new Scan({ store, root, index, scratch, limits, isSlot: false });
    const secrets: string[] = [];
    // Being in the index does not clear a file, which may have been tracked when it went in.
    const clearedNote = join(store.directory, 'cleared');
    const [wasCleared, cleared] = [new PathListing(clearedNote), new Spool(join(scratch, 'cleared'))];
    const admit = (path: string, indexedAt?: number): boolean => {
      while (wasCleared.path !== undefined && wasCleared.path < path) wasCleared.advance();
      const isSecret = holdsPrivateKey(root, path, wasCleared.path === path ? indexedAt : undefined);
      if (isSecret) secrets.push(path);
      else cleared.add(path);
      return !isSecret;
    };
    const repositories: string[] = [];
    let lastNested = '/';
    const visitor: Visitor = {
      barred: new Set([bytesOf(relative(root, nodeHome))]),
      file(path, tracked) {
        if (tracked) scan.add(path, undefined, kind === 'repository' && !path.startsWith(lastNested));
        else if (isNamedLikeCredential(path)) secrets.push(path);
        else scan.add(path, admit);
      },
      async special(path) {
        if (!/^\.git(ignore|attributes)$/.test(nameOf(path))) return;
        throw new MeshError('bad_workspace', `${named([path])} is not a regular file, and would hang git. Remove it.`);
      },
      async repository(directory, holdsTracked) {
        if (holdsTracked) return undefined;
        if (!directory.startsWith(lastNested)) lastNested = directory;
        const scope = await nestedScope(root, directory, join(scratch, `nested-${repositories.length}`));
        if (scope) repositories.push(directory.slice(0, -1));
        return scope;
      },
      async ignored(path, isDirectory) {
        await selection.offer(path, isDirectory);
      },
    };
    const { tree, ...totals } = await scan
      .run(async () => {
        const scope = users ?? { prefix: '', tracked: new PathListing(), rules: new IgnoreRules(scan.git) };
        await walk(root, scope, visitor);
        await beside.imported;
      })
      .finally(() => wasCleared.close())
      .catch((error: unknown) => {
        if (errnoOf(error) !== 'EACCES') throw error;
        throw new MeshError(
          'bad_workspace',
          `Cannot read the tree (${messageOf(error)}). Fix the permissions, or ignore that path.`,
        );
      });
    const heldBack: string[] = [];
    for (const path of secrets) if (!(await selection.offer(path, false))) heldBack.push(textOf(path));
    cleared.moveTo(clearedNote);
    const keepIndex = async (): Promise<void> => {
      if (statOf(scan.index)?.ino === statOf(index)?.ino) return;
      // A file may have been edited just after git read it, long before git wrote the index.
      utimesSync(scan.index, began, began);
      await flush(scan.index);
      await rename(scan.index, index);
    };
    const [commit] = await together(store.commit(tree), keepIndex());
    return { ...totals, commit, heldBack, repositories };
  });
}
