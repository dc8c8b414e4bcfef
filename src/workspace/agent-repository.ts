// The .git in a slot, which the node writes afresh for each task.
import { mkdirSync, rmSync, utimesSync, writeFileSync } from 'node:fs';
import { copyFile } from 'node:fs/promises';
import { dirname, join } from 'node:path';
import { changesBetween } from './compare.ts';
import { removeAll, statOf, textIn } from './disk.ts';
import { countUnsettled } from './index-date.ts';
import type { Manifest } from './manifest.ts';
import { bytesOf, terminated } from './paths.ts';
import type { Slot, SlotTree } from './slot.ts';
import { repositoryConfig, type Store } from './store.ts';

/** The agent's git reads such files again in each task, so an index with more of them is not kept for the next. */
const MOST_UNSETTLED = 100;
const LFS_POINTER = ['^version https://git-lfs[.]github[.]com/spec/v1$', '^oid sha256:[0-9a-f]{64}$'];

function configOf(store: Store, { settings }: Manifest): string {
  // Without a name, the agent's `git commit` would fail.
  const all = { 'user.name': 'a2a-mesh', 'user.email': 'a2a-mesh@localhost', ...settings };
  const sections = Object.entries(all).map(
    ([key, value]) => `[${key.replace('.', ']\n\t')} = ${JSON.stringify(value)}\n`,
  );
  return `${repositoryConfig(store.idLength)}[gc]\n\tauto = 0\n${sections.join('')}`;
}

/** The agent has no LFS filter, so its git would commit these files' content, or put pointers in their place. */
async function lfsFiles(store: Store, commit: string): Promise<string[]> {
  const patterns = LFS_POINTER.flatMap((pattern) => ['-e', pattern]);
  const output = await store.git.ask(['grep', '-lzIE', '--all-match', ...patterns, commit, '--']);
  return (output?.match(/[^\0]+/g) ?? []).map((found) => found.slice(commit.length + 1));
}

/** An index like the user's, so that `git status` shows their uncommitted work. It keeps our record of file times. */
async function writeIndex(
  store: Store,
  slot: Slot,
  files: SlotTree,
  manifest: Manifest,
  commit: string,
): Promise<void> {
  const draft = join(slot.state, 'index-agent');
  const note = `${draft}-head`;
  const madeFrom = `${commit} ${manifest.lfs}`;
  const isReusable = !manifest.sparse && slot.mounts.length === 0;
  // The last one will do at the same commit: git looks again at any file whose times have changed.
  if (!isReusable || textIn(note) !== madeFrom) {
    rmSync(note, { force: true });
    await files.git.run(['read-tree', '--reset', '-i', `--index-output=${draft}`, commit]);
    const absent = manifest.sparse ? await changesBetween(store, commit, manifest.snapshot) : [];
    const hidden = [
      ...[...absent, ...(await files.covered(commit))].flatMap(({ path, to }) => (to ? [] : [path])),
      ...(manifest.lfs ? await lfsFiles(store, commit) : []),
    ];
    const git = files.git.inTree(slot.tree, draft);
    if (hidden.length > 0) await git.run(['update-index', '-z', '--skip-worktree', '--stdin'], terminated(hidden));
    if (isReusable && countUnsettled(files.index, store.idLength) <= MOST_UNSETTLED) writeFileSync(note, madeFrom);
  }
  const index = join(slot.tree, '.git/index');
  await copyFile(draft, index);
  const written = statOf(draft)?.mtime ?? 0;
  utimesSync(index, written, written);
}

/** `hidden` paths are kept out of the agent's `git add`. */
export async function writeAgentRepository(
  store: Store,
  slot: Slot,
  files: SlotTree,
  manifest: Manifest,
  hidden: string[],
): Promise<void> {
  const { history, resumed, shallow, branch, excludes } = manifest;
  const [head] = resumed ?? history;
  const indexed = resumed ? head : (manifest.staged ?? head);
  const patterns = hidden.map((path) => `/${path.replace(/[\\*?[ ]/g, '\\$&').replace(/[\r\n]/g, '?')}\n`);
  const contents = {
    HEAD: head && branch === null ? `${head}\n` : `ref: refs/heads/${branch ?? 'main'}\n`,
    config: configOf(store, manifest),
    'info/exclude': Buffer.from(excludes + bytesOf(patterns.join('')), 'latin1'),
    'objects/info/alternates': `${store.objects}\n`,
    ...(head && branch !== null ? { [`refs/heads/${branch}`]: `${head}\n` } : {}),
    ...(shallow.length > 0 ? { shallow: `${shallow.join('\n')}\n` } : {}),
  };
  await removeAll(slot.tree, '.git');
  mkdirSync(join(slot.tree, '.git/refs/heads'), { recursive: true });
  for (const [name, text] of Object.entries(contents)) {
    const file = join(slot.tree, '.git', name);
    mkdirSync(dirname(file), { recursive: true });
    writeFileSync(file, text);
  }
  if (indexed) await writeIndex(store, slot, files, manifest, indexed);
}
