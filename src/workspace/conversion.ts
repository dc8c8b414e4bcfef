// Stores files in the user's repository as `git add` would there: with their line endings and filters, never a
// result's.
import { mkdir } from 'node:fs/promises';
import { join } from 'node:path';
import { type Change, GITLINK, REGULAR, SYMLINK, treeWith, writeNumbered } from './changes.ts';
import { changesBetween } from './compare.ts';
import { withScratch } from './disk.ts';
import type { Git } from './git.ts';
import { terminated, textOf } from './paths.ts';
import type { Store } from './store.ts';

const ATTRIBUTES = ['filter', 'text', 'eol', 'crlf', 'ident', 'working-tree-encoding'];
/** Keeps a command line well within macOS's limit. */
const FILES_AT_ONCE = 256;

/** For each path: whether it has a filter, and text that is equal for paths which git converts alike. */
async function treatmentsOf(git: Git, changes: Change[]): Promise<{ filtered: boolean; key: string }[]> {
  const paths = changes.map(({ path }) => path);
  const fields = (await git.run(['check-attr', '-z', '--stdin', ...ATTRIBUTES], terminated(paths))).split('\0');
  return paths.map((path, at) => {
    // Each answer is a path, an attribute and its value.
    const values = ATTRIBUTES.map((_, place) => fields[(at * ATTRIBUTES.length + place) * 3 + 2]);
    const filtered = values[0] !== 'unspecified' && values[0] !== 'unset';
    // A filter is told the file's name, and may act on it.
    return { filtered, key: filtered ? `/${path}` : values.join(' ') };
  });
}

/** Returns the changes with the ids that their content has in the user's repository. */
export function converted(store: Store, git: Git, changes: Change[]): Promise<Change[]> {
  return withScratch(store.directory, async (scratch) => {
    const writes = changes.filter(({ to }) => to);
    const directory = join(scratch, 'files');
    await mkdir(directory);
    await writeNumbered(
      store,
      directory,
      writes.map((write) => ({ ...write, to: write.to && { ...write.to, mode: REGULAR } })),
    );
    const treatments = await treatmentsOf(git, writes);
    const groups = new Map<string | undefined, { how: string; files: { file: string; write: Change }[] }>();
    for (const [at, write] of writes.entries()) {
      const isLink = write.to?.mode === SYMLINK;
      const key = isLink ? undefined : treatments[at]?.key;
      const group = groups.getOrInsertComputed(key, () => ({
        how: isLink ? '--no-filters' : `--path=${textOf(write.path)}`,
        files: [],
      }));
      group.files.push({ file: join(directory, String(at)), write });
    }
    const stored = changes.filter(({ to }) => !to);
    for (const { how, files } of groups.values()) {
      for (let at = 0; at < files.length; at += FILES_AT_ONCE) {
        const batch = files.slice(at, at + FILES_AT_ONCE);
        const ids = (await git.run(['hash-object', '-w', how, '--', ...batch.map(({ file }) => file)])).split('\n');
        for (const [place, { write }] of batch.entries())
          stored.push({ ...write, to: write.to && { ...write.to, id: ids[place] ?? '' } });
      }
    }
    return stored;
  });
}

/** A commit's text with another tree and other parents. A signature would no longer hold. */
function reworded(text: string, tree: string, moved: Map<string, string>): string {
  const end = text.indexOf('\n\n');
  const head = text
    .slice(0, end)
    .replace(/^tree \w+/, `tree ${tree}`)
    .replace(/(?<=^parent )\w+/gm, (parent) => moved.get(parent) ?? parent)
    .replace(/\ngpgsig.*(?:\n .*)*/g, '');
  return head + text.slice(end);
}

/**
 * The agent has no filters, so it commits files as they are on disk, where the user's git expects a pointer or
 * ciphertext. This remakes such commits in the user's repository. They come latest first; it returns the first's new
 * id.
 */
export async function refiltered(
  store: Store,
  git: Git,
  commits: string[],
  since: string,
): Promise<string | undefined> {
  const moved = new Map<string, string>();
  const stored = new Map<string, Change>();
  const versionOf = ({ path, to }: Change): string => `${to?.mode} ${to?.id} ${path}`;
  for (const commit of commits.toReversed()) {
    const written = (await changesBetween(store, since, commit)).filter(({ to }) => to && to.mode !== GITLINK);
    const treatments = await treatmentsOf(git, written);
    const raw = written.filter((_, at) => treatments[at]?.filtered);
    if (raw.length === 0 && moved.size === 0) continue;
    const fresh = new Map(raw.filter((change) => !stored.has(versionOf(change))).map((each) => [each.path, each]));
    for (const change of await converted(store, git, [...fresh.values()])) {
      stored.set(versionOf(fresh.get(change.path) ?? change), change);
    }
    const tree = await treeWith(
      store,
      commit,
      raw.flatMap((change) => stored.get(versionOf(change)) ?? []),
      git,
    );
    const text = reworded(await git.run(['cat-file', 'commit', commit]), tree, moved);
    moved.set(commit, await git.line(['hash-object', '-w', '-t', 'commit', '--stdin'], text));
  }
  return moved.get(commits[0] ?? '') ?? commits[0];
}
