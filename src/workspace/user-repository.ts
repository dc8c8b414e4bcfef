// Reads what a task needs to know from the user's repository, and changes nothing in it.
import { join, resolve } from 'node:path';
import { statOf, textIn } from './disk.ts';
import { type Excludes, excludesOf, tooManyRules } from './excludes.ts';
import { Git } from './git.ts';
import { HISTORY_DEPTH, LONGEST_EXCLUDES, type Manifest, settingsSchema } from './manifest.ts';
import { named, textOf } from './paths.ts';
import { inBatches, together } from './queues.ts';
import type { Tree } from './tree.ts';

export type Facts = Pick<
  Manifest,
  'history' | 'shallow' | 'branch' | 'sparse' | 'partial' | 'lfs' | 'hooked' | 'settings' | 'excludes'
>;

const REPOSITORIES_AT_ONCE = 8;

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

function excludesBy(config: Map<string, string>, tree: Pick<Tree, 'root' | 'common' | 'around'>): Promise<Excludes> {
  // A cone always has the .gitignore files above what it holds.
  const mayLackRules = isOn(config.get('core.sparsecheckout')) && !isOn(config.get('core.sparsecheckoutcone'));
  return excludesOf(tree, config.get('core.excludesfile'), mayLackRules);
}

/** Most repositories have the same rules, which then travel once. They share a limit with the `outer` ones. */
export async function nestedRulesOf(top: string, directories: string[], outer: string): Promise<Manifest['nested']> {
  if (directories.length === 0) return undefined;
  const found = await inBatches(directories, REPOSITORIES_AT_ONCE, async (directory) => {
    const root = join(top, textOf(directory));
    const [config, common] = await together(configOf(root), Git.nested(root).run(['rev-parse', '--git-common-dir']));
    const { excludes } = await excludesBy(config, { root, common: resolve(root, textOf(common.slice(0, -1))) });
    return { directory, excludes };
  });
  const groups = [...new Set(found.map(({ excludes }) => excludes))].map((excludes) => ({
    excludes,
    directories: found.filter((each) => each.excludes === excludes).map(({ directory }) => directory),
  }));
  if (groups.reduce((sum, { excludes }) => sum + excludes.length, outer.length) > LONGEST_EXCLUDES)
    throw tooManyRules(`with those of the repositories in ${named(directories)}`);
  return groups;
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
    config
      .entries()
      .some(([key, value]) => key.startsWith('extensions.') || (key.startsWith('remote.') && isOn(value)));
  const { excludes, unseen } = await excludesBy(config, tree);
  const settings = Object.keys(settingsSchema.shape).flatMap((key) =>
    config.has(key) ? [[key, config.get(key)]] : [],
  );
  const facts = {
    // The files of a partial clone's older commits were never downloaded.
    ...(partial ? await historyOf(tree, 1) : deep),
    branch,
    partial,
    lfs: tree.common !== undefined && statOf(join(tree.common, 'lfs/objects')) !== undefined,
    sparse: isRepository && isOn(config.get('core.sparsecheckout')),
    hooked: config.keys().some((key) => key.startsWith('hook.')),
    settings: Object.fromEntries(settings),
    excludes,
  };
  return { facts, unseen };
}
