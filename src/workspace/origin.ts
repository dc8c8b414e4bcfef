// The origin's half of a workspace: snapshots of the user's trees, and the results that come home to them.

import { join } from 'node:path';
import { Readable } from 'node:stream';
import { MeshError, messageOf } from '../base/errors.ts';
import { parse } from '../base/parse.ts';
import type { Limits } from '../config/schema.ts';
import { Applier, type ApplyOptions } from './apply.ts';
import { writeBranch } from './branch.ts';
import { wasKilled } from './git.ts';
import { commitsToResume, hold, includedBy, requireHeld, requireReceived, type Sent } from './holdings.ts';
import { receiveResult } from './homecoming.ts';
import { archiveOf, Selection } from './included.ts';
import { Journal } from './journal.ts';
import { copyLoan, type Loan } from './loan.ts';
import {
  type Fetch,
  type FileChange,
  type Manifest,
  manifestSchema,
  originRequestSchema,
  type Result,
} from './manifest.ts';
import { packOf } from './pack.ts';
import { Queues, together } from './queues.ts';
import { checkTotals } from './quota.ts';
import { holdingsOf, keyOf } from './records.ts';
import { inheritedCaution } from './review.ts';
import { capture, importHistory } from './snapshot.ts';
import { storeStaged } from './staged.ts';
import { type Store, Stores } from './store.ts';
import { locateTree, realPathOf, type Tree } from './tree.ts';
import { factsOf, nestedRulesOf } from './user-repository.ts';

export type { ApplyOptions, Sent, Tree };

/** A local task fails for good if its result is not stored, so one git that was killed must not decide that. */
const TRIES_IF_KILLED = 3;

export class OriginTrees {
  readonly #stores: Stores;
  readonly #journal: Journal;
  readonly #applier: Applier;
  readonly #trees = new Queues();

  constructor(private readonly options: { directory: string; nodeHome: string; limits: Limits }) {
    this.#stores = new Stores(options.directory);
    this.#journal = new Journal(join(options.directory, 'journal'), this.#stores);
    this.#applier = new Applier(this.#journal, options);
  }

  /** Undefined outside a git tree when no directory is named. */
  locate(cwd: string, explicit?: string): Promise<Tree | undefined> {
    return locateTree(cwd, explicit, this.options.nodeHome);
  }

