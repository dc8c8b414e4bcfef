// The runner for this node's own agents: their queues, slots, processes and permissions.

import type { Readable } from 'node:stream';
import { setTimeout as pause } from 'node:timers/promises';
import { failureOf, MeshError } from '../base/errors.ts';
import { TurnoverMap } from '../base/turnover-map.ts';
import type { AgentConfig } from '../config/agents.ts';
import type { Guard } from '../net/guard.ts';
import { capMode } from '../policy/permissions.ts';
import type { Answer, Ended } from '../tasks/event.ts';
import type { FileRange, Offer, Runner } from '../tasks/runner.ts';
import type { Task } from '../tasks/task.ts';
import { filesMatching, type SlotFile } from '../workspace/slot-files.ts';
import { noSuchApproval } from './desk.ts';
import { Execution, type ExecutionParts } from './execution.ts';
import { assigneeOf, inheritedMode } from './inheritance.ts';
import { Queue } from './queue.ts';
import { readSlotFile } from './sites/slot-reader.ts';
import { LONGEST_TIMER_MS } from './turn.ts';

export interface LocalParts extends ExecutionParts {
  agents: AgentConfig[];
  guard: Guard;
  self: Pick<Offer, 'key' | 'node' | 'labels' | 'projects'>;
}

export interface Tally {
  agent: string;
  running: number;
  queued: number;
  /** How many have ended in each state since the node started. */
  ended: Map<string, number>;
}

interface Line extends Pick<Tally, 'ended'> {
  agent: AgentConfig;
  /** False once a reload has taken the agent out. The line stays, for the tasks that are still in it. */
  listed: boolean;
  queue: Queue;
  open: number;
  /** How many of those each origin sent. */
  openFrom: Map<string, number>;
  /** When its tasks of the last minute came. */
  arrivals: number[];
}

function count(line: Line, { record }: Task, change: number): void {
  line.open += change;
  line.openFrom.set(record.origin, (line.openFrom.get(record.origin) ?? 0) + change);
}

/** What a node tells others about one of its agents. */
export function advertisementOf({
  name,
  description,
  max_tasks,
  heartbeat,
  shell,
}: AgentConfig): Pick<Offer, 'description' | 'max_tasks' | 'inbox' | 'shell'> & { name: string } {
  return { name, description, max_tasks, inbox: heartbeat !== null, shell };
}

/** Once a task has let go of its slot, newer files there are another task's. */
const lastWriteOf = (task: Task): number =>
  task.closed && !task.kept ? (task.facts.releasedAt ?? task.progress.at) + 1 : Infinity;

export class LocalRunner implements Runner {
  readonly #lines = new Map<string, Line>();
  readonly #running = new TurnoverMap<string, { execution: Execution; done: Promise<void> }>();
  #stopping = false;

  constructor(private readonly parts: LocalParts) {
    this.useAgents(parts.agents);
  }

  /** Tasks that have not started get these agents. Running ones keep the settings that they started with. */
  useAgents(agents: AgentConfig[]): void {
    for (const line of this.#lines.values()) line.listed = false;
    for (const agent of agents) {
      const line = this.#lines.get(agent.name) ?? {
        queue: new Queue(0),
        open: 0,
        openFrom: new Map(),
        arrivals: [],
        ended: new Map(),
      };
      this.#lines.set(agent.name, Object.assign(line, { agent, listed: true }));
      line.queue.resize(agent.max_tasks);
    }
  }

  offers(): Offer[] {
    return [...this.#lines.values()]
      .filter(({ listed }) => listed)
      .map(({ agent, open }) => {
        const { name, ...offer } = advertisementOf(agent);
        return { agent: name, local: true, healthy: true, load: open, ...this.parts.self, ...offer };
      });
  }

  tallies(): Tally[] {
    const running = this.running();
    return [...this.#lines].map(([agent, { open, ended }]) => {
      const active = running.filter(({ spec }) => spec.agent === agent).length;
      return { agent, running: active, queued: open - active, ended };
    });
  }

