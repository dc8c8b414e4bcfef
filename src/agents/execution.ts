import { homedir } from 'node:os';
import { failureOf, MeshError } from '../base/errors.ts';
import type { Log } from '../base/log.ts';
import type { Secrets } from '../base/secrets.ts';
import type { AgentConfig } from '../config/agents.ts';
import type { ConfigFile } from '../config/schema.ts';
import { capMode, type Scope } from '../policy/permissions.ts';
import type { Audit } from '../tasks/audit.ts';
import type { Changes } from '../tasks/changes.ts';
import type { Ending } from '../tasks/event.ts';
import { receivedOf } from '../tasks/received.ts';
import type { Origins } from '../tasks/runner.ts';
import type { Task } from '../tasks/task.ts';
import type { ExecutorTrees } from '../workspace/executor.ts';
import { runPrompt } from './acp-turn.ts';
import { runCommand } from './command-turn.ts';
import { Desk } from './desk.ts';
import type { Keeper } from './keeper.ts';
import type { Launcher } from './launcher.ts';
import { Output } from './output.ts';
import type { Pool } from './pool.ts';
import { runSetup } from './setup.ts';
import type { Site } from './site.ts';
import type { Sites } from './sites.ts';
import { LONGEST_TIMER_MS, type Turn } from './turn.ts';
import type { Warm } from './warm.ts';

export interface ExecutionParts {
  config: Pick<ConfigFile, 'limits' | 'approvals' | 'sandbox'>;
  /** The node's home and config file. */
  nodeData: string[];
  launcher: Launcher;
  pool: Pool;
  sites: Sites;
  keeper: Keeper;
  trees: ExecutorTrees;
  changes: Changes;
  origins: Origins;
  audit: Audit;
  secrets: Secrets;
  log: Log;
}

const CANCELLED = new MeshError('task_ended', 'The task was cancelled.');
const USER_HOME = homedir();

/** One task's time on this node, from taking its site to its last event. */
export class Execution {
  readonly control = new AbortController();
  desk: Desk | undefined;
  readonly #report: Turn['report'] = {};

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

