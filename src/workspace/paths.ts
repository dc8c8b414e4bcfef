// A path inside a tree is held as git holds it, as bytes: a string with one character for each byte. Such strings
// sort as git sorts, and a name that is not UTF-8 makes the trip. Paths of the node's own are ordinary text.

/** For a path, or the target of a symlink. No system takes more. */
export const LONGEST_PATH = 4096;
const NAMES_SHOWN = 10;
const NOT_ASCII = /[^\0-\x7f]/;
/** HFS+ leaves these out when it compares names. */
const INVISIBLE = /[\u200c-\u200f\u202a-\u202e\u206a-\u206f\ufeff]/g;

export const bytesOf = (text: string): string => Buffer.from(text).toString('latin1');

export const textOf = (path: string): string => (NOT_ASCII.test(path) ? Buffer.from(path, 'latin1').toString() : path);

export const onDisk = (root: string, path: string): Buffer => Buffer.from(`${bytesOf(root)}/${path}`, 'latin1');

export const nameOf = (path: string): string => path.slice(path.lastIndexOf('/') + 1);

export const parentOf = (path: string): string => path.slice(0, Math.max(0, path.lastIndexOf('/')));

export const childOf = (directory: string, name: string): string => (directory ? `${directory}/${name}` : name);

/** Outermost first, without the top of the tree. */
export function parentsOf(path: string): string[] {
  const parents: string[] = [];
  for (let end = path.indexOf('/'); end > 0; end = path.indexOf('/', end + 1)) parents.push(path.slice(0, end));
  return parents;
}

export const isWithin = (path: string, directory: string): boolean =>
  path === directory || path.startsWith(`${directory}/`);

/** Equal for names that some file system takes to be the same. */
export function folded(path: string): string {
  if (!NOT_ASCII.test(path)) return path.toLowerCase();
  return textOf(path).replace(INVISIBLE, '').normalize('NFD').toUpperCase().toLowerCase();
}

/** Whether macOS or Windows would take this name for `.git`. */
export const spellsDotGit = (name: string): boolean => /(?:^|\\)(?:\.git|git~1)[. ]*(?:$|[:\\])/.test(folded(name));

/** For a message. The quotes keep a newline or an escape code in a name from acting. */
export function named(paths: string[]): string {
  const shown = paths.slice(0, NAMES_SHOWN).map((path) => JSON.stringify(textOf(path)));
  return shown.join(', ') + (paths.length > NAMES_SHOWN ? ` and ${paths.length - NAMES_SHOWN} more` : '');
}

export const terminated = (records: string[]): string => records.map((record) => `${record}\0`).join('');
