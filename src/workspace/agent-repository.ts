// The .git in a slot. The node writes it afresh for each task, and afterwards reads it only as plain files.
import { copyFile, mkdir, readFile, rm, utimes, writeFile } from 'node:fs/promises';
import { dirname, join } from 'node:path';
import type { Limits } from '../config/schema.ts';
import { changesBetween } from './changes.ts';
import { namesIn, removeAll, statInside, statOf, unlessAbsent, withScratch } from './disk.ts';
import { branchName, type Manifest, objectId } from './manifest.ts';
import { commitsSince, INDEX_PACK, packOf, withBoundary } from './pack.ts';
import { onDisk, terminated, textOf } from './paths.ts';
import { checkTotals } from './quota.ts';
import type { Slot, SlotTree } from './slot.ts';
import { repositoryConfig, type Store } from './store.ts';

const LARGEST_REF_FILE = 1 << 20;

function configOf(store: Store, { settings }: Manifest): string {
  // Without a name, the agent's `git commit` would fail.
  const all = { 'user.name': 'a2a-mesh', 'user.email': 'a2a-mesh@localhost', ...settings };
  const sections = Object.entries(all).map(
    ([key, value]) => `[${key.replace('.', ']\n\t')} = ${JSON.stringify(value)}\n`,
  );
  return `${repositoryConfig(store.idLength)}[gc]\n\tauto = 0\n${sections.join('')}`;
}

/** An index at the user's commit, so that `git status` shows their uncommitted work. It keeps our record of file times. */
async function writeIndex(store: Store, slot: Slot, files: SlotTree, manifest: Manifest, head: string): Promise<void> {
  const draft = join(slot.state, 'index-agent');
  const note = `${draft}-head`;
  const hidesFiles = manifest.sparse || slot.mounts.length > 0;
  // The last one will do at the same commit: git looks again at any file whose times have changed.
  if (hidesFiles || (await readFile(note, 'utf8').catch(unlessAbsent)) !== head) {
    for (const file of [note, `${draft}.lock`]) await rm(file, { force: true });
    await files.git.run(['read-tree', '--reset', '-i', `--index-output=${draft}`, head]);
    if (!hidesFiles) await writeFile(note, head);
  }
  if (hidesFiles) {
    const absent = (await changesBetween(store.git, head, manifest.snapshot)).filter(
      ({ to }) => manifest.sparse && !to,
    );
    const hidden = [...absent.map(({ path }) => path), ...(await files.covered(head)).map(({ path }) => path)];
    await store.git
      .inTree(slot.tree, draft)
      .run(['update-index', '-z', '--skip-worktree', '--stdin'], terminated(hidden));
  }
  const index = join(slot.tree, '.git/index');
  await copyFile(draft, index);
  const written = statOf(draft)?.mtime ?? 0;
  await utimes(index, written, written);
}

/** `hidden` paths are kept out of the agent's `git add`. */
export async function writeAgentRepository(
  store: Store,
  slot: Slot,
  files: SlotTree,
  manifest: Manifest,
  hidden: string[],
): Promise<void> {
  const { history, shallow, branch, excludes } = manifest;
  const [head] = history;
  const patterns = hidden.map((path) => `/${path.replace(/[\\*?[ ]/g, '\\$&').replace(/[\r\n]/g, '?')}\n`);
  const contents = {
    HEAD: head && branch === null ? `${head}\n` : `ref: refs/heads/${branch ?? 'main'}\n`,
    config: configOf(store, manifest),
    'info/exclude': excludes + patterns.join(''),
    'objects/info/alternates': `${store.objects}\n`,
    ...(head && branch !== null ? { [`refs/heads/${branch}`]: `${head}\n` } : {}),
    ...(shallow.length > 0 ? { shallow: `${shallow.join('\n')}\n` } : {}),
  };
  await removeAll(slot.tree, '.git');
  await mkdir(join(slot.tree, '.git/refs/heads'), { recursive: true });
  await Promise.all([
    ...Object.entries(contents).map(async ([name, text]) => {
      const file = join(slot.tree, '.git', name);
      await mkdir(dirname(file), { recursive: true });
      await writeFile(file, text);
    }),
    head && writeIndex(store, slot, files, manifest, head),
  ]);
}

async function tipOf(tree: string): Promise<string | undefined> {
  const read = async (name: string): Promise<string | undefined> => {
    const path = `.git/${name}`;
    const stat = statInside(tree, path);
    return stat?.isFile() && stat.size <= LARGEST_REF_FILE
      ? (await readFile(onDisk(tree, path), 'latin1')).replace(/\n$/, '')
      : undefined;
  };
  let value = await read('HEAD');
  if (value?.startsWith('ref: ')) {
    const ref = value.slice('ref: '.length);
    if (!branchName.safeParse(textOf(ref)).success) return undefined;
    value =
      (await read(ref)) ??
      (await read('packed-refs'))
        ?.split('\n')
        .find((line) => line.endsWith(` ${ref}`))
        ?.split(' ')[0];
  }
  return objectId.safeParse(value).data;
}

/** Takes only regular files with objects' names, so no alternates, config or symlink comes along. */
async function copyObjects(tree: string, scratch: string, limits: Limits): Promise<void> {
  const totals = { files: 0, bytes: 0 };
  const list = async (path: string): Promise<string[]> =>
    statInside(tree, path)?.isDirectory() ? namesIn(onDisk(tree, path)) : [];
  for (const folder of await list('.git/objects')) {
    if (!/^(?:[0-9a-f]{2}|pack)$/.test(folder)) continue;
    await mkdir(join(scratch, folder));
    for (const name of await list(`.git/objects/${folder}`)) {
      const source = join(tree, '.git/objects', folder, name);
      const stat = /^(?:[0-9a-f]+|pack-[0-9a-f]+\.(?:pack|idx))$/.test(name) ? statOf(source) : undefined;
      if (!stat?.isFile()) continue;
      totals.files += 1;
      totals.bytes += stat.size;
      checkTotals(totals, limits);
      await copyFile(source, join(scratch, folder, name));
    }
  }
}

/** Stores the agent's commits after checking every object. If they are unsound they are dropped; the files still come home. */
export async function collectCommits(
  store: Store,
  tree: string,
  { history }: Manifest,
  limits: Limits,
): Promise<{ tip: string | null; commits: string[] }> {
  const none = { tip: null, commits: [] };
  try {
    const tip = await tipOf(tree);
    if (tip === undefined || tip === history[0]) return none;
    return await withScratch(store.directory, (scratch) =>
      withBoundary(store, history, async (git) => {
        await copyObjects(tree, scratch, limits);
        const reader = git.borrowing(scratch);
        const claimed = await commitsSince(reader, tip, history);
        if (claimed.length > 0) await git.run([...INDEX_PACK, '--strict'], packOf(reader, claimed, history));
        const commits = await commitsSince(git, tip, history);
        return commits.includes(tip) || history.includes(tip) ? { tip, commits } : none;
      }),
    );
  } catch {
    return none;
  }
}
