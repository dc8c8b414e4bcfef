import { MeshError } from '../base/errors.ts';
import type { Limits } from '../config/schema.ts';
import type { Loan } from '../workspace/loan.ts';
import { type Changes, isUnapplied } from './changes.ts';
import type { TaskRequest } from './draft.ts';
import type { Ending, TaskEvent } from './event.ts';
import type { Journal } from './journal.ts';
import { lineageUnder, usedBy } from './lineage.ts';
import { mirrorApprovals } from './mirror.ts';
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

/** Says where a subtask's edits are, when its parent's result does not hold them. */
export function unmergedNotice(child: Task, parent: Task): TaskEvent {
  const id = child.id.slice(0, 8);
  const next =
    parent.askedHere && parent.facts.parent === undefined
      ? `\`a2a-mesh diff ${id}\` shows them, and \`a2a-mesh apply ${id}\` takes them`
      : `On ${parent.facts.executorName}, \`a2a-mesh diff ${id}\` prints them as a patch`;
  return {
    type: 'notice',
    text: `The edits of ${child.facts.step ?? 'a subtask'} (${child.address}) were not merged. ${next}.`,
  };
}

/** What one running task has delegated. Its node is those tasks' origin. */
export class Subtasks {
  readonly #closed = new AbortController();
  readonly #mirrors: Promise<void>[] = [];
  /** Held, so that one more subtask does not reread all the others from disk. */
  readonly #started: Task[] = [];
  #turn: Promise<unknown> = Promise.resolve();

  constructor(
    private readonly parent: Delegator,
    private readonly parts: SubtaskParts,
  ) {
    // Those from before a restart.
    for (const child of this.list()) this.#track(child);
  }

  /** The oldest first. */
  list(): Task[] {
    return this.parent.task.facts.delegated ? this.parts.journal.childrenOf(this.parent.task) : [];
  }

  /** By a start of its id, or else the latest. No other task can be seen from here. */
  get(id: string | undefined): Task {
    const known = this.#started.findLast((child) => child.id.startsWith(id ?? ''));
    const task = known && this.parts.journal.find(known.id);
    if (task) return task;
    throw new MeshError('not_found', id ? `This task did not delegate ${id}.` : 'This task has delegated nothing.');
  }

  delegate({ after, ...assignment }: Assignment): Promise<Task> {
    const { task: parent, workbench } = this.parent;
    const { service, changes, limits } = this.parts;
    return this.#inTurn(async () => {
      const lineage = lineageUnder(parent, this.#started, this.parent.rights(), limits);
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
      this.#track(child);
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

  async cancelAll(): Promise<void> {
    const running = this.list().filter((child) => !child.finished);
    for (const child of running) child.note({ cancelRequested: true });
    await Promise.all(running.map((child) => child.until(() => child.finished, { ms: CANCEL_WAIT_MS })));
  }

  /** Cancels what is still running, unless it may `outlive` the parent, and says what all of it used. */
  async close(outlive: boolean): Promise<Ending['subtasks']> {
    this.#closed.abort();
    await this.#turn;
    await Promise.all(this.#mirrors);
    if (!outlive) await this.cancelAll();
    const { task: parent } = this.parent;
    const children = this.list();
    if (children.length === 0) return undefined;
    // A pipeline knows which edits it meant to leave, and the next beat is offered those that no beat has heard of.
    const isLeft = (child: Task): boolean =>
      isUnapplied(child) && (!outlive || Boolean(child.facts.seen ?? child.facts.charged));
    if (!parent.facts.pipeline)
      for (const child of children.filter(isLeft)) parent.append(unmergedNotice(child, parent));
    return usedBy(children);
  }

  #track(child: Task): void {
    this.#started.push(child);
    this.#mirrors.push(mirrorApprovals(child, this.parent, this.#closed.signal));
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
}
