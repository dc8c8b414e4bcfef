import { setTimeout as pause } from 'node:timers/promises';
import { failureOf } from '../base/errors.ts';
import { Absence } from './absence.ts';
import type { Changes } from './changes.ts';
import { newTaskId } from './ids.ts';
import { place } from './placement.ts';
import { type ReleaseParts, Releases } from './releases.ts';
import type { Offer, Runner } from './runner.ts';
import type { Task } from './task.ts';
import { hasArrived, TurnOrder } from './turn-order.ts';

const LOOK_AGAIN_MS = 200;
const RETRY_AGAIN_MS = 30_000;

export interface DispatchParts extends ReleaseParts {
  changes: Changes;
  local: Runner;
  remote: Runner;
}

/** Sees each task through to its end, and moves it to another node whenever that is safe or was asked for. */
export class Dispatch {
  readonly releases: Releases;
  readonly #turns = new TurnOrder();

  constructor(private readonly parts: DispatchParts) {
    this.releases = new Releases(parts, (task) => this.runnerOf(task));
  }

  offers(): Offer[] {
    return [...this.parts.local.offers(), ...this.parts.remote.offers()];
  }

  runnerOf(task: Task): Runner {
    return task.runsHere ? this.parts.local : this.parts.remote;
  }

  /** Takes up the tasks that were open when the node stopped. Started ones go first, to claim their slots. */
  resume(): void {
    this.releases.resume();
    const open = this.parts.journal.open();
    open.sort((a, b) => Number(!a.progress.started) - Number(!b.progress.started));
    for (const task of open) this.#begin(task, this.#turns.add(task));
  }

  /** Takes up a new task. */
  carry(task: Task): void {
    const earlier = this.#turns.add(task);
    if (!task.runsHere && !earlier.every(hasArrived)) task.note({ unsent: true });
    this.#begin(task, earlier);
  }

  #begin(task: Task, earlier: Task[]): void {
    if (task.facts.retry) void this.#retryIfLost(task);
    void this.#carry(task, earlier)
      .catch((error) => {
        const ending = { state: 'failed', error: failureOf(error) } as const;
        if (ending.error.code === 'internal') this.parts.log.error({ err: error, task: task.id }, 'a task broke');
        if (task.closed) return;
        if (task.runsHere) task.append({ type: 'ended', ...ending });
        else task.note({ verdict: ending });
      })
      .finally(() => this.#turns.remove(task));
  }

  async #carry(task: Task, earlier: Task[]): Promise<void> {
    const refusers = new Set<string>();
    if (task.facts.unsent) await this.#awaitTurn(task, earlier);
    if (task.facts.follows) await this.#takeOverTree(task, task.facts.follows);
    for (;;) {
      if (task.facts.unsent && !(await this.#awaitExecutor(task, earlier, refusers))) {
        return task.note({ verdict: { state: 'canceled' } });
      }
      const refusal = await this.runnerOf(task).run(task);
      // A cancel that came too late to stop the task still stops what it left running.
      if (task.kept && task.facts.cancelRequested) void this.releases.request(task);
      if (!refusal) return;
      refusers.add(task.record.executor);
      if (task.facts.cancelRequested || !this.#move(task, refusers)) return task.append(refusal);
    }
  }

  /** A turn leaves after those before it have arrived, and goes where they went. */
  async #awaitTurn(task: Task, earlier: Task[]): Promise<void> {
    for (const turn of earlier.toReversed()) await this.#awaitOther(task, turn, hasArrived);
    const previous = earlier.map((turn) => this.#heirOf(turn)).findLast((turn) => turn.progress.seq > 0);
    if (!previous || task.facts.address || previous.record.executor === task.record.executor) return;
    this.#assign(task, previous.record.executor, previous.facts.executorName);
  }

  /** Waits until `other`, or the task that replaces it, satisfies `condition`, or `task` is cancelled. */
  async #awaitOther(task: Task, other: Task, condition: (heir: Task) => boolean): Promise<void> {
    for (let heir = this.#heirOf(other); !condition(heir) && !task.facts.cancelRequested; heir = this.#heirOf(other)) {
      task.waitFor(heir.waiting ?? `task ${heir.id.slice(0, 8)} to end`);
      await heir.until(() => condition(heir), { ms: LOOK_AGAIN_MS });
    }
  }

