import { setTimeout as pause } from 'node:timers/promises';
import { failureOf, MeshError } from '../base/errors.ts';
import { isUnapplied } from '../tasks/changes.ts';
import { addressOf, matching } from '../tasks/placement.ts';
import type { TaskService } from '../tasks/service.ts';
import { type Subtasks, unmergedNotice } from '../tasks/subtasks.ts';
import type { Task } from '../tasks/task.ts';
import { type Group, isEverywhere, type Plan, type Step } from './pipeline-file.ts';
import { promptFrom } from './step-prompt.ts';

// A step that its node's stop cut short has not finished, so it runs again. One that keeps stopping the node must not.
const MOST_ATTEMPTS = 3;
const RETRY_REFUSED_MS = 30_000;
// For this long after its start, a node may still be finding peers that are up.
const RECONNECTED_BY_MS = 10_000;
const LONGEST_EVENT = 1 << 16;

interface BranchEnd {
  /** Its last step. */
  step: Step;
  /** The subtask whose result holds the whole branch's edits. */
  task: Task | undefined;
}

/** Walks a plan. Each step is a subtask that is looked up before it is started, so a second walk repeats nothing. */
export class PipelineRun {
  readonly #outputs = new Map<string, string>();
  readonly #plan: Plan;
  /** Each step's subtasks, the oldest first. */
  readonly #attempts = new Map<string, Task[]>();
  readonly #awaited = new Set<Task>();

  constructor(
    private readonly task: Task,
    private readonly subtasks: Subtasks,
    private readonly service: TaskService,
    private readonly longestPrompt: number,
  ) {
    this.#plan = JSON.parse(task.prompt());
    for (const child of subtasks.list()) this.#remember(child);
  }

  async run(signal: AbortSignal): Promise<void> {
    for (const planned of this.#plan.stages) {
      const stage = planned.kind === 'step' && isEverywhere(planned) ? await this.#onEveryNode(planned) : planned;
      try {
        if (stage.kind === 'step') await this.#merge(await this.#branch([stage], signal));
        else await (stage.kind === 'race' ? this.#race(stage, signal) : this.#parallel(stage, signal));
      } catch (error) {
        // A node that is stopping goes on from here at its next start.
        if (this.service.accepting) await this.#salvage(stage);
        throw signal.reason ?? error;
      }
    }
    signal.throwIfAborted();
  }

  /** The nodes are chosen once, so that a second walk neither adds one nor drops one. */
  async #onEveryNode(step: Step): Promise<Group> {
    const addresses = this.task.facts.fanOuts?.[step.id] ?? (await this.#chooseNodes(step));
    return {
      kind: 'parallel',
      id: step.id,
      branches: addresses.map((agent) => [{ ...step, agent, id: `${step.id} on ${agent}` }]),
    };
  }

  async #chooseNodes({ id, agent }: Step): Promise<string[]> {
    const name = agent.slice(0, -2);
    const thatAre = (healthy: boolean): string[] =>
      matching(name, this.service.offers())
        .filter((offer) => offer.healthy === healthy)
        .map(addressOf)
        .sort();
    while (performance.now() < RECONNECTED_BY_MS && thatAre(false).length > 0) await pause(100);
    const [up, away] = [thatAre(true), thatAre(false)];
    if (up.length === 0) throw new MeshError('peer_down', `No node that has ${name} is up.`);
    this.task.note({ fanOuts: { ...this.task.facts.fanOuts, [id]: up } });
    if (away.length > 0)
      this.task.append({ type: 'notice', text: `${id} leaves out what is away: ${away.join(', ')}.` });
    return up;
  }

  /** Every branch runs to its end, so that one failure does not hide the others' results. */
  async #parallel({ id, branches }: Group, signal: AbortSignal): Promise<void> {
    const outcomes = await Promise.allSettled(branches.map((branch) => this.#branch(branch, signal)));
    const ends = outcomes.flatMap((outcome) => (outcome.status === 'fulfilled' ? [outcome.value] : []));
    for (const end of ends) await this.#merge(end);
    for (const outcome of outcomes) if (outcome.status === 'rejected') throw outcome.reason;
    this.#outputs.set(id, ends.map(({ step }) => `## ${step.id}\n${this.#outputs.get(step.id)}`).join('\n\n'));
  }

  /** Like any task that fails or is cancelled, it keeps the edits made so far. A race that nobody won has no one set. */
  async #salvage(stage: Step | Group): Promise<void> {
    await this.subtasks.cancelAll();
    for (const branch of stage.kind === 'step' ? [[stage]] : stage.branches) {
      // Read anew, since a merge marks a copy of its own.
      const attempts = this.#attemptsAt(branch.map(({ id }) => id)).map(({ id }) => this.subtasks.get(id));
      const edited = attempts.filter(({ facts }) => facts.changes);
      const latest = edited.at(-1);
      if (!latest || !edited.every(isUnapplied)) continue;
      if (stage.kind !== 'race') await this.subtasks.merge(latest).catch(() => undefined);
      if (isUnapplied(this.subtasks.get(latest.id))) this.task.append(unmergedNotice(latest, this.task));
    }
  }

