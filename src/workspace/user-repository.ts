// Reads what a task needs to know from the user's repository, and changes nothing in it.
import { join } from 'node:path';
import { statOf, textIn } from './disk.ts';
import { excludesOf } from './excludes.ts';
import { Git } from './git.ts';
import { HISTORY_DEPTH, type Manifest, settingsSchema } from './manifest.ts';
import { textOf } from './paths.ts';
import type { Tree } from './tree.ts';

export type Facts = Pick<
  Manifest,
  'history' | 'shallow' | 'branch' | 'sparse' | 'partial' | 'lfs' | 'hooked' | 'settings' | 'excludes'
>;

const isOn = (value = ''): boolean => !/^(?:false|no|off|0|)$/i.test(value);

export async function branchOf(root: string): Promise<string | null> {
  // Reading the file spares a process. A linked tree has none there, and with reftable it names `.invalid`.
  const [, named] = /^ref: refs\/heads\/([^.].*)\n$/.exec(textIn(join(root, '.git/HEAD')) ?? '') ?? [];
  if (named) return named;
  const output = (await Git.users(root).ask(['symbolic-ref', '--quiet', 'HEAD'])) ?? '';
  return output.startsWith('refs/heads/') ? textOf(output.slice('refs/heads/'.length, -1)) : null;
}

export async function configOf(root: string): Promise<Map<string, string>> {
  const keys = '^(user\\.|core\\.|extensions\\.partialclone$|remote\\..*\\.promisor$|hook\\..*\\.command$)';
  const output = (await Git.users(root).ask(['config', '-z', '--get-regexp', keys])) ?? '';
  const pairs = [...textOf(output).matchAll(/([^\n\0]+)(?:\n([^\0]*))?\0/g)];
  return new Map(pairs.map(([, key = '', value = 'true']) => [key, value]));
}

async function historyOf({ root, common }: Tree, depth: number): Promise<Pick<Facts, 'history' | 'shallow'>> {
  if (!common) return { history: [], shallow: [] };
  const output = await Git.users(root).run(['rev-list', '--parents', `-${depth}`, '--ignore-missing', 'HEAD', '--']);
  const commits = (output.match(/.+/g) ?? []).map((line) => line.split(' '));
  const history = commits.map(([id = '']) => id);
  // In a shallow clone, git shows the oldest commits as if they had no parents.
  const isCut = (parents: string[]): boolean =>
    parents.length === 0 ? statOf(join(common, 'shallow')) !== undefined : parents.some((id) => !history.includes(id));
  return { history, shallow: commits.filter(([, ...parents]) => isCut(parents)).map(([id = '']) => id) };
}

/** `unseen` is as in `Excludes`. */
export async function factsOf(tree: Tree): Promise<{ facts: Facts; unseen: string | undefined }> {
  const isRepository = tree.kind === 'repository';
  const [config, branch, deep] = await Promise.all([
    configOf(tree.kind === 'plain' ? '/' : tree.root),
    isRepository ? branchOf(tree.root) : null,
    historyOf(tree, HISTORY_DEPTH),
  ]);
  const partial =
    isRepository &&
    [...config].some(([key, value]) => key.startsWith('extensions.') || (key.startsWith('remote.') && isOn(value)));
  const isSparse = isOn(config.get('core.sparsecheckout'));
  // A cone always has the .gitignore files above what it holds.
  const mayLackRules = isSparse && !isOn(config.get('core.sparsecheckoutcone'));
  const { excludes, unseen } = await excludesOf(tree, config.get('core.excludesfile'), mayLackRules);
  const settings = Object.keys(settingsSchema.shape).flatMap((key) =>
    config.has(key) ? [[key, config.get(key)]] : [],
  );
  const facts = {
    // The files of a partial clone's older commits were never downloaded.
    ...(partial ? await historyOf(tree, 1) : deep),
    branch,
    partial,
    lfs: tree.common !== undefined && statOf(join(tree.common, 'lfs/objects')) !== undefined,
    sparse: isRepository && isSparse,
    hooked: [...config.keys()].some((key) => key.startsWith('hook.')),
    settings: Object.fromEntries(settings),
    excludes,
  };
  return { facts, unseen };
}
