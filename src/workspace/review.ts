// Finds reasons for a result to wait until a person has asked for it.
import { homedir } from 'node:os';
import { join, posix, relative, resolve } from 'node:path';
import { MeshError } from '../base/errors.ts';
import { type Change, SYMLINK, targetOf } from './changes.ts';
import { namesIn, statIfReadable, statInside, statOf } from './disk.ts';
import { Git } from './git.ts';
import type { Sent } from './holdings.ts';
import { badResult, looksLikeRepository, REPOSITORY_PART } from './inspect.ts';
import type { Manifest, Result } from './manifest.ts';
import {
  bytesOf,
  childOf,
  folded,
  isWithin,
  named,
  nameOf,
  parentOf,
  parentsOf,
  spellsDotGit,
  textOf,
} from './paths.ts';
import type { Store } from './store.ts';
import { realPathOf } from './tree.ts';
import { branchOf, configOf } from './user-repository.ts';

/** Files and directories, at any depth, from which a tool takes commands without being told to. */
const RUN_UNASKED = new Set([
  ...['.claude', '.codex', '.gemini', '.qwen', '.opencode', 'opencode.json', 'opencode.jsonc', '.aider.conf.yml'],
  ...['.mcp.json', '.cursor', '.windsurf', '.continue', '.kiro', '.roo', '.amazonq', '.goose'],
  ...['.vscode', '.idea', '.zed', '.helix', '.devcontainer', '.devcontainer.json'],
  ...['.exrc', '.nvimrc', '.nvim.lua', '.lazy.lua', '.dir-locals.el'],
  ...['.envrc', '.direnv', 'mise.toml', '.mise.toml', 'mise.local.toml', '.mise.local.toml'],
  ...['.husky', '.githooks', '.git-hooks', '.hooks', '.pre-commit-config.yaml', '.gitmodules', '.lfsconfig'],
  ...['lefthook.yml', '.lefthook.yml', 'lefthook.yaml', 'lefthook-local.yml', '.lefthook'],
]);

const SHELL_WORD = /(["'])(.*?)\1|[^\s"';&|()<>=]+/g;

/** The hooks directory that git uses here, and wherever the hooks in it lead, from the root. */
async function hookPaths(root: string): Promise<string[]> {
  const output = await Git.users(root).ask(['rev-parse', '--git-path', 'hooks']);
  if (output === undefined) return [];
  const directory = resolve(root, textOf(output.slice(0, -1)));
  const hooks = (await namesIn(directory)).map((name) => join(directory, textOf(name)));
  const links = hooks.filter((hook) => statOf(hook)?.isSymbolicLink());
  const paths = [directory, ...(await Promise.all([directory, ...links].map(realPathOf)))];
  return paths.map((path) => folded(bytesOf(relative(root, path))));
}

/** The files that are named in the commands of the config's hooks, from the root. Those run at the repository's top. */
async function hookScripts(root: string): Promise<string[]> {
  const [config, up] = await Promise.all([configOf(root), Git.users(root).ask(['rev-parse', '--show-cdup'])]);
  const files = [...config]
    .flatMap(([key, command]) => (key.startsWith('hook.') ? [...command.matchAll(SHELL_WORD)] : []))
    .map(([word, , quoted]) => resolve(root, up?.trim() ?? '', (quoted ?? word).replace(/^~(?=\/)/, homedir)))
    .filter((file) => statIfReadable(file)?.isDirectory() === false);
  return [...files, ...(await Promise.all(files.map(realPathOf)))].map((file) => folded(bytesOf(relative(root, file))));
}

async function leavesTree(root: string, path: string, target: string): Promise<boolean> {
  // A ".." after a name goes up from wherever that name leads, which may itself be a link.
  if (target.startsWith('/') || /(?:^|\/)(?!\.\.?\/)[^/]+\/(?:.*\/)?\.\.(?:\/|$)/s.test(target)) return true;
  const destination = posix.join(parentOf(path), target);
  if (isWithin(destination, '..') || destination.split('/').some(spellsDotGit)) return true;
  for (const part of [...parentsOf(destination), destination]) {
    if (!isWithin(await realPathOf(join(root, textOf(part))).catch(() => '/'), root)) return true;
  }
  return false;
}

function hold(reason: string): MeshError {
  return new MeshError(
    'needs_review',
    `The result waits, because ${reason}. Read it with \`diff\`, then take it with \`apply\`.`,
  );
}

/** Once the earlier result has been applied, `base` holds it too. */
export const inheritedCaution = ({ base, snapshot, caution }: Manifest): string | undefined =>
  base === snapshot ? undefined : caution;

interface Surroundings {
  branch: string | null;
  hooks: string[];
}

export async function surroundingsOf({ root, manifest }: Sent): Promise<Surroundings> {
  const wasRepository = manifest.branch !== null || manifest.history.length > 0;
  const [branch, hooks, scripts] = await Promise.all([
    wasRepository ? branchOf(root) : null,
    hookPaths(root),
    manifest.hooked ? hookScripts(root) : [],
  ]);
  return { branch, hooks: [...hooks, ...scripts] };
}

export async function review(
  store: Store,
  { root, manifest }: Sent,
  result: Result,
  changes: Change[],
  { branch, hooks }: Surroundings,
): Promise<void> {
  if (result.caution) throw hold(result.caution);
  const inherited = inheritedCaution(manifest);
  if (inherited) throw hold(`it builds on an earlier result, where ${inherited}`);
  if (branch !== manifest.branch) {
    const describe = (name: string | null): string => (name === null ? 'a detached HEAD' : `branch ${name}`);
    throw hold(`it was made on ${describe(manifest.branch)} and you are now on ${describe(branch)}`);
  }
  const isRun = (path: string): boolean =>
    path.split('/').some((name) => RUN_UNASKED.has(name)) ||
    hooks.some((hook) => isWithin(path, hook) || isWithin(hook, path));
  const run = [...new Set(changes.map(({ path }) => path))].filter((path) => isRun(folded(path)));
  if (run.length > 0) throw hold(`it changes ${named(run)}, which tools run unasked`);
  const links = new Map(changes.flatMap(({ path, to }) => (to?.mode === SYMLINK ? [[path, to.id]] : [])));
  for (const [path, id] of links) {
    if (await leavesTree(root, path, (await targetOf(store, path, id)).toString('latin1'))) {
      throw hold(`it adds the symlink ${named([path])}, which leads out of the tree`);
    }
  }
}

/** A result may hold half of a repository, and the disk the other half. */
export function refuseNewRepository(root: string, steps: Change[]): void {
  const written = new Set(steps.flatMap(({ path, to }) => (to ? [...parentsOf(path), path] : [])));
  for (const path of written) {
    if (!REPOSITORY_PART.test(nameOf(path))) continue;
    const beside = (name: string): string => childOf(parentOf(path), name);
    if (looksLikeRepository((name) => written.has(beside(name)) || statInside(root, beside(name)) !== undefined)) {
      throw badResult([path], 'makes its directory look like a repository to git');
    }
  }
}
