// What the agent did in its .git, which is only ever read as plain files.
import { linkSync, mkdirSync } from 'node:fs';
import { readFile } from 'node:fs/promises';
import { join } from 'node:path';
import { MeshError, messageOf } from '../base/errors.ts';
import type { Limits } from '../config/schema.ts';
import { REGULAR, rawChanges } from './changes.ts';
import { namesIn, pacer, removeAll, statInside, statOf, withScratch } from './disk.ts';
import { type Git, isLocalTrouble } from './git.ts';
import type { Secrets } from './included.ts';
import { branchName, LONGEST_REASON, type Manifest, objectId, type Result } from './manifest.ts';
import { ObjectReader } from './object-reader.ts';
import { commitsSince, INDEX_PACK, packOf, withBoundary } from './pack.ts';
import { named, onDisk, textOf } from './paths.ts';
import { checkTotals } from './quota.ts';
import type { Slot } from './slot.ts';
import type { Store } from './store.ts';
import type { Traces } from './traces.ts';

const LARGEST_REF_FILE = 1 << 20;
const TOUCHED = ['diff-tree', '--stdin', '-r', '-m', '-z', '--root', '--no-commit-id', '--raw'];

async function tipOf(tree: string): Promise<string | undefined> {
  const read = async (name: string): Promise<string | undefined> => {
    const path = `.git/${name}`;
    const stat = statInside(tree, path);
    return stat?.isFile() && stat.size <= LARGEST_REF_FILE
      ? (await readFile(onDisk(tree, path), 'latin1')).replace(/\n$/, '')
      : undefined;
  };
  let value = await read('HEAD');
  if (value === 'ref: refs/heads/.invalid')
    throw new MeshError('bad_result', 'the agent moved its refs to a reftable, which the node does not read');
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

const list = async (tree: string, path: string): Promise<string[]> =>
  statInside(tree, path)?.isDirectory() ? namesIn(onDisk(tree, path)) : [];

const objectFolders = async (tree: string): Promise<string[]> =>
  (await list(tree, '.git/objects')).filter((name) => /^(?:[0-9a-f]{2}|pack)$/.test(name));

/** Whatever the agent staged, stashed or committed may be a file that was sent by --include. */
export async function removeAgentObjects(tree: string): Promise<void> {
  for (const folder of await objectFolders(tree)) await removeAll(tree, `.git/objects/${folder}`);
}

export const hasStash = (tree: string): boolean => (statInside(tree, '.git/logs/refs/stash')?.size ?? 0) > 0;

/** Takes only regular files with objects' names, so no alternates, config or symlink comes along. */
async function linkObjects(tree: string, scratch: string, limits: Limits): Promise<void> {
  const [totals, pace] = [{ files: 0, bytes: 0 }, pacer()];
  for (const folder of await objectFolders(tree)) {
    mkdirSync(join(scratch, folder));
    for (const name of await list(tree, `.git/objects/${folder}`)) {
      const source = join(tree, '.git/objects', folder, name);
      const stat = /^(?:[0-9a-f]+|pack-[0-9a-f]+\.(?:pack|idx))$/.test(name) ? statOf(source) : undefined;
      if (!stat?.isFile()) continue;
      totals.files += 1;
      totals.bytes += stat.size;
      checkTotals(totals, limits);
      linkSync(source, join(scratch, folder, name));
      await pace();
    }
  }
}

/** What came by --include, which no commit may hold. */
interface Private {
  included: string[];
  secrets: Secrets;
  traces: Traces;
}

async function refuseIncluded(git: Git, commits: string[], { included, secrets, traces }: Private): Promise<void> {
  const sent = new Set(included);
  const changes = rawChanges(await git.run(TOUCHED, `${commits.join('\n')}\n`));
  const found = changes.filter(({ path, to }) => sent.has(path) || secrets.has(to?.id ?? '')).map(({ path }) => path);
  if (found.length > 0) throw new MeshError('bad_result', `they hold ${named([...new Set(found)])}, sent by --include`);
  // A message is searched as a file is.
  const messages = commits.map((id) => ({ path: '', from: null, to: { mode: REGULAR, id } }));
  const reader = new ObjectReader(git);
  const { sources } = await traces
    .gainedBy(reader, async () => [...changes, ...messages])
    .finally(() => reader.close());
  if (sources.length > 0)
    throw new MeshError('bad_result', `they hold a secret from ${named(sources)}, sent by --include`);
}

/** Stores the agent's commits after checking every object. If they fail they are dropped; the files still come home. */
export async function collectCommits(
  store: Store,
  { tree, state }: Slot,
  { history }: Manifest,
  sent: Private,
  limits: Limits,
): Promise<Pick<Result, 'tip' | 'dropped'> & { commits: string[] }> {
  try {
    const tip = await tipOf(tree);
    if (tip === undefined || tip === history[0]) return { tip: null, commits: [] };
    return await withScratch(state, (scratch) =>
      withBoundary(store, history, async (git) => {
        await linkObjects(tree, scratch, limits);
        const reader = git.borrowing(scratch);
        const claimed = await commitsSince(reader, tip, history);
        if (claimed.length > 0) {
          if (sent.included.length > 0) await refuseIncluded(reader, claimed, sent);
          await git.run([...INDEX_PACK, '--strict'], packOf(reader, claimed, history));
        }
        const commits = await commitsSince(git, tip, history);
        if (commits.includes(tip) || history.includes(tip)) return { tip, commits };
        throw new MeshError('bad_result', 'its HEAD is not a commit');
      }),
    );
  } catch (error) {
    // The caller then keeps the slot, and the commits with it.
    if (isLocalTrouble(messageOf(error))) throw error;
    return { tip: null, commits: [], dropped: messageOf(error).slice(0, LONGEST_REASON) };
  }
}
