// Brings a stored result into the user's tree, or takes it out again. The caller allows one at a time for each tree.
import { relative } from 'node:path';
import { MeshError } from '../base/errors.ts';
import type { Limits } from '../config/schema.ts';
import { type Change, reversed, treeWith } from './changes.ts';
import { changesBetween } from './compare.ts';
import { statOf } from './disk.ts';
import { changesOf, keepMerged, type Sent } from './holdings.ts';
import { Selection } from './included.ts';
import { appliedBy, type Intent, type Journal } from './journal.ts';
import type { Result } from './manifest.ts';
import { conflictError, type Merge } from './merge.ts';
import { bytesOf, textOf } from './paths.ts';
import { together } from './queues.ts';
import { mergeAcrossRenames } from './renames.ts';
import { refuseNewRepository, review, surroundingsOf } from './review.ts';
import { capture } from './snapshot.ts';
import type { Store } from './store.ts';
import { locateTree, realPathOf } from './tree.ts';
import { factsOf } from './user-repository.ts';

export interface ApplyOptions {
  markers?: boolean | undefined;
  /** A person asked for this result by name, so nothing but a conflict holds it. */
  reviewed?: boolean | undefined;
}

function requireRoot(root: string): void {
  if (!statOf(root)?.isDirectory())
    throw new MeshError('bad_workspace', `${root} is gone. Put it back, or read the result with \`diff\`.`);
}

export class Applier {
  constructor(
    private readonly journal: Journal,
    private readonly options: { nodeHome: string; limits: Limits },
  ) {}

  /** Returns the paths that conflict, if markers are wanted. */
  async apply(store: Store, sent: Sent, result: Result, { markers, reviewed }: ApplyOptions): Promise<string[]> {
    const earlier = await appliedBy(store, sent.task);
    if (earlier) return earlier.conflicts.map(textOf);
    requireRoot(sent.root);
    const [changes, surroundings] = await together(
      changesOf(store, sent, result),
      reviewed ? Promise.resolve(undefined) : surroundingsOf(sent),
    );
    const merge = await this.#merge(store, sent, changes, markers);
    // After a rename, a step may write where the result does not.
    if (surroundings) await review(store, sent, result, [...changes, ...merge.steps], surroundings);
    if (merge.conflicts.length > 0 && !markers) {
      throw conflictError(merge.conflicts, 'Use `apply --markers` to settle it by hand, or `apply --branch NAME`.');
    }
    refuseNewRepository(sent.root, merge.steps);
    await this.#carryOut(store, sent, 'apply', merge, changes);
    return merge.conflicts.map(textOf);
  }

  /** Takes back what `apply` really did, which after a merge is not quite what the result holds. */
  async undo(store: Store, sent: Sent): Promise<void> {
    const applied = await appliedBy(store, sent.task);
    if (!applied) return;
    const changes = reversed(applied.steps);
    const merge = await this.#merge(store, sent, changes);
    if (merge.conflicts.length > 0)
      throw conflictError(merge.conflicts, 'Take back your later edits there, then undo again.');
    await this.#carryOut(store, sent, 'undo', merge, changes);
  }

  /** The commit that `base`, a snapshot of the tree, would be once the result was applied. */
  async preview(store: Store, base: string, sent: Sent, result: Result): Promise<string> {
    const { steps, conflicts } = await this.#merge(store, sent, await changesOf(store, sent, result));
    if (conflicts.length > 0) throw conflictError(conflicts, 'Apply or discard the earlier result, then continue.');
    return store.commit(await treeWith(store, base, steps));
  }

  async #merge(store: Store, { root, manifest }: Sent, changes: Change[], markers = false): Promise<Merge> {
    requireRoot(root);
    const { limits } = this.options;
    const nodeHome = await realPathOf(this.options.nodeHome);
    const usersChanges = async (): Promise<Change[]> => {
      const tree = await locateTree(root, root, nodeHome);
      if (!tree) return [];
      const nothing = new Selection(root, [], nodeHome, limits);
      const learned = Promise.resolve(await factsOf(tree));
      const now = await capture(store, tree, nothing, nodeHome, limits, { learned });
      return changesBetween(store, manifest.base, now.commit);
    };
    const options = { store, root, barred: bytesOf(relative(root, nodeHome)), markers };
    // If the tree can no longer be read whole, its renames stay conflicts.
    return mergeAcrossRenames(options, changes, () => usersChanges().catch(() => []));
  }

  async #carryOut(
    store: Store,
    { task, root, manifest }: Sent,
    operation: Intent['operation'],
    merge: Merge,
    changes: Change[],
  ): Promise<void> {
    await keepMerged(store, task, merge.steps, changes);
    const place = { root, keep: bytesOf(manifest.subdir), idLength: store.idLength };
    await this.journal.carryOut(manifest.project, { version: 1, operation, task, ...place, ...merge });
  }
}
