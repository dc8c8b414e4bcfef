import { addAbortSignal } from 'node:stream';
import { setTimeout as pause } from 'node:timers/promises';
import { failureOf, MeshError } from '../base/errors.ts';
import type { Log } from '../base/log.ts';
import type { AgentConfig } from '../config/agents.ts';
import type { Changes } from '../tasks/changes.ts';
import type { Ending } from '../tasks/event.ts';
import { receivedOf } from '../tasks/received.ts';
import type { Delegator, Subtasks } from '../tasks/subtasks.ts';
import type { Task } from '../tasks/task.ts';
import type { ExecutorTrees } from '../workspace/executor.ts';
import type { Desk } from './desk.ts';
import { type Assignee, assigneeOf } from './inheritance.ts';
import type { Warm } from './processes/warm.ts';
import type { Keeper } from './sites/keeper.ts';
import type { Site } from './sites/site.ts';
import type { Sites } from './sites/sites.ts';
import { type TurnParts, takeTurn } from './take-turn.ts';
import type { Turn } from './turn.ts';

export interface ExecutionParts extends TurnParts {
  sites: Sites;
  keeper: Keeper;
  trees: ExecutorTrees;
  changes: Changes;
  log: Log;
  subtasksOf(parent: Delegator): Subtasks;
}

const CANCELLED = new MeshError('task_ended', 'The task was cancelled.');
const RETRY_TRANSFER_MS = 200;
const REPEATABLE = { repeatable: true };

const errorIn = (work: Promise<void>): Promise<unknown> => work.catch((error: unknown) => error);

/** One task's time on this node, from fetching its tree to its last event. */
export class Execution {
  readonly control = new AbortController();
  readonly report: Turn['report'] = {};
  desk: Desk | undefined;
  #subtasks: Subtasks | undefined;

  constructor(
    readonly task: Task,
    private readonly parts: ExecutionParts,
  ) {
    const checkCancel = (): void => {
      if (task.facts.cancelRequested) this.stop(CANCELLED, 'the task was cancelled');
    };
    checkCancel();
    task.watch(checkCancel);
  }

  stop(error: MeshError, denial: string): void {
    this.control.abort(error);
    this.desk?.close(denial);
  }

  async fetchTree(): Promise<void> {
    const { task, control } = this;
    const { trees, changes, origins } = this.parts;
    while (task.spec.tree) {
      if (!task.askedHere) await origins.whenUp(task.record.origin, control.signal);
      try {
        return await trees.receive(receivedOf(task), async (request) =>
          addAbortSignal(
            control.signal,
            task.askedHere ? changes.serve(task, request) : await origins.fetchSnapshot(task, request),
          ),
        );
      } catch (error) {
        if (failureOf(error).code !== 'peer_down') throw error;
        await pause(RETRY_TRANSFER_MS, undefined, { signal: control.signal });
      }
    }
  }

  async run(agent: Assignee): Promise<void> {
    const { task, parts, control } = this;
    const last = parts.sites.whereabouts(task);
    const [site, whereabouts] = await parts.sites.take(task, agent, last, control.signal);
    const warm = parts.pool.hold(site, agent);
    try {
      const open = (): Promise<string> => site.open(control.signal);
      const cwd = await (site.exclusive ? warm.paused(open, REPEATABLE) : open());
      // Crash recovery needs the slot, so that is committed with the start.
      if (site.exclusive) task.note(whereabouts);
      task.jot({ session: task.facts.afresh ? undefined : last.session, ...whereabouts });
      await this.#finish(site, warm, await errorIn(takeTurn(this, { agent, site, warm, cwd }, parts)));
    } finally {
      warm.release();
      site.release();
      // A session tidies when it closes.
      if (task.facts.session === undefined) site.tidy?.();
    }
  }

