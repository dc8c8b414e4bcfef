import { realpath } from 'node:fs/promises';
import { dirname } from 'node:path';
import { pipeline, type Readable, Transform } from 'node:stream';
import { failureOf, MeshError } from '../base/errors.ts';
import type { Loan } from '../workspace/loan.ts';
import type { Fetch, Manifest, Result } from '../workspace/manifest.ts';
import type { ApplyOptions, OriginTrees, Sent, Tree } from '../workspace/origin.ts';
import type { ChangeStatus, Facts } from './facts.ts';
import type { Journal } from './journal.ts';
import type { TaskSpec } from './spec.ts';
import type { Task } from './task.ts';

const MIB = 1 << 20;

export const isUnapplied = (task: Task): boolean => ['waiting', 'conflict'].includes(task.facts.changes?.status ?? '');

function sentOf(task: Task): Sent {
  const { root } = task.record;
  if (!root || !task.spec.tree) throw new MeshError('bad_request', `Task ${task.id} took no tree from this node.`);
  return { task: task.id, root, manifest: task.spec.tree };
}

function resultOf(task: Task): Result {
  const result = task.progress.ending?.result;
  if (result && task.facts.changes) return result;
  if (!task.askedHere) throw new MeshError('bad_request', `This task's changes are on ${task.facts.originName}.`);
  const why = task.closed ? 'changed no files' : 'has not ended yet. `a2a-mesh attach` waits for it';
  throw new MeshError('bad_request', `Task ${task.id} ${why}.`);
}

/** Shows a transfer's progress as what the task is waiting for. */
function metered(task: Task, source: Readable, what: string): Readable {
  let bytes = 0;
  const meter = new Transform({
    transform(chunk: Buffer, _, done): void {
      bytes += chunk.length;
      if (bytes >= MIB) task.waitFor(`${what} (${Math.floor(bytes / MIB)} MiB so far)`);
      done(null, chunk);
    },
  });
  return pipeline(source, meter, () => task.waiting?.startsWith(what) && task.waitFor(undefined));
}

/** The origin's side of a task's tree: what leaves, what comes home, and whether it has been applied. */
export class Changes {
  readonly #busy = new Set<string>();

  constructor(
    private readonly journal: Journal,
    private readonly trees: OriginTrees,
  ) {}

  locate(cwd: string, directory: string | undefined): Promise<Tree | undefined> {
    return this.trees.locate(cwd, directory);
  }

  /** The latest task of the nearest tree around `cwd`. Outside any git tree, the operator's latest task. */
  async latestAround(cwd: string | undefined): Promise<Task | undefined> {
    if (cwd === undefined) return this.journal.latest(null);
    const tree = await this.locate(cwd, undefined).catch(() => undefined);
    const here = await realpath(cwd);
    const below = tree && (await this.#latestBelow(here, tree));
    for (let directory = here; directory !== dirname(directory); directory = dirname(directory)) {
      const task = this.journal.latest(directory);
      if (task) return below && below.record.row > task.record.row ? below : task;
      if (directory === tree?.root) break;
    }
    if (below) return below;
    const latest = this.journal.latest(null);
    // Another tree's task is never `last` in this one, or `apply last` would change that other tree.
    return tree && latest?.record.root ? undefined : latest;
  }

  /** A task with `--workspace SUBDIR` belongs to the repository around it. One in a nested repository does not. */
  async #latestBelow(directory: string, tree: Tree): Promise<Task | undefined> {
    for (const task of this.journal.latestBelow(directory)) {
      const around = await this.locate(task.record.root ?? directory, undefined).catch(() => undefined);
      if (around?.root === tree.root) return task;
    }
    return undefined;
  }

