// Gathers the ignore rules that count for a tree but do not lie in it. They are bytes, as paths are (see paths.ts).
import { readFile } from 'node:fs/promises';
import { homedir } from 'node:os';
import { join, relative, resolve } from 'node:path';
import picomatch from 'picomatch';
import { MeshError } from '../base/errors.ts';
import { statOf } from './disk.ts';
import { Git } from './git.ts';
import { LONGEST_EXCLUDES } from './manifest.ts';
import { bytesOf, onDisk, parentOf, parentsOf, textOf } from './paths.ts';
import type { Tree } from './tree.ts';

/** Git knows none of these in a pattern. */
const PLAIN_GLOB = { dot: true, nobrace: true, noextglob: true, nonegate: true, posix: true };

/** Git drops a byte order mark, one carriage return before each line feed, and then the spaces that end a line. */
const rulesOf = (text: string): string[] =>
  text
    .replace(/^\xef\xbb\xbf/, '')
    .split('\n')
    .map((line) => line.replace(/\r$/, ''))
    .filter((line) => /^(?!#) *[^ ]/.test(line));

/** Git too goes on without a file that it cannot read. */
const rulesIn = async (file: string | Buffer): Promise<string[]> =>
  rulesOf(await readFile(file, 'latin1').catch(() => ''));

/** What is left of a pattern's parts once they have matched the directory `names`, in each way that they can. */
function remainders(parts: string[], names: string[]): string[][] {
  const skipping = (at: number): number[] => (parts[at] === '**' ? [at, ...skipping(at + 1)] : [at]);
  let places = skipping(0);
  for (const name of names) {
    const next = places.flatMap((at) => {
      const part = parts[at];
      if (part === '**') return skipping(at);
      return part && picomatch.isMatch(name, part.replace(/(?<!\\)[()|+"]/g, '\\$&'), PLAIN_GLOB)
        ? skipping(at + 1)
        : [];
    });
    places = [...new Set(next)];
  }
  return places.filter((at) => at < parts.length).map((at) => parts.slice(at));
}

/** A pattern with a slash is tied to the rule's own directory. Any other holds at every depth. */
function partsOf(rule: string): { sign: string; pattern: string; end: string; isTied: boolean } {
  const [, sign = '', pattern = '', end = ''] = /^(!?)(.*?)(\/? *)$/s.exec(rule) ?? [];
  return { sign, pattern: pattern.replace(/^\//, ''), end, isTied: pattern.includes('/') };
}

/** The rules as they apply inside `path`, which is below the directory that they were written for. */
function seenFrom(path: string, rules: string[]): string[] {
  if (!path) return rules;
  return rules.flatMap((rule) => {
    const { sign, pattern, end, isTied } = partsOf(rule);
    if (!isTied) return rule;
    return remainders(pattern.split('/'), path.split('/')).map((rest) => `${sign}/${rest.join('/')}${end}`);
  });
}

async function personalFile(top: string, configured: string | undefined): Promise<string> {
  if (configured === undefined) return join(process.env.XDG_CONFIG_HOME || join(homedir(), '.config'), 'git/ignore');
  // Only git knows where `~ada/`, `%(prefix)/` and `:(optional)` lead, and asking it costs a process.
  if (!/^(?:~(?!\/)|[%:]\()/.test(configured)) return resolve(top, configured.replace(/^~/, homedir));
  const path = await Git.users(top).ask(['config', '--type=path', '--get', 'core.excludesFile']);
  return resolve(top, textOf(path?.slice(0, -1) ?? ''));
}

/** The rules of the .gitignore files that a sparse checkout leaves in the index alone. Outermost first. */
async function absentRules(top: string): Promise<string[]> {
  const git = Git.users(top);
  const listing = await git.run(['ls-files', '-z', '-t', '--stage', '--', ':(glob)**/.gitignore']);
  const absent = [...listing.matchAll(/S 100\d+ (\w+) 0\t([^\0]+)\0/g)]
    .map(([, id = '', path = '']) => ({ id, path, directory: parentOf(path) }))
    .filter(({ path, directory }) => !statOf(onDisk(top, path)) && statOf(onDisk(top, directory)))
    .sort((one, other) => one.directory.length - other.directory.length);
  const lists: string[][] = [];
  for (const { id, directory } of absent) {
    const prefix = directory ? `/${directory.replace(/[\\*?[]/g, '\\$&').replaceAll('\n', '?')}/` : '/';
    const rules = rulesOf(await git.run(['cat-file', 'blob', id])).map(partsOf);
    lists.push(rules.map(({ sign, pattern, end, isTied }) => sign + prefix + (isTied ? '' : '**/') + pattern + end));
  }
  return lists.flat();
}

/** A rule's own carriage return needs another after it. */
const fileOf = (rules: string[]): string => rules.map((rule) => `${rule}${rule.endsWith('\r') ? '\r' : ''}\n`).join('');

/** Each has the weakest rule first, since in one file git lets the last that matches decide. */
export interface Excludes {
  /** For the executor. */
  excludes: string;
  /** To stand in for core.excludesFile here, if there are rules that `check-ignore --no-index` would not see. */
  unseen?: string | undefined;
}

export const tooManyRules = (where: string): MeshError =>
  new MeshError(
    'too_large',
    `Your ignore rules outside the tree (${where}) hold more than ${LONGEST_EXCLUDES} bytes. ` +
      'Shorten them, or move some to a .gitignore in the tree.',
  );

/** `configured` is core.excludesFile. */
export async function excludesOf(
  { root, common, around }: Pick<Tree, 'root' | 'common' | 'around'>,
  configured: string | undefined,
  mayLackRules: boolean,
): Promise<Excludes> {
  const [top, repository] = [around?.top ?? root, around?.common ?? common];
  if (repository === undefined) return { excludes: '' };
  const part = bytesOf(relative(top, root));
  const files = [await personalFile(top, configured), join(repository, 'info/exclude')];
  const absent = mayLackRules ? await absentRules(top) : [];
  const outer = [...(await Promise.all(files.map(rulesIn))), absent].flat();
  const lists = [seenFrom(part, outer)];
  for (const parent of part ? ['', ...parentsOf(part).map((path) => `${path}/`)] : []) {
    const file = onDisk(top, `${parent}.gitignore`);
    // Git follows no link of this name.
    if (statOf(file)?.isFile()) lists.push(seenFrom(part.slice(parent.length), await rulesIn(file)));
  }
  const excludes = fileOf(lists.flat());
  if (excludes.length > LONGEST_EXCLUDES) throw tooManyRules(files.join(', '));
  return { excludes, unseen: absent.length > 0 ? fileOf(outer) : undefined };
}
