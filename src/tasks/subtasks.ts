import { MeshError } from '../base/errors.ts';
import type { Limits } from '../config/schema.ts';
import type { Loan } from '../workspace/loan.ts';
import { type Spending, shareFor, spentBy } from './allowance.ts';
import { type Changes, isUnapplied } from './changes.ts';
import type { TaskRequest } from './draft.ts';
import type { Ending, TaskEvent } from './event.ts';
import type { Journal } from './journal.ts';
import type { TaskService } from './service.ts';
import type { Rights } from './spec.ts';
import type { Task } from './task.ts';

/** The files of a running task. */
export interface Workbench {
  root: string;
  /** Runs `work` while nothing else touches them. */
  paused<T>(work: () => Promise<T>): Promise<T>;
  lend<T>(work: (loan: Loan) => Promise<T>): Promise<T>;
}

export interface SubtaskParts {
  service: TaskService;
  journal: Journal;
  changes: Changes;
  limits: Limits;
}

export interface Delegator {
  task: Task;
  workbench: Workbench | undefined;
  /** What an agent may do right now. A pipeline acts for a person, and has none to pass on. */
  rights(): Rights | undefined;
  emit(event: TaskEvent): void;
}

export interface Assignment extends Pick<TaskRequest, 'prompt' | 'continues' | 'options' | 'step'> {
  address: string;
  /** Start from what this subtask left, instead of from the parent's files. */
  after?: Task | undefined;
}

// A cancelled subtask's last event says what it used. One that is slower than this is charged in full.
const CANCEL_WAIT_MS = 5000;

const spendingOf = (task: Task): Spending => ({
  allowance: task.spec.lineage?.allowance ?? 0,
  used: task.closed ? (task.ending?.subtasks?.count ?? 0) : undefined,
});

/** Its own tokens and those of all that it delegated. Agents that count none may still say how full their context is. */
export function tokensOf({ ending }: Task): number {
  return (ending?.usage?.tokens ?? ending?.usage?.context_used ?? 0) + (ending?.subtasks?.tokens ?? 0);
}

/** What one running task has delegated. Its node is those tasks' origin. */
export class Subtasks {
  readonly #closed = new AbortController();
  readonly #mirrors: Promise<void>[] = [];
  #turn: Promise<unknown> = Promise.resolve();

  constructor(
    private readonly parent: Delegator,
    private readonly parts: SubtaskParts,
  ) {
    // Those from before a restart.
    for (const child of this.list()) this.#mirrors.push(this.#mirror(child));
  }

  /** The oldest first. */
  list(): Task[] {
    return this.parent.task.facts.delegated ? this.parts.journal.childrenOf(this.parent.task) : [];
  }

  /** By a start of its id, or else the latest. No other task can be seen from here. */
  get(id: string | undefined): Task {
    const task = this.list().findLast((child) => child.id.startsWith(id ?? ''));
    if (task) return task;
    throw new MeshError('not_found', id ? `This task did not delegate ${id}.` : 'This task has delegated nothing.');
  }

  delegate({ after, ...assignment }: Assignment): Promise<Task> {
    const { task: parent, workbench } = this.parent;
    const { service, changes, limits } = this.parts;
    return this.#inTurn(async () => {
      const { depth = 0, allowance = limits.subtasks, holders = [] } = parent.spec.lineage ?? {};
      const rights = this.parent.rights();
      const lineage = {
        depth: depth + 1,
        allowance: shareFor({ depth, allowance }, this.list().map(spendingOf), limits),
        holders: rights ? [...holders, `${parent.record.executor} ${parent.spec.agent}`] : holders,
        rights,
      };
      const { tree, can_ask } = parent.spec;
      const lent = tree &&
        workbench && {
          root: workbench.root,
          name: tree.name,
          snapshot: (id: string) =>
            after
              ? changes.extend(after, id)
              : workbench.paused(() => workbench.lend((loan) => changes.borrow(parent, loan, id))),
        };
      parent.note({ delegated: true });
      const child = await service.submit({ ...assignment, door: 'task', can_ask, lineage, parent: parent.id, lent });
      this.parent.emit({ type: 'subtask', id: child.id, address: child.address, title: child.spec.title });
      this.#mirrors.push(this.#mirror(child));
      return child;
    });
  }

  /** Merges a finished subtask's edits into the parent's files. On a conflict it throws, and changes nothing. */
  merge({ id }: Task): Promise<void> {
    const { workbench } = this.parent;
    return this.#inTurn(async () => {
      const child = this.get(id);
      if (workbench && isUnapplied(child))
        await workbench.paused(() => this.parts.changes.mergeInto(workbench.root, child));
    });
  }

  /** Cancels what is still running, unless it may `outlive` the parent, and says what all of it used. */
  async close(outlive: boolean): Promise<Ending['subtasks']> {
    this.#closed.abort();
    await this.#turn;
    await Promise.all(this.#mirrors);
    const running = outlive ? [] : this.list().filter((child) => !child.finished);
    for (const child of running) child.note({ cancelRequested: true });
    await Promise.all(running.map((child) => child.until(() => child.finished, { ms: CANCEL_WAIT_MS })));
    const children = this.list();
    if (children.length === 0) return undefined;
    return {
      count: spentBy(children.map(spendingOf)),
      tokens: children.reduce((sum, child) => sum + tokensOf(child), 0),
    };
  }

  /** One at a time, since each reads the allowance or the files that the one before it changed. */
  #inTurn<T>(work: () => Promise<T>): Promise<T> {
    const done = this.#turn.then(() => {
      if (this.#closed.signal.aborted) throw new MeshError('task_ended', 'The task has ended.');
      return work();
    });
    this.#turn = done.catch(() => undefined);
    return done;
  }

  /** Copies a subtask's approvals into the parent's log, from where they reach the person who started the root. */
  async #mirror(child: Task): Promise<void> {
    const { task: parent, emit } = this.parent;
    const open = new Map(
      parent.progress.approvals.filter(({ task }) => task === child.id).map(({ id, title }) => [id, title]),
    );
    for await (const page of child.follow(child.facts.mirrored ?? 0, this.#closed.signal)) {
      for (const { seq, at, ...event } of page) {
        if (event.type === 'approval') {
          open.set(event.approval.id, event.approval.title);
          emit({
            ...event,
            approval: { ...event.approval, task: child.id, asker: event.approval.asker ?? child.address },
          });
        } else if (event.type === 'decision') {
          open.delete(event.approval ?? '');
          emit(event);
        } else continue;
        child.note({ mirrored: seq });
      }
    }
    for (const [approval, title] of open)
      emit({ type: 'decision', approval, title, allowed: false, reason: 'the subtask ended' });
  }
}
