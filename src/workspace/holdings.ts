// What the origin's store keeps for each task.
import { MeshError } from '../base/errors.ts';
import { type Change, REGULAR, treeWith } from './changes.ts';
import { changesBetween } from './compare.ts';
import { readJson, replaceFile } from './disk.ts';
import { pathsSchema } from './included.ts';
import { type Manifest, MOST_RESUMED, type Result } from './manifest.ts';
import { holdingsOf, keyOf } from './records.ts';
import type { Store } from './store.ts';

export interface Sent {
  task: string;
  root: string;
  manifest: Manifest;
}

export async function hold(store: Store, task: string, manifest: Manifest, included: string[]): Promise<void> {
  if (included.length > 0) await replaceFile(store.records.fileOf(keyOf(task), 'included'), JSON.stringify(included));
  const { input, extra } = holdingsOf(manifest);
  await store.records.hold(keyOf(task), () => ({ task, input, extra: [...extra, manifest.base] }));
}

export async function includedBy(store: Store, { task }: Sent): Promise<string[]> {
  return (await readJson(store.records.fileOf(keyOf(task), 'included'), pathsSchema)) ?? [];
}

/** Returns the commits of the task's result, if that has come home. */
export async function requireHeld(store: Store, task: string): Promise<string[]> {
  const record = await store.records.get(keyOf(task));
  if (!record) throw new MeshError('not_found', `The files of task ${task} are no longer kept. Run it again.`);
  return record.output;
}

/** A refused result may have left objects behind, and nothing may be made from those. */
export async function requireReceived(store: Store, sent: Sent, result: Result): Promise<void> {
  if ((await requireHeld(store, sent.task))[0] === result.commit) return;
  throw new MeshError('not_found', `The result of task ${sent.task} has not come home. Wait for the task to finish.`);
}

export async function changesOf(store: Store, sent: Sent, result: Result): Promise<Change[]> {
  await requireReceived(store, sent, result);
  return changesBetween(store, sent.manifest.base, result.commit);
}

/** The agent's commits in an earlier turn, latest first, unless the user has since moved or staged anything. */
export async function commitsToResume(
  store: Store,
  { task, manifest }: Sent,
  now: Pick<Manifest, 'history' | 'branch' | 'staged'>,
): Promise<string[] | undefined> {
  const commits = (await store.records.get(keyOf(task)))?.output.slice(1) ?? [];
  const isAsBefore =
    now.history[0] === manifest.history[0] && now.branch === manifest.branch && now.staged === manifest.staged;
  return isAsBefore && commits.length > 0 && commits.length <= MOST_RESUMED ? commits : undefined;
}

/**
 * A merge makes content that is in neither the snapshot nor the result. Undo and recovery need it to outlive pruning.
 */
export async function keepMerged(store: Store, task: string, steps: Change[], changes: Change[]): Promise<void> {
  const idsIn = (list: Change[]): string[] => list.flatMap(({ from, to }) => [from?.id ?? [], to?.id ?? []].flat());
  const known = new Set(idsIn(changes));
  const fresh = idsIn(steps).filter((id) => !known.has(id));
  if (fresh.length === 0) return;
  const files = fresh.map((id) => ({ path: id, from: null, to: { mode: REGULAR, id } }));
  const tree = await treeWith(store, undefined, files);
  const commit = await store.commit(tree);
  await store.records.hold(keyOf(task), ({ extra }) => ({ extra: [...extra, commit] }));
}
