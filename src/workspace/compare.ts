// Finds how two stored trees differ, reading only the directories that do. `diff-tree` would hold all of a tree that
// was built to explode before it printed a line; here the caller sees each directory first, and may stop.
import { MeshError } from '../base/errors.ts';
import { type Change, type Entry, EXECUTABLE, GITLINK, REGULAR, SYMLINK, same } from './changes.ts';
import { pacer } from './disk.ts';
import { together } from './queues.ts';
import type { Store } from './store.ts';

export const DIRECTORY = '040000';
/** Over a million names. */
const LARGEST_TREE = 64 << 20;
const TREES_AT_ONCE = 32;

export interface Directory {
  /** Empty, or ends in a slash. */
  prefix: string;
  /** By name. Either is empty if the directory is only on the other side. */
  before: Map<string, Entry>;
  after: Map<string, Entry>;
}

/** Old versions of git stored more permission bits, which it now ignores. */
function plainMode(stored: string): string {
  const mode = Number.parseInt(stored, 8);
  const kind = (mode & 0o170000).toString(8).padStart(6, '0');
  if (kind === '100000') return mode & 0o100 ? EXECUTABLE : REGULAR;
  return kind === DIRECTORY || kind === SYMLINK ? kind : GITLINK;
}

/** A tree object is a row of `MODE NAME\0ID`, with the id in binary. */
export async function entriesOf(store: Store, tree: string | undefined): Promise<Map<string, Entry>> {
  const entries = new Map<string, Entry>();
  const body = tree ? await store.reader.bytes(`${tree}^{tree}`, LARGEST_TREE) : Buffer.alloc(0);
  if (!body) throw new MeshError('too_large', 'A directory holds too many names. Split it, or add it to .gitignore.');
  const [text, pace] = [body.toString('latin1'), pacer()];
  for (let at = 0; at < text.length;) {
    const [space, nul] = [text.indexOf(' ', at), text.indexOf('\0', at)];
    if (space < 0 || nul < space) throw new MeshError('git_failed', `The tree ${tree} is damaged.`);
    const mode = plainMode(text.slice(at, space));
    at = nul + 1 + store.idLength / 2;
    entries.set(text.slice(space + 1, nul), { mode, id: body.toString('hex', nul + 1, at) });
    if (entries.size % 4096 === 0) await pace();
  }
  return entries;
}

/** In git's order. `from` and `to` are commits or trees. */
export async function changesBetween(
  store: Store,
  from: string,
  to: string,
  inspect?: (directory: Directory) => void,
): Promise<Change[]> {
  const changes: Change[] = [];
  const pending: { prefix: string; ids: (string | undefined)[] }[] = [{ prefix: '', ids: [from, to] }];
  const read = async ({ prefix, ids }: (typeof pending)[number]): Promise<Directory> => {
    const [before, after] = await together(entriesOf(store, ids[0]), entriesOf(store, ids[1]));
    return { prefix, before, after };
  };
  while (pending.length > 0) {
    for (const directory of await together(...pending.splice(-TREES_AT_ONCE).map(read))) {
      inspect?.(directory);
      const { prefix, before, after } = directory;
      for (const name of new Set([...before.keys(), ...after.keys()])) {
        const [old = null, now = null] = [before.get(name), after.get(name)];
        if (same(old, now)) continue;
        const ids = [old, now].map((entry) => (entry?.mode === DIRECTORY ? entry.id : undefined));
        const change = { path: prefix + name, from: ids[0] ? null : old, to: ids[1] ? null : now };
        if (ids[0] || ids[1]) pending.push({ prefix: `${change.path}/`, ids });
        if (change.from || change.to) changes.push(change);
      }
    }
  }
  return changes.sort((one, other) => (one.path < other.path ? -1 : 1));
}