  /** For work that the node does itself, by subtasks alone. After a restart it goes on in the slot as it was left. */
  async conduct(work: (subtasks: Subtasks, signal: AbortSignal) => Promise<void>): Promise<void> {
    const { task, parts, control } = this;
    let site: Site | undefined;
    try {
      if (!task.progress.started) await this.fetchTree();
      const [taken, whereabouts] = await parts.sites.take(task, undefined, task.facts, control.signal);
      site = taken;
      if (!task.progress.started) {
        const directory = await site.open(control.signal);
        task.note(whereabouts);
        task.append({ type: 'started', prompt: parts.secrets.mask(task.prompt()), directory });
      }
      await this.#finish(site, undefined, await errorIn(work(this.subtasks(site), control.signal)));
    } catch (error) {
      await this.end(error);
    } finally {
      site?.release();
      site?.tidy?.();
    }
  }

  /** For a task that was running when the node died: saves its edits and says what happened. */
  async salvage(agent: AgentConfig | undefined): Promise<void> {
    const { task, parts } = this;
    const assignee = agent && assigneeOf(agent, task.spec);
    const [site, whereabouts] = await parts.sites.take(
      task,
      assignee,
      parts.sites.whereabouts(task),
      this.control.signal,
    );
    // A scratch directory is only jotted, so the crash may have lost it.
    task.note(whereabouts);
    const message = `The node ${task.facts.executorName} stopped while this task was running. It was not run again.`;
    await this.#finish(site, undefined, new MeshError('node_stopped', message)).finally(site.release);
  }

  /** Made on first use, since most tasks delegate nothing. */
  subtasks(site: Site, warm?: Warm, agent?: Pick<Delegator, 'rights' | 'emit'>): Subtasks {
    const { task, parts } = this;
    const paused = <T>(work: () => Promise<T>): Promise<T> => (warm ? warm.paused(work) : work());
    this.#subtasks ??= parts.subtasksOf({
      task,
      workbench: site.lend && { root: site.root, paused, lend: site.lend },
      ...(agent ?? { rights: () => undefined, emit: (event) => task.append(event) }),
    });
    return this.#subtasks;
  }

  /** Appends the last event. With no `failure`, the task succeeded. */
  async end(
    failure: unknown,
    { notice, ...saved }: Pick<Ending, 'result' | 'outputs' | 'kept'> & { notice?: string } = {},
  ): Promise<void> {
    const { task, parts, control } = this;
    // Whatever an abort interrupted throws an error of its own, which says less than the reason for the abort.
    const cause = failure instanceof MeshError || !failure ? failure : (control.signal.reason ?? failure);
    const error = cause && failureOf(cause).code !== CANCELLED.code ? failureOf(cause) : undefined;
    if (error) {
      error.message = parts.secrets.mask([error.message, notice].filter(Boolean).join(' '));
      parts.log.warn({ task: task.id, ...error, err: error.code === 'internal' ? cause : undefined }, 'a task failed');
    } else if (notice) task.append({ type: 'notice', text: notice });
    const state = error ? 'failed' : cause ? 'canceled' : 'completed';
    if (task.spec.tree) await parts.trees.release(receivedOf(task));
    task.append({ type: 'ended', state, error, ...this.report, ...saved });
    await task.durable();
  }

  async #finish(site: Site, warm: Warm | undefined, failure: unknown): Promise<void> {
    const { task, parts } = this;
    const close = (): ReturnType<Site['close']> => site.close(!failure, this.control.signal);
    try {
      // What a beat delegates outlives it, and wakes the next beat when it ends.
      const outlive = task.spec.door === 'heartbeat' && !task.facts.cancelRequested;
      if (this.#subtasks || task.facts.delegated) this.report.subtasks = await this.subtasks(site, warm).close(outlive);
      const { result, outputs, notice } = await (warm && site.exclusive ? warm.paused(close, REPEATABLE) : close());
      if (result && task.askedHere) {
        await parts.changes.receive(task, result, async (request) =>
          parts.trees.serve(receivedOf(task), result, request),
        );
      }
      const kept = task.spec.keep && !task.facts.cancelRequested;
      if (kept) parts.keeper.keep(task, site.key, warm);
      await this.end(failure, { result, outputs, kept, notice });
    } catch (error) {
      // The slot is moved away from under the process.
      await warm?.retire();
      await this.end((await site.rescue?.(error).catch(() => undefined)) ?? error);
    }
  }
}