  #heirOf(task: Task): Task {
    const successor = task.facts.supersededBy && this.parts.journal.find(task.facts.supersededBy);
    return successor ? this.#heirOf(successor) : task;
  }

  async #takeOverTree(task: Task, follows: NonNullable<Task['facts']['follows']>): Promise<void> {
    const previous = this.parts.journal.find(follows.task);
    if (previous) await this.#awaitOther(task, previous, (heir) => heir.finished);
    task.waitFor(undefined);
    if (task.facts.cancelRequested) return;
    const tree = await this.parts.changes.locate(follows.cwd, task.record.root ?? undefined);
    const taken = tree && (await this.parts.changes.snapshot(task.spec, tree, follows.include));
    task.spec.tree = taken?.manifest;
    task.note({ ...taken?.facts, follows: undefined });
  }

  /** False if the task was cancelled first. */
  async #awaitExecutor(task: Task, earlier: Task[], refusers: Set<string>): Promise<boolean> {
    for (;;) {
      await this.#awaitTurn(task, earlier);
      if (task.facts.cancelRequested) return false;
      if (this.isUp(task) || this.#move(task, refusers)) {
        task.waiting = undefined;
        task.note({ unsent: undefined });
        return true;
      }
      // A node that no longer offers anything has left, or lost the agent. Its runner finds out which.
      if (!this.offers().some(({ key }) => key === task.record.executor)) {
        const other = this.#bestFor(task, refusers);
        if (!other) break;
        this.#assign(task, other.key, other.node);
      }
      task.waitFor(`${task.facts.executorName} to come back`);
      await task.until(() => task.facts.cancelRequested, { ms: LOOK_AGAIN_MS });
    }
    task.note({ unsent: undefined });
    return true;
  }

  async #retryIfLost(task: Task): Promise<void> {
    const absence = new Absence();
    while (!task.finished && !task.facts.cancelRequested) {
      const lastLook = performance.now();
      await pause(LOOK_AGAIN_MS);
      const isAway = !task.facts.unsent && !this.isUp(task);
      const spare = isAway ? this.#elsewhere(task, new Set()) : undefined;
      if (!absence.isLost(performance.now() - lastLook, isAway, spare !== undefined) || !spare) continue;
      await this.#supersede(task, spare).catch((err) => {
        this.parts.log.error({ err }, 'a task could not be retried');
        return pause(RETRY_AGAIN_MS);
      });
    }
  }

  async #supersede(task: Task, offer: Offer): Promise<void> {
    const id = newTaskId();
    await this.parts.changes.share(task, id);
    if (task.finished || task.facts.cancelRequested) return;
    const facts = { ...task.facts, executorName: offer.node, changes: undefined };
    const spec = { ...task.spec, id };
    const record = { ...task.record, spec, facts, executor: offer.key };
    const successor = this.parts.journal.create(record, task.prompt(), { files: task.attachments() });
    task.note({ supersededBy: id, cancelRequested: true });
    this.carry(successor);
  }

  /** Whether its executor can be reached now. */
  isUp(task: Task): boolean {
    return (
      task.runsHere || this.parts.remote.offers().some((offer) => offer.key === task.record.executor && offer.healthy)
    );
  }

  #bestFor(task: Task, refusers: Set<string>): Offer | undefined {
    const { address } = task.facts;
    const willing = this.offers().filter(({ key }) => !refusers.has(key));
    return address ? place(address, willing, { project: task.spec.tree?.name }) : undefined;
  }

  #elsewhere(task: Task, refusers: Set<string>): Offer | undefined {
    const offer = this.#bestFor(task, refusers);
    return offer?.healthy ? offer : undefined;
  }

  #move(task: Task, refusers: Set<string>): boolean {
    const offer = this.#elsewhere(task, refusers);
    if (offer) this.#assign(task, offer.key, offer.node);
    return offer !== undefined;
  }

  #assign(task: Task, executor: string, executorName: string): void {
    task.record.executor = executor;
    task.note({ executorName });
  }
}
