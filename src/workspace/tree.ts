// Decides which directory travels.
import { realpath } from 'node:fs/promises';
import { homedir } from 'node:os';
import { basename, dirname, join, relative, resolve } from 'node:path';
import { MeshError } from '../base/errors.ts';
import { statOf, unlessAbsent } from './disk.ts';
import { Git, gitMinorVersion } from './git.ts';
import { staysInside } from './manifest.ts';
import { isWithin, textOf } from './paths.ts';

export interface Tree {
  root: string;
  name: string;
  /** Where the command was given, from the root. */
  subdir: string;
  /** `part` is a directory inside a repository: its ignore rules count, but it gets no history. */
  kind: 'repository' | 'part' | 'plain';
  idLength: number;
  /** The repository's own directory, shared by linked trees. */
  common?: string;
  /** The repository that a `part` lies in. */
  around?: { top: string; common: string };
}

const refusal = (message: string): MeshError => new MeshError('bad_workspace', message);

export const realPathOf = async (path: string): Promise<string> =>
  (await realpath(path).catch(unlessAbsent)) ?? resolve(path);

function hasGitAbove(directory: string): boolean {
  return statOf(join(directory, '.git')) !== undefined || (directory !== '/' && hasGitAbove(dirname(directory)));
}

async function repositoryAround(
  directory: string,
): Promise<{ top: string; common: string; idLength: number } | undefined> {
  if (!hasGitAbove(directory)) return undefined;
  await gitMinorVersion();
  const question = ['rev-parse', '--show-object-format', '--show-cdup', '--path-format=absolute', '--git-common-dir'];
  const { code, output, complaint } = await Git.users(directory).attempt([...question, '--is-inside-work-tree']);
  if (code !== 0 && complaint.includes('not a git repository (or any')) return undefined;
  if (code !== 0) throw refusal(`Git cannot read the repository around ${directory}: ${complaint}`);
  const [, format, up = '', common = ''] = /^(\w+)\n([./]*)\n(.*)\ntrue\n$/s.exec(output) ?? [];
  if (!format) return undefined;
  return { top: resolve(directory, up), common: textOf(common), idLength: format === 'sha256' ? 64 : 40 };
}

export async function locateTree(
  cwd: string,
  explicit: string | undefined,
  nodeHome: string,
): Promise<Tree | undefined> {
  const here = await realPathOf(cwd);
  const start = explicit === undefined ? here : await realPathOf(resolve(cwd, explicit));
  if (!statOf(start)?.isDirectory()) throw refusal(`${start} is not a directory. Check the path.`);
  // Slots lie there, and the node never runs git against a .git that an agent could write.
  if (isWithin(start, await realPathOf(nodeHome))) {
    if (explicit === undefined) return undefined;
    throw refusal(`${start} is inside the node's home, which never travels. Copy it elsewhere first.`);
  }
  const repository = await repositoryAround(start);
  const root = explicit === undefined ? repository?.top : start;
  if (root === undefined) return undefined;
  if (root === '/' || root === (await realPathOf(homedir()))) {
    throw refusal(`${root} is too much to send. Pass --workspace with a project's directory, or --no-workspace.`);
  }
  const subdir = relative(root, here);
  const tree = { root, name: basename(root), subdir: staysInside(subdir) ? subdir : '' };
  if (repository?.top === root)
    return { ...tree, kind: 'repository', idLength: repository.idLength, common: repository.common };
  if (!repository || (await Git.users(root).ask(['check-ignore', '-q', '--no-index', root])) !== undefined)
    return { ...tree, kind: 'plain', idLength: 40 };
  return { ...tree, kind: 'part', idLength: 40, around: { top: repository.top, common: repository.common } };
}
