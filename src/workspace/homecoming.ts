// Fetches a result, checks it, and stores it.
import { MeshError } from '../base/errors.ts';
import type { Limits } from '../config/schema.ts';
import type { Change } from './changes.ts';
import { changesBetween, entriesOf } from './compare.ts';
import { type Git, isLocalTrouble } from './git.ts';
import { requireHeld, type Sent } from './holdings.ts';
import { checkChanges, collideIn, survey } from './inspect.ts';
import type { Fetch, FileChange, Result } from './manifest.ts';
import { commitsSince, INDEX_PACK, withBoundary } from './pack.ts';
import { textOf } from './paths.ts';
import { together } from './queues.ts';
import { capped, checkTotals, type Totals } from './quota.ts';
import { keyOf } from './records.ts';
import type { Store } from './store.ts';

/** `survey` refuses these itself, and can say where they are. */
const STRICT = '--strict=hasDot=ignore,hasDotdot=ignore,hasDotgit=ignore';

function refusal(complaint: string): MeshError {
  if (isLocalTrouble(complaint) || complaint.includes('Permission denied'))
    return new MeshError('git_failed', `Cannot store the result: ${complaint}`);
  return new MeshError('bad_result', `The result was refused, because git finds it unsound: ${complaint}`);
}

function refuse(error: unknown): never {
  throw error instanceof MeshError && error.code === 'git_failed' ? refusal(error.message) : error;
}

/** Returns the agent's commits. */
function storePack(store: Store, history: string[], result: Result, pack: AsyncIterable<Buffer>): Promise<string[]> {
  return withBoundary(store, history, async (git) => {
    const { code, complaint } = await git.attempt([...INDEX_PACK, STRICT], pack);
    if (code !== 0) throw refusal(complaint);
    return commitsSince(git, result.tip, history).catch(refuse);
  });
}

/** By how much the changes make the tree larger. */
async function growthOf(git: Git, changes: Promise<Change[]>): Promise<Totals> {
  const sides = changes.then((list) =>
    list.flatMap(({ from, to }) => [...(from ? [{ ...from, sign: -1 }] : []), ...(to ? [{ ...to, sign: 1 }] : [])]),
  );
  const ids = sides.then((list) => list.map(({ id }) => `${id}\n`).join(''));
  const sizes = (await git.run(['cat-file', '--batch-check=%(objectsize)', '--buffer'], ids)).split('\n');
  const growth = { files: 0, bytes: 0 };
  for (const [at, { sign }] of (await sides).entries()) {
    growth.files += sign;
    growth.bytes += sign * Number(sizes[at]);
  }
  return growth;
}

async function counted(git: Git, base: string, commit: string, changes: Promise<Change[]>): Promise<FileChange[]> {
  const pair = changes.then(() => `${commit} ${base}\n`);
  const output = await git.run(['diff-tree', '--stdin', '--no-commit-id', '-r', '-z', '--numstat'], pair);
  const counts = new Map(
    [...output.matchAll(/([-\d]+)\t([-\d]+)\t([^\0]+)\0/g)].map(([, added, removed, path]) => [
      path,
      added === '-' ? [] : [Number(added), Number(removed)],
    ]),
  );
  return (await changes).map(({ path, from, to }) => {
    const [insertions = null, deletions = null] = counts.get(path) ?? [];
    return { path: textOf(path), change: !from ? 'added' : to ? 'modified' : 'deleted', insertions, deletions };
  });
}

export async function receiveResult(
  store: Store,
  { task, root, manifest }: Sent,
  result: Result,
  fetch: Fetch,
  limits: Limits,
): Promise<FileChange[]> {
  const { base, history, files, bytes } = manifest;
  const [stored] = await requireHeld(store, task);
  if (stored === result.commit) return counted(store.git, base, stored, changesBetween(store, base, stored));
  // Each step waits for the one before it, but its git starts now, while the pack is on its way.
  const commits = storePack(store, history, result, capped(await fetch({ want: 'result' }), limits));
  const surveyed = together(commits, entriesOf(store, base)).then(() =>
    survey(store, base, result.commit, limits).catch(refuse),
  );
  const changes = surveyed.then((found) => found.changes);
  const checked = growthOf(store.git, changes).then(async (growth) => {
    checkTotals({ files: files + growth.files, bytes: bytes + growth.bytes }, limits);
    await checkChanges(await changes, await surveyed, (one, other) => collideIn(root, one, other));
    return changes;
  });
  const listed = await counted(store.git, base, result.commit, checked);
  const output = [result.commit, ...(await commits)];
  await store.records.hold(keyOf(task), () => ({ output }));
  return listed;
}
