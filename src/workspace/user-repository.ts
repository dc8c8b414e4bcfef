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
  'history' | 'shallow' | 'branch' | 'sparse' | 'partial' | 'lfs' | 'settings' | 'excludes'
>;

export async function branchOf(root: string): Promise<string | null> {
  // Reading the file spares a process. A linked tree has none there, and with reftable it names `.invalid`.
  const [, named] = /^ref: refs\/heads\/([^.].*)\n$/.exec(textIn(join(root, '.git/HEAD')) ?? '') ?? [];
  if (named) return named;
  const { output } = await Git.users(root).attempt(['symbolic-ref', '--quiet', 'HEAD']);
  return output.startsWith('refs/heads/') ? textOf(output.slice('refs/heads/'.length, -1)) : null;
}

async function configOf(root: string): Promise<Map<string, string>> {
  const keys = '^(user\\.|core\\.|extensions\\.partialclone$|remote\\..*\\.promisor$)';
  const { output } = await Git.users(root).attempt(['config', '-z', '--get-regexp', keys]);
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

export async function factsOf(tree: Tree): Promise<Facts> {
  const isRepository = tree.kind === 'repository';
  const [config, branch, deep] = await Promise.all([
    configOf(tree.kind === 'plain' ? '/' : tree.root),
    isRepository ? branchOf(tree.root) : null,
    historyOf(tree, HISTORY_DEPTH),
  ]);
  const partial = isRepository && [...config.keys()].some((key) => /^(remote|extensions)\./.test(key));
  const settings = Object.keys(settingsSchema.shape).flatMap((key) =>
    config.has(key) ? [[key, config.get(key)]] : [],
  );
  return {
    // The files of a partial clone's older commits were never downloaded.
    ...(partial ? await historyOf(tree, 1) : deep),
    branch,
    partial,
    lfs: tree.common !== undefined && statOf(join(tree.common, 'lfs/objects')) !== undefined,
    sparse: isRepository && /^(true|yes|on|1)$/i.test(config.get('core.sparsecheckout') ?? ''),
    settings: Object.fromEntries(settings),
    excludes: await excludesOf(tree, config.get('core.excludesfile')),
  };
}