  /**
   * If the result that this task follows is still waiting, the agent gets it merged in, and the new result holds both.
   */
  snapshot(
    task: string,
    tree: Tree,
    { include, follows }: { include: string[]; follows?: Sent & { result: Result; isApplied: boolean } },
  ): Promise<{ manifest: Manifest; heldBack: string[] }> {
    const { limits } = this.options;
    const { root, name, subdir } = tree;
    const project = keyOf(root);
    const store = this.#stores.of(project, tree.idLength);
    return this.#exclusively(project, store, async () => {
      const nodeHome = await realPathOf(this.options.nodeHome);
      const selection = new Selection(root, include, nodeHome, limits);
      const learned = factsOf(tree);
      const imported = learned.then(({ facts }) => importHistory(store, tree, facts).then(() => facts));
      const [facts, staged, { commit: base, files, bytes, heldBack, repositories }] = await together(
        imported,
        imported.then((known) => storeStaged(store, tree, known)),
        capture(store, tree, selection, nodeHome, limits, { learned, imported }),
      );
      const totals = { files: files + selection.totals.files, bytes: bytes + selection.totals.bytes };
      checkTotals(totals, limits);
      const isWaiting = follows && !follows.isApplied;
      if (isWaiting && this.#storeOf(follows) !== store)
        throw new MeshError('bad_request', `That task's result belongs to ${follows.root}. Continue it from there.`);
      const snapshot = isWaiting ? await this.#applier.preview(store, base, follows, follows.result) : base;
      const resumed = follows && (await commitsToResume(store, follows, { ...facts, staged }));
      const included = selection.paths.length;
      const caution = isWaiting ? (follows.result.caution ?? inheritedCaution(follows.manifest)) : undefined;
      const carried = isWaiting ? follows.result.carried : undefined;
      const commits = { snapshot, base, staged, resumed };
      const nested = await nestedRulesOf(root, repositories, facts.excludes);
      const manifest = parse(
        manifestSchema,
        { version: 1, project, name, subdir, caution, carried, included, nested, ...commits, ...totals, ...facts },
        'bad_workspace',
      );
      await hold(store, task, manifest, selection.paths);
      return { manifest, heldBack };
    }).catch(async (error: unknown) => {
      // No task will ever be forgotten to free what was stored so far. The first error is the one to report.
      await store.forget(keyOf(task)).catch(() => {});
      throw error;
    });
  }

  /** A snapshot of a slot's files. `owner` is the key of the node that their tree is on, if that is another. */
  borrow(task: string, loan: Loan, owner: string | undefined): Promise<Manifest> {
    const project = owner ? keyOf(owner, loan.manifest.project) : loan.manifest.project;
    const manifest = { ...loan.manifest, project, included: loan.included.length };
    const store = this.#storeOf({ manifest });
    return store.use(async () => {
      await copyLoan(store, loan);
      await hold(store, task, manifest, loan.included);
      return manifest;
    });
  }

  /** A snapshot of what an earlier task left. The new task's result carries both tasks' changes. */
  async extend(earlier: Sent, result: Result | undefined, task: string): Promise<Manifest> {
    const { carried } = result ?? earlier.manifest;
    const manifest = { ...earlier.manifest, snapshot: result?.commit ?? earlier.manifest.base, carried };
    await this.share({ ...earlier, manifest }, task);
    return manifest;
  }

  share(from: Sent, task: string): Promise<void> {
    const store = this.#storeOf(from);
    return store.use(async () => {
      await requireHeld(store, from.task);
      await hold(store, task, from.manifest, await includedBy(store, from));
    });
  }

  serve(sent: Sent, request: unknown): Readable {
    const store = this.#storeOf(sent);
    const holdings = holdingsOf(sent.manifest);
    async function* answer(): AsyncGenerator<Buffer> {
      const asked = parse(originRequestSchema, request);
      await requireHeld(store, sent.task);
      if (asked.want === 'included') return yield* archiveOf(sent.root, await includedBy(store, sent));
      const held: string[] = [];
      for (const { key, result } of asked.have) {
        const { input = [], output = [] } = (await store.records.get(key)) ?? {};
        held.push(...input, ...output.slice(0, 1).filter((id) => id === result));
      }
      yield* packOf(store.git, [...holdings.input, ...holdings.extra], held, sent.manifest.partial);
    }
    return Readable.from(store.serve(answer), { objectMode: false });
  }

  /** An error from `fetch` or its stream comes out unchanged, and the call can be repeated. */
  async receive(sent: Sent, result: Result, fetch: Fetch): Promise<FileChange[]> {
    const store = this.#storeOf(sent);
    for (let tries = 1; ; tries++) {
      try {
        return await store.use(() => receiveResult(store, sent, result, fetch, this.options.limits));
      } catch (error) {
        if (tries === TRIES_IF_KILLED || !wasKilled(messageOf(error))) throw error;
      }
    }
  }

  /** With `binary`, `git apply` can make the whole result from it. Without, a binary file is only named. */
  diff(sent: Sent, result: Result, { binary = false } = {}): Readable {
    const store = this.#storeOf(sent);
    const command = ['diff-tree', '-r', '-p', '-M', ...(binary ? ['--binary'] : []), sent.manifest.base, result.commit];
    return Readable.from(
      store.serve(() => store.git.with({}, 'core.quotePath=false').stream(command)),
      { objectMode: false },
    );
  }

  /** Returns the paths that conflict, if markers are wanted. */
  apply(sent: Sent, result: Result, options: ApplyOptions): Promise<string[]> {
    const store = this.#storeOf(sent);
    return this.#exclusively(sent.manifest.project, store, () => this.#applier.apply(store, sent, result, options));
  }

  undo(sent: Sent): Promise<void> {
    const store = this.#storeOf(sent);
    return this.#exclusively(sent.manifest.project, store, () => this.#applier.undo(store, sent));
  }

  branch(sent: Sent, result: Result, name: string): Promise<void> {
    const store = this.#storeOf(sent);
    return this.#exclusively(sent.manifest.project, store, async () => {
      await requireReceived(store, sent, result);
      await writeBranch(store, sent, result, name);
    });
  }

  /** Returns the interrupted operations that are now complete. The others were rolled back, or wait for their tree. */
  async recover(): Promise<{ task: string; operation: 'apply' | 'undo' }[]> {
    const completed: { task: string; operation: 'apply' | 'undo' }[] = [];
    for (const project of await this.#journal.unfinishedProjects()) {
      // One bad tree must not keep the node from starting; its next operation tries again and reports the error.
      const intent = await this.#trees.run(project, () => this.#journal.settle(project)).catch(() => undefined);
      if (intent) completed.push({ task: intent.task, operation: intent.operation });
    }
    return completed;
  }

  /** For when the node starts. A crash may have come between a snapshot and the commit of its task. */
  async forgetOrphans(isKnown: (task: string) => boolean): Promise<void> {
    for (const store of await this.#stores.all()) {
      // A damaged record is reported to whoever needs it.
      for (const { key, task, output } of await store.records.recent().catch(() => [])) {
        if (task !== undefined && output.length === 0 && !isKnown(task)) await store.forget(key).catch(() => {});
      }
    }
  }

  forget(sent: Sent): Promise<void> {
    return this.#trees.run(sent.manifest.project, async () => {
      await this.#journal.settle(sent.manifest.project);
      await this.#storeOf(sent).forget(keyOf(sent.task));
    });
  }

  #storeOf({ manifest }: Pick<Sent, 'manifest'>): Store {
    return this.#stores.of(manifest.project, manifest.snapshot.length);
  }

  #exclusively<T>(project: string, store: Store, work: () => Promise<T>): Promise<T> {
    return this.#trees.run(project, () =>
      store.use(async () => {
        await this.#journal.settle(project);
        return work();
      }),
    );
  }
}
