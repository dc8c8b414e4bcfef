import { setTimeout as pause } from 'node:timers/promises';
import { failureOf, MeshError } from '../base/errors.ts';
import { isUnapplied } from '../tasks/changes.ts';
import { addressOf, matching } from '../tasks/placement.ts';
import type { TaskService } from '../tasks/service.ts';
import type { Subtasks } from '../tasks/subtasks.ts';
import type { Task } from '../tasks/task.ts';
import { type Group, isEverywhere, type Plan, type Step } from './pipeline-file.ts';
import { promptFrom } from './template.ts';

// A step that its node's stop cut short has not finished, so it runs again. One that keeps stopping the node must not.
const MOST_ATTEMPTS = 3;
const RETRY_REFUSED_MS = 30_000;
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

  constructor(
    private readonly task: Task,
    private readonly plan: Plan,
    private readonly subtasks: Subtasks,
    private readonly service: TaskService,
  ) {}

  async run(signal: AbortSignal): Promise<void> {
    for (const stage of this.plan.stages) {
      if (stage.kind !== 'step')
        await (stage.kind === 'race' ? this.#race(stage, signal) : this.#parallel(stage, signal));
      else if (isEverywhere(stage)) await this.#parallel(this.#onEveryNode(stage), signal);
      else await this.#merge(await this.#branch([stage], signal));
    }
  }

  #onEveryNode(step: Step): Group {
    const up = matching(step.agent.slice(0, -2), this.service.offers()).filter((offer) => offer.healthy);
    const begun = this.subtasks.list().filter(({ facts }) => facts.step?.startsWith(`${step.id} on `));
    const addresses = [...new Set([...begun.map((task) => task.address), ...up.map(addressOf)])].sort();
    if (addresses.length === 0) throw new MeshError('peer_down', `No node that has ${step.agent.slice(0, -2)} is up.`);
    return {
      kind: 'parallel',
      id: step.id,
      branches: addresses.map((agent) => [{ ...step, agent, id: `${step.id} on ${agent}` }]),
    };
  }

  /** Every branch runs to its end, so that one failure does not hide the others' results. */
  async #parallel({ id, branches }: Group, signal: AbortSignal): Promise<void> {
    const outcomes = await Promise.allSettled(branches.map((branch) => this.#branch(branch, signal)));
    signal.throwIfAborted();
    const ends = outcomes.flatMap((outcome) => (outcome.status === 'fulfilled' ? [outcome.value] : []));
    for (const end of ends) await this.#merge(end);
    for (const outcome of outcomes) if (outcome.status === 'rejected') throw outcome.reason;
    this.#outputs.set(id, ends.map(({ step }) => `## ${step.id}\n${this.#outputs.get(step.id)}`).join('\n\n'));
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
      signal.throwIfAborted();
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
    for (const child of this.subtasks.list()) if (!child.finished) child.note({ cancelRequested: true });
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
        const edits = isUnapplied(child) ? ` \`a2a-mesh diff ${child.id.slice(0, 8)}\` shows its edits.` : '';
        throw new MeshError(
          child.ending?.error?.code ?? 'agent_failed',
          `${step.id} failed on ${child.address}: ${failure}${edits}`,
        );
      }
    }
    return { step: steps.at(-1) as Step, task: after };
  }

  async #finish(step: Step, after: Task | undefined, signal: AbortSignal): Promise<Task> {
    const attemptsAt = (id: string | undefined): Task[] =>
      this.subtasks.list().filter(({ facts }) => facts.step === id);
    const wasCutShort = (task: Task): boolean => task.ending?.error?.code === 'node_stopped';
    for (;;) {
      signal.throwIfAborted();
      const attempts = attemptsAt(step.id);
      const last = attempts.at(-1);
      if (last && !last.finished) await last.until(() => last.finished, { signal });
      else if (last && (!wasCutShort(last) || attempts.length >= MOST_ATTEMPTS)) return last;
      else {
        // A node that is stopping refuses the step again at once.
        if (last?.state === 'rejected') await pause(RETRY_REFUSED_MS, undefined, { signal });
        const { agent: address, permissions, model, timeout_ms } = step;
        const isShell = matching(address, this.service.offers()).some((offer) => offer.shell);
        await this.subtasks.delegate({
          ...{ address, after, step: step.id, options: { permissions, model, timeout_ms } },
          prompt: promptFrom(step.prompt, this.plan.variables, this.#outputs, isShell),
          continues: step.continues === undefined ? undefined : attemptsAt(step.continues).at(-1),
        });
      }
    }
  }

  /** The pipeline's reply is each step's, once. */
  #report(step: Step, child: Task, output: string): void {
    if (child.facts.seen) return;
    child.note({ seen: true });
    const text = `## ${step.id} (${child.address}, ${child.state})\n${output}\n\n`;
    for (const [piece] of text.matchAll(new RegExp(`.{1,${LONGEST_EVENT}}`, 'gsu')))
      this.task.append({ type: 'text', text: piece });
  }

  async #merge({ step, task }: BranchEnd): Promise<void> {
    if (!task) return;
    await this.subtasks.merge(task).catch((error) => {
      if (failureOf(error).code !== 'conflict') throw error;
      const next = `\`a2a-mesh diff ${task.id.slice(0, 8)}\` shows its edits, and this task's result holds the rest.`;
      throw new MeshError('conflict', `${step.id} changed the same lines as a step beside it. ${next}`);
    });
  }
}