  #attemptsAt(steps: string[]): Task[] {
    return steps.flatMap((step) => this.#attempts.get(step) ?? []);
  }

  #remember(child: Task): void {
    const { step = '' } = child.facts;
    this.#attempts.set(step, [...this.#attemptsAt([step]), child]);
  }

  async #race({ id, branches }: Group, signal: AbortSignal): Promise<void> {
    const decided = this.task.facts.winners?.[id];
    const over = new AbortController();
    const racing = AbortSignal.any([signal, over.signal]);
    const runners = branches.filter((branch) => decided === undefined || branch.at(-1)?.id === decided);
    const runs = runners.map((branch) =>
      this.#branch(
        branch.map((step) => (step === branch.at(-1) ? { ...step, optional: false } : step)),
        racing,
      ),
    );
    const winner = await Promise.any(runs).catch((failures: AggregateError) => {
      throw new MeshError(
        'agent_failed',
        `Nobody won ${id}. ${failures.errors.map((error) => failureOf(error).message).join(' ')}`,
      );
    });
    if (decided === undefined) {
      this.task.note({ winners: { ...this.task.facts.winners, [id]: winner.step.id } });
      this.task.append({ type: 'notice', text: `${winner.step.id} won ${id}.` });
    }
    over.abort();
    await Promise.allSettled(runs);
    // On a second walk, later stages are running too.
    for (const child of this.#attemptsAt(branches.flat().map((step) => step.id)))
      if (!child.finished) child.note({ cancelRequested: true });
    await this.#merge(winner);
    this.#outputs.set(id, this.#outputs.get(winner.step.id) ?? '');
  }

  async #branch(steps: Step[], signal: AbortSignal): Promise<BranchEnd> {
    let after: Task | undefined;
    for (const step of steps) {
      const child = await this.#finish(step, after, signal);
      const failure = child.state === 'completed' ? undefined : (child.ending?.error?.message ?? 'It was cancelled.');
      const output = [child.reply().trimEnd(), failure].filter(Boolean).join('\n');
      this.#outputs.set(step.id, output);
      this.#report(step, child, output);
      if (!failure) after = child;
      else if (!step.optional) {
        throw new MeshError(
          child.ending?.error?.code ?? 'agent_failed',
          `${step.id} failed on ${child.address}: ${failure}`,
        );
      }
    }
    return { step: steps.at(-1) as Step, task: after };
  }

  async #finish(step: Step, after: Task | undefined, signal: AbortSignal): Promise<Task> {
    const wasCutShort = (task: Task): boolean => task.ending?.error?.code === 'node_stopped';
    for (;;) {
      const attempts = this.#attemptsAt([step.id]);
      const last = attempts.at(-1);
      // Even after a cancel, so that a second walk gets as far as the stage that has edits to keep.
      if (last?.finished && (!wasCutShort(last) || attempts.length >= MOST_ATTEMPTS)) return last;
      signal.throwIfAborted();
      if (last && !last.finished) await this.#await(last, signal);
      else {
        // A node that is stopping refuses the step again at once.
        if (last?.state === 'rejected') await pause(RETRY_REFUSED_MS, undefined, { signal });
        const { agent: address, permissions, model, timeout_ms } = step;
        const isShell = matching(address, this.service.offers()).some((offer) => offer.shell);
        const values = { variables: this.#plan.variables, outputs: this.#outputs };
        const child = await this.subtasks.delegate({
          ...{ address, after, step: step.id, options: { permissions, model, timeout_ms } },
          prompt: promptFrom(step.prompt, values, isShell, this.longestPrompt),
          continues: step.continues === undefined ? undefined : this.#attemptsAt([step.continues]).at(-1),
        });
        this.#remember(child);
      }
    }
  }

  /** Shows what the step is waiting for, such as a node that is away. */
  async #await(child: Task, signal: AbortSignal): Promise<void> {
    this.#awaited.add(child);
    let shown: string | undefined;
    while (!child.finished && !signal.aborted) {
      await child.until(() => child.finished || child.waiting !== shown, { signal });
      shown = child.waiting;
      this.task.waitFor(this.#awaited.values().find((each) => !each.finished && each.waiting)?.waiting);
    }
    this.#awaited.delete(child);
  }

  /** The pipeline's reply is each step's, once. */
  #report(step: Step, child: Task, output: string): void {
    if (child.facts.seen) return;
    child.note({ seen: true });
    const text = `## ${step.id} (${child.address}, ${child.state})\n${output}\n\n`;
    for (const [piece] of text.matchAll(new RegExp(`.{1,${LONGEST_EVENT}}`, 'gsu')))
      this.task.append({ type: 'text', text: piece });
    if (step.optional && child.state !== 'completed' && isUnapplied(child))
      this.task.append(unmergedNotice(child, this.task));
  }

  async #merge({ step, task }: BranchEnd): Promise<void> {
    if (!task) return;
    await this.subtasks.merge(task).catch((error) => {
      if (failureOf(error).code !== 'conflict') throw error;
      const next = `\`a2a-mesh apply ${task.id.slice(0, 8)} --markers\` takes its edits, and this task's result holds the rest.`;
      throw new MeshError('conflict', `${step.id} changed the same lines as a step beside it. ${next}`);
    });
  }
}