  /** A follow-up starts from the tree as it is now, plus the conversation's result if that is still waiting. */
  async snapshot(
    spec: Pick<TaskSpec, 'id' | 'context' | 'door'>,
    tree: Tree,
    include: string[],
  ): Promise<{ manifest: Manifest; facts: Partial<Facts> }> {
    const latest = this.journal.latestWithChanges(spec, tree.root);
    const isApplied = latest?.facts.changes?.status === 'applied';
    const base = latest && isUnapplied(latest) ? latest : undefined;
    const earlier = isApplied ? latest : base;
    const follows = earlier && { ...this.#remainderOf(earlier), result: resultOf(earlier), isApplied };
    const { manifest, heldBack } = await this.trees.snapshot(spec.id, tree, { include, follows });
    return { manifest, facts: { heldBack, builtOn: base?.id } };
  }

  /** A subtask's snapshot, of its parent's files. It inherits the project, which is the root's origin and tree. */
  borrow(parent: Task, loan: Loan, id: string): Promise<Manifest> {
    // Included files may be secrets. They go where a person's pipeline says, and never where an agent does.
    const included = parent.facts.pipeline ? loan.included : [];
    return this.trees.borrow(id, { ...loan, included }, parent.askedHere ? undefined : parent.record.origin);
  }

  /** A subtask's snapshot, of what `earlier` left. Its result will hold the changes of both. */
  extend(earlier: Task, id: string): Promise<Manifest> {
    return this.trees.extend(sentOf(earlier), earlier.progress.ending?.result, id);
  }

  /** Merges a subtask's result into its parent's slot. What needs review is caught when the root's result comes home. */
  mergeInto(root: string, subtask: Task): Promise<void> {
    return this.#change(subtask, ['waiting', 'conflict'], async (sent, result) => {
      await this.trees.apply({ ...sent, root }, result, { reviewed: true });
      this.#mark(subtask, 'applied');
      subtask.note({ appliedWith: subtask.facts.parent });
    });
  }

  async share(task: Task, successor: string): Promise<void> {
    if (task.spec.tree) await this.trees.share(sentOf(task), successor);
  }

  serve(task: Task, request: unknown): Readable {
    return metered(task, this.trees.serve(sentOf(task), request), `the tree to reach ${task.facts.executorName}`);
  }

  async receive(task: Task, result: Result, fetch: Fetch): Promise<void> {
    const counted: Fetch = async (request) => metered(task, await fetch(request), 'the result to come home');
    const files = await this.trees.receive(sentOf(task), result, counted);
    task.note({ changes: { status: task.facts.supersededBy ? 'discarded' : 'waiting', files } });
  }

  diff(task: Task, options?: { binary: boolean }): Readable {
    const result = resultOf(task);
    return this.trees.diff(sentOf(task), result, options);
  }

  /** Returns the paths that were given conflict markers. */
  apply(task: Task, options: ApplyOptions): Promise<string[]> {
    const root = this.#usersTreeOf(task);
    return this.#change(task, ['waiting', 'conflict', 'undone'], async (_, result) => {
      try {
        const conflicts = await this.trees.apply({ ...this.#remainderOf(task), root }, result, options);
        this.#mark(task, 'applied');
        return conflicts;
      } catch (error) {
        if (failureOf(error).code === 'conflict') this.#mark(task, 'conflict');
        throw error;
      }
    });
  }

  undo(task: Task): Promise<void> {
    const root = this.#usersTreeOf(task);
    return this.#change(task, ['applied'], async (sent) => {
      const { appliedWith } = task.facts;
      if (appliedWith)
        throw new MeshError('bad_request', `These changes came with task ${appliedWith}. Undo that one.`);
      await this.trees.undo({ ...sent, root });
      this.#mark(task, 'undone');
    });
  }

  branch(task: Task, name: string): Promise<void> {
    const from: ChangeStatus[] = ['waiting', 'conflict', 'undone', 'applied'];
    const root = this.#usersTreeOf(task);
    return this.#change(task, from, (sent, result) => this.trees.branch({ ...sent, root }, result, name));
  }

  discard(task: Task): Promise<void> {
    return this.#change(task, ['waiting', 'conflict', 'undone'], async () => this.#mark(task, 'discarded'));
  }

  /** Settles the snapshots, applies and undos that a crash cut short. */
  async recover(): Promise<void> {
    for (const { task: id, operation } of await this.trees.recover()) {
      const task = this.journal.find(id);
      if (task) this.#mark(task, operation === 'apply' ? 'applied' : 'undone');
    }
    await this.trees.forgetOrphans((id) => this.journal.find(id) !== undefined);
  }

  async forget(task: Task): Promise<void> {
    if (task.record.root && task.spec.tree) await this.trees.forget(sentOf(task));
  }

  async #change<T>(task: Task, from: ChangeStatus[], work: (sent: Sent, result: Result) => Promise<T>): Promise<T> {
    const result = resultOf(task);
    const { changes, supersededBy } = task.facts;
    if (supersededBy) throw new MeshError('bad_request', `Task ${supersededBy} replaced this one. Apply that instead.`);
    if (!changes || !from.includes(changes.status)) {
      const now = isUnapplied(task) ? 'have not been applied' : `are already ${changes?.status}`;
      throw new MeshError('bad_request', `The changes of task ${task.id} ${now}.`);
    }
    if (this.#busy.has(task.id))
      throw new MeshError('bad_request', 'Another command is using these changes. Try again.');
    this.#busy.add(task.id);
    try {
      // Crash recovery looks the task up, so it must be on disk before the tree is touched.
      await task.durable();
      return await work(sentOf(task), result);
    } finally {
      await task.durable();
      this.#busy.delete(task.id);
    }
  }

  /** A subtask's own tree is its parent's slot, where the user's git must never run. It has the topmost task's instead. */
  #usersTreeOf(task: Task): string {
    resultOf(task);
    let top: Task | undefined = task;
    while (top?.facts.parent !== undefined) top = this.journal.find(top.facts.parent);
    if (top === task || (top?.askedHere && top.closed)) return sentOf(top).root;
    const next = `Use that task's changes, or \`a2a-mesh diff ${task.id.slice(0, 8)}\` for these as a patch`;
    throw new MeshError('bad_request', `This is a subtask of ${task.facts.parent}. ${next}.`);
  }

  /** If the result that it was built on has been applied since, only what this task added is left to apply. */
  #remainderOf(task: Task): Sent {
    const sent = sentOf(task);
    const isBaseApplied = this.#baseOf(task)?.facts.changes?.status === 'applied';
    return isBaseApplied ? { ...sent, manifest: { ...sent.manifest, base: sent.manifest.snapshot } } : sent;
  }

  #baseOf({ facts }: Task): Task | undefined {
    return facts.builtOn === undefined ? undefined : this.journal.find(facts.builtOn);
  }

  /** A result holds the waiting ones that it was built on, so they are applied and undone with it. */
  #mark(task: Task, status: ChangeStatus): void {
    const mark = (each: Task, appliedWith?: string): void =>
      each.note({ changes: { status, files: each.facts.changes?.files ?? [] }, appliedWith });
    mark(task);
    for (let base = this.#baseOf(task); base; base = this.#baseOf(base)) {
      if (status === 'applied' && base.facts.changes?.status !== 'applied') mark(base, task.id);
      if (status === 'undone' && base.facts.appliedWith === task.id) mark(base);
    }
  }
}
