// Gathers the ignore rules that count for a tree but do not lie in it. They are bytes, as paths are (see paths.ts).
import { readFile } from 'node:fs/promises';
import { homedir } from 'node:os';
import { join, relative, resolve } from 'node:path';
import picomatch from 'picomatch';
import { MeshError } from '../base/errors.ts';
import { statOf } from './disk.ts';
import { Git } from './git.ts';
import { LONGEST_EXCLUDES } from './manifest.ts';
import { bytesOf, onDisk, parentsOf, textOf } from './paths.ts';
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

/** A rule that is tied to its own directory, in pieces. Undefined if it holds at any depth. */
function anchored(rule: string): { sign: string; pattern: string; end: string } | undefined {
  const [, sign = '', pattern = '', end = ''] = /^(!?)(.*?)(\/? *)$/s.exec(rule) ?? [];
  return pattern.includes('/') ? { sign, pattern: pattern.replace(/^\//, ''), end } : undefined;
}

/** The rules as they apply inside `path`, which is below the directory that they were written for. */
function seenFrom(path: string, rules: string[]): string[] {
  if (!path) return rules;
  return rules.flatMap((rule) => {
    const found = anchored(rule);
    if (!found) return rule;
    const rests = remainders(found.pattern.split('/'), path.split('/'));
    return rests.map((rest) => `${found.sign}/${rest.join('/')}${found.end}`);
  });
}

async function personalFile(top: string, configured: string | undefined): Promise<string> {
  if (configured === undefined) return join(process.env.XDG_CONFIG_HOME || join(homedir(), '.config'), 'git/ignore');
  // Only git knows where `~ada/`, `%(prefix)/` and `:(optional)` lead, and asking it costs a process.
  if (!/^(?:~(?!\/)|[%:]\()/.test(configured)) return resolve(top, configured.replace(/^~/, homedir));
  const path = await Git.users(top).ask(['config', '--type=path', '--get', 'core.excludesFile']);
  return resolve(top, textOf(path?.slice(0, -1) ?? ''));
}

/** The weakest rule first, since in one file git lets the last that matches decide. `configured` is core.excludesFile. */
export async function excludesOf({ root, common, around }: Tree, configured: string | undefined): Promise<string> {
  const [top, repository] = [around?.top ?? root, around?.common ?? common];
  if (repository === undefined) return '';
  const part = bytesOf(relative(top, root));
  const files = [await personalFile(top, configured), join(repository, 'info/exclude')];
  const lists = await Promise.all(files.map(async (file) => seenFrom(part, await rulesIn(file))));
  for (const parent of part ? ['', ...parentsOf(part).map((path) => `${path}/`)] : []) {
    const file = onDisk(top, `${parent}.gitignore`);
    // Git follows no link of this name.
    if (statOf(file)?.isFile()) lists.push(seenFrom(part.slice(parent.length), await rulesIn(file)));
  }
  // A rule's own carriage return needs another after it.
  const text = lists.flatMap((rules) => rules.map((rule) => `${rule}${rule.endsWith('\r') ? '\r' : ''}\n`)).join('');
  if (text.length <= LONGEST_EXCLUDES) return text;
  throw new MeshError(
    'too_large',
    `Your ignore rules outside the tree (${files.join(', ')}) hold more than ${LONGEST_EXCLUDES} bytes. Shorten them, or move some to a .gitignore in the tree.`,
  );
}