  async run(agent: AgentConfig): Promise<void> {
    const { task, parts, control } = this;
    const last = parts.sites.whereabouts(task);
    const [site, whereabouts] = await parts.sites.take(task, agent, last, control.signal);
    const warm = parts.pool.hold(site.key);
    try {
      const open = (): Promise<string> => site.open(control.signal);
      const cwd = await (site.exclusive ? warm.paused(open) : open());
      task.note({ ...whereabouts, session: last.session });
      const failure = await this.#takeTurn(agent, site, warm, cwd).then(
        () => undefined,
        (error: unknown) => error,
      );
      await this.#finish(site, warm, failure);
    } finally {
      warm.release();
      site.release();
      if (agent.mode === 'command') site.tidy?.();
    }
  }

  /** For a task that was running when the node died: saves its edits and says what happened. */
  async salvage(agent: AgentConfig | undefined): Promise<void> {
    const { task, parts } = this;
    const [site] = await parts.sites.take(task, agent, task.facts, this.control.signal);
    const message = `The node ${task.facts.executorName} stopped while this task was running. It was not run again.`;
    await this.#finish(site, undefined, new MeshError('node_stopped', message)).finally(site.release);
  }

  /** Appends the last event. With no `failure`, the task succeeded. */
  async end(failure: unknown, saved: Pick<Ending, 'result' | 'outputs' | 'kept'> = {}): Promise<void> {
    const { task, parts, control } = this;
    // Whatever an abort interrupted throws an error of its own, which says less than the reason for the abort.
    const cause = failure instanceof MeshError || !failure ? failure : (control.signal.reason ?? failure);
    const error = cause && cause !== CANCELLED ? failureOf(cause) : undefined;
    if (error) {
      error.message = parts.secrets.mask(error.message);
      parts.log.warn({ task: task.id, ...error, err: error.code === 'internal' ? cause : undefined }, 'a task failed');
    }
    const state = error ? 'failed' : cause ? 'canceled' : 'completed';
    if (task.spec.tree) await parts.trees.release(receivedOf(task));
    task.append({ type: 'ended', state, error, ...this.#report, ...saved });
    await task.durable();
  }

  async #takeTurn(agent: AgentConfig, site: Site, warm: Warm, cwd: string): Promise<void> {
    const { task, parts, control } = this;
    const { limits } = parts.config;
    const prompt = task.prompt();
    const output = new Output(task, limits.task_output, (error) => this.stop(error, 'the output was too large'));
    const scope = this.#scope(agent, site, cwd);
    const desk = new Desk({
      task,
      output,
      scope,
      timeoutMs: parts.config.approvals.timeout,
      originIsUp: () => task.askedHere || parts.origins.isUp(task.record.origin),
      allowAuto: () => capMode('auto', agent, parts.launcher.confines(agent)),
      audit: (decision) => parts.audit.record(task, agent.trust, decision),
    });
    this.desk = desk;
    task.append({ type: 'started', prompt: parts.secrets.mask(prompt), permissions: scope.mode, directory: cwd });
    // From here a crash fails the task. Without this wait it could be run twice.
    await task.durable();

    const limit = Math.min(task.spec.timeout_ms ?? Infinity, agent.max_duration, LONGEST_TIMER_MS);
    const deadline = setTimeout(() => {
      const setting = limit === task.spec.timeout_ms ? '--timeout' : `agents.${agent.name}.max_duration`;
      this.stop(
        new MeshError('timeout', `The task timed out after ${limit / 1000} s (${setting}).`),
        'the task timed out',
      );
    }, limit);
    const launch = { ...site.launch, agent, writable: [site.boundary] };
    const turn: Turn = {
      ...{ task, agent, prompt, site, cwd, warm, output, desk, limits, control },
      session: task.facts.session,
      report: this.#report,
      secrets: parts.secrets,
      spawn: (what, signal) => parts.pool.spawn({ ...launch, ...what }, signal),
    };
    try {
      control.signal.throwIfAborted();
      // It goes around the pool, where the slot's own warm process might be all that it waited for.
      await runSetup(turn, (args) => parts.launcher.spawn({ ...launch, command: 'sh', args, cwd: site.root }));
      await (agent.mode === 'command' ? runCommand(turn) : runPrompt(turn));
      control.signal.throwIfAborted();
    } finally {
      clearTimeout(deadline);
      desk.close('the task ended');
      output.close();
    }
  }

  async #finish(site: Site, warm: Warm | undefined, failure: unknown): Promise<void> {
    const { task, parts } = this;
    const close = (): ReturnType<Site['close']> => site.close(!failure, this.control.signal);
    try {
      const { result, outputs, notice } = await (warm && site.exclusive ? warm.paused(close) : close());
      if (notice) task.append({ type: 'notice', text: notice });
      if (result && task.askedHere) {
        await parts.changes.receive(task, result, async (request) =>
          parts.trees.serve(receivedOf(task), result, request),
        );
      }
      const kept = task.spec.keep && !task.facts.cancelRequested;
      if (kept) parts.keeper.keep(task, site.key, warm);
      await this.end(failure, { result, outputs, kept });
    } catch (error) {
      // The slot may have been moved away from under the process.
      await warm?.retire();
      await this.end(error);
    }
  }

  #scope(agent: AgentConfig, site: Site, cwd: string): Scope {
    const { launcher, config, nodeData } = this.parts;
    const agentHome = launcher.homeOf(agent, site.launch.project);
    return {
      mode: capMode(this.task.spec.permissions, agent, launcher.confines(agent)),
      rules: agent,
      granted: [],
      root: site.root,
      cwd,
      writable: agentHome === USER_HOME ? config.sandbox.allowed_roots : [...config.sandbox.allowed_roots, agentHome],
      nodeData,
      userHome: USER_HOME,
      agentHome,
    };
  }
}