  /** Each agent's open tasks, less those from `origin`, which counts its own. */
  loadBesides(origin: string): Record<string, number> {
    return Object.fromEntries(
      [...this.#lines].map(([name, { open, openFrom }]) => [name, open - (openFrom.get(origin) ?? 0)]),
    );
  }

  async run(task: Task): Promise<Ended | undefined> {
    const line = this.#lines.get(task.spec.agent);
    const execution = new Execution(task, this.parts);
    if (task.progress.started) return void (await execution.salvage(line?.agent));
    if (task.facts.cancelRequested) return void (await execution.end(execution.control.signal.reason));
    if (line) count(line, task, 1);
    let refusal: Ended | undefined;
    try {
      refusal = await this.#judge(task, line);
      if (!refusal && line) await this.#wait(execution, line).catch((error) => execution.end(error));
      return refusal;
    } finally {
      const state = (refusal ?? task.ending)?.state;
      if (line) count(line, task, -1);
      if (state) line?.ended.set(state, (line.ended.get(state) ?? 0) + 1);
    }
  }

  async answer(task: Task, answer: Answer, by: string): Promise<void> {
    const desk = this.#running.get(task.id)?.execution.desk;
    if (!desk) throw noSuchApproval(answer.approval);
    desk.answer(answer, by);
    await task.durable();
  }

  release(task: Task): Promise<void> {
    return this.parts.keeper.release(task);
  }

  async files(task: Task, glob: string): Promise<SlotFile[]> {
    return filesMatching(this.parts.sites.treeOf(task), glob, lastWriteOf(task));
  }

  async readFile(task: Task, range: FileRange): Promise<Readable> {
    return readSlotFile(this.parts.sites.treeOf(task), range, lastWriteOf(task));
  }

  running(): Task[] {
    return this.#running.values().map(({ execution }) => execution.task);
  }

  /** Starts nothing more, gives running tasks `graceMs` to end, and fails the rest. The queue is kept for next time. */
  async stop(graceMs: number): Promise<void> {
    this.#stopping = true;
    const running = this.#running.values();
    const ended = Promise.allSettled(running.map(({ done }) => done));
    for (const { execution } of running) execution.desk?.close('the node is stopping');
    await Promise.race([ended, pause(Math.min(graceMs, LONGEST_TIMER_MS))]);
    const stopped = new MeshError(
      'node_stopped',
      `The node ${this.parts.self.node} was stopped while this task was running.`,
    );
    for (const { execution } of running) execution.stop(stopped, 'the node is stopping');
    await ended;
    await this.parts.pool.stop();
  }

  async #judge(task: Task, line: Line | undefined): Promise<Ended | undefined> {
    // One that has events was admitted before a restart.
    if (line && task.progress.seq > 0) return undefined;
    const record = (outcome: 'allowed' | 'denied', reason: string): void =>
      this.parts.audit.record(task, line?.agent.trust, {
        action: 'task',
        detail: task.spec.title,
        outcome,
        decided_by: 'policy',
        reason,
      });
    try {
      const mode = this.#admit(task, line);
      const { archive } = task.spec;
      for (const url of archive ? [archive.in_url, archive.out_url] : []) if (url) await this.parts.guard.check(url);
      record('allowed', `permissions: ${mode}`);
      return undefined;
    } catch (error) {
      record('denied', failureOf(error).message);
      return { type: 'ended', state: 'rejected', error: failureOf(error) };
    }
  }

  /** Returns the permission mode that the task will have. */
  #admit(task: Task, line: Line | undefined): string {
    const { self, config, launcher } = this.parts;
    const address = `${task.spec.agent}@${self.node}`;
    if (!line?.listed) throw this.#gone(task);
    if (this.#stopping)
      throw new MeshError('node_stopped', `${self.node} is stopping. Send the task once it is up again.`);
    const { agent, open } = line;
    if (open > agent.max_tasks + config.limits.queued_tasks && !this.#borrowsPlace(task)) {
      throw new MeshError('queue_full', `${address} has a full queue (limits.queued_tasks). Try again later.`);
    }
    const mode = capMode(task.spec.permissions, agent, launcher.confines(agent));
    if (agent.requests_per_minute) {
      line.arrivals = line.arrivals.filter((time) => time > performance.now() - 60_000);
      if (line.arrivals.length >= agent.requests_per_minute) {
        const limit = `${agent.requests_per_minute} tasks a minute (agents.${agent.name}.requests_per_minute)`;
        throw new MeshError('rate_limited', `${address} takes ${limit}. Try again later.`);
      }
      line.arrivals.push(performance.now());
    }
    return inheritedMode(mode, task.spec);
  }

  async #wait(execution: Execution, line: Line): Promise<void> {
    const [{ task, control }, { queue }] = [execution, line];
    const ticket = { conversation: task.conversation, borrows: this.#borrowsPlace(task) };
    // The tree is fetched before the task queues, so that the origin is free to go away.
    if (task.spec.tree) await execution.fetchTree();
    // A caller who sent an archive waits to hear that its URLs were accepted.
    if (task.progress.seq === 0 && (task.spec.archive || !queue.hasPlaceFor(ticket))) task.append({ type: 'queued' });
    await queue.enter(ticket, control.signal);
    if (this.#stopping) return;
    const done = line.listed ? execution.run(assigneeOf(line.agent, task.spec)) : execution.end(this.#gone(task));
    this.#running.set(task.id, { execution, done });
    await done.finally(() => {
      this.#running.delete(task.id);
      queue.leave(ticket);
    });
  }

  #gone({ spec }: Task): MeshError {
    return new MeshError('unknown_agent', `There is no agent at ${spec.agent}@${this.parts.self.node} any more.`);
  }

  #borrowsPlace({ spec }: Task): boolean {
    return spec.lineage?.holders.includes(`${this.parts.self.key} ${spec.agent}`) ?? false;
  }
}
