import { homedir } from 'node:os';
import { MeshError } from '../base/errors.ts';
import type { Secrets } from '../base/secrets.ts';
import type { ConfigFile } from '../config/schema.ts';
import { capMode, type Scope } from '../policy/permissions.ts';
import type { Audit } from '../tasks/audit.ts';
import type { Journal } from '../tasks/journal.ts';
import type { Origins } from '../tasks/runner.ts';
import type { Rights } from '../tasks/spec.ts';
import type { Task } from '../tasks/task.ts';
import { runPrompt } from './acp/acp-turn.ts';
import { withAttachments } from './attachments.ts';
import { runCommand } from './command-turn.ts';
import { Desk } from './desk.ts';
import type { Execution } from './execution.ts';
import { ceilingOf, inheritedMode, inheritedRules } from './inheritance.ts';
import { Output } from './output.ts';
import type { Child } from './processes/child.ts';
import type { Launcher } from './processes/launcher.ts';
import type { Pool } from './processes/pool.ts';
import { coverAutoloads, settingsOf, skipHidden } from './processes/workspace-settings.ts';
import { recapOf } from './recap.ts';
import { runSetup } from './sites/setup.ts';
import type { ToolAccess } from './tool-access.ts';
import { LONGEST_TIMER_MS, type Turn } from './turn.ts';

export interface TurnParts {
  config: Pick<ConfigFile, 'limits' | 'approvals' | 'sandbox'>;
  /** The node's home and config file. */
  nodeData: string[];
  launcher: Launcher;
  pool: Pool;
  origins: Origins;
  access: ToolAccess;
  audit: Audit;
  journal: Journal;
  secrets: Secrets;
}

type Place = Pick<Turn, 'agent' | 'site' | 'warm' | 'cwd'>;

const USER_HOME = homedir();
// Tokens are counted when a turn ends, so only time stops a beat that is going round in circles.
const LONGEST_BEAT_MS = 3_600_000;

function scopeOf({ spec }: Task, { agent, site, cwd }: Place, { launcher, config, nodeData }: TurnParts): Scope {
  const agentHome = launcher.homeOf(agent, site.launch.project);
  return {
    mode: inheritedMode(capMode(spec.permissions, agent, launcher.confines(agent)), spec),
    rules: agent,
    granted: [],
    root: site.root,
    cwd,
    writable: [...config.sandbox.allowed_roots, agentHome],
    nodeData,
    userHome: USER_HOME,
    agentHome,
    agentSettings: settingsOf(agent.preset, agentHome, site.root, cwd),
  };
}

function rightsOf({ spec }: Task, { agent }: Place, { mode }: Scope, ceiling: Rights['mode']): Rights {
  const above = spec.lineage?.rights?.rules;
  const rules = {
    allow: agent.allow,
    ask: [...agent.ask, ...(above?.ask ?? [])],
    deny: [...agent.deny, ...(above?.deny ?? [])],
  };
  return { mode, ceiling, trust: agent.trust, rules };
}

/** An approval's clock runs only while the person can be reached, through the origin and at the root's. */
function canReachPerson({ record, spec }: Task, origins: Origins): boolean {
  return [record.origin, spec.lineage?.home ?? record.origin].every(
    (key) => key === record.executor || origins.isUp(key),
  );
}

function startDeadline(execution: Execution, { agent }: Place): NodeJS.Timeout {
  const { timeout_ms, door } = execution.task.spec;
  const [asked, source] =
    door === 'heartbeat' ? [LONGEST_BEAT_MS, 'the most that a beat may take'] : [timeout_ms, '--timeout'];
  const limit = Math.min(asked ?? Infinity, agent.max_duration, LONGEST_TIMER_MS);
  return setTimeout(() => {
    const setting = limit === asked ? source : `agents.${agent.name}.max_duration`;
    execution.stop(
      new MeshError('timeout', `The task timed out after ${limit / 1000} s (${setting}).`),
      'the task timed out',
    );
  }, limit);
}

/** Commits the task's start, and gives its prompt to the agent with the output, desk and tools that a turn needs. */
export async function takeTurn(execution: Execution, place: Place, parts: TurnParts): Promise<void> {
  const { task, control, report } = execution;
  const { agent, site, warm, cwd } = place;
  const { launcher, pool, access, secrets, config } = parts;
  const prompt = task.prompt();
  const output = new Output(task, config.limits.task_output, (error) =>
    execution.stop(error, 'the output was too large'),
  );
  const scope = scopeOf(task, place, parts);
  const ceiling = ceilingOf(agent, launcher.confines(agent), task.spec);
  const desk = new Desk({
    task,
    output,
    scope,
    inherited: inheritedRules(agent, task.spec),
    timeoutMs: config.approvals.timeout,
    originIsUp: () => canReachPerson(task, parts.origins),
    allowAuto(): void {
      capMode('auto', agent, launcher.confines(agent));
      if (ceiling === 'auto') return;
      const cause = `An agent above this subtask may run in at most ${ceiling} mode (max_permissions)`;
      throw new MeshError('forbidden', `${cause}. Approve without --rest.`);
    },
    audit: (decision) => parts.audit.record(task, agent.trust, decision),
  });
  execution.desk = desk;
  task.append({ type: 'started', prompt: secrets.mask(prompt), permissions: scope.mode, directory: cwd });
  const committed = task.durable();

  const tools = access.forTurn({
    task,
    mode: () => scope.mode,
    subtasks: () =>
      execution.subtasks(site, warm, {
        rights: () => rightsOf(task, place, scope, ceiling),
        emit: (event) => output.event(event),
      }),
  });
  const launch = {
    agent,
    ...site.launch,
    writable: [site.boundary],
    readable: [...site.launch.readable, ...access.programs],
  };
  // An agent above this task holds a process while it waits, so this one must not wait for room.
  const isAwaited = Boolean(task.spec.lineage?.holders.length);
  const onFullPool = (): void =>
    output.event({ type: 'notice', text: 'Waiting for a free process (pool.max_processes).' });
  const spawnShell = (args: string[]): Promise<Child> =>
    committed.then(() => pool.spawn({ ...launch, command: 'sh', args, cwd: site.root }, control.signal, true));
  const turn: Turn = {
    limits: config.limits,
    ...{ agent, site, warm, cwd, task, prompt, output, desk, control, report, secrets, tools, committed },
    session: task.facts.session,
    recap: () => recapOf(task, parts.journal),
    skipHidden: (found) => skipHidden(coverAutoloads(agent, found, launcher.confines(agent)).hidden, spawnShell),
    spawn: (what, signal) => committed.then(() => pool.spawn({ ...launch, ...what }, signal, isAwaited, onFullPool)),
  };
  const deadline = startDeadline(execution, place);
  try {
    control.signal.throwIfAborted();
    await runSetup(turn, spawnShell);
    await withAttachments(turn, scope.agentHome, agent.mode === 'command' ? runCommand : runPrompt);
    control.signal.throwIfAborted();
  } finally {
    clearTimeout(deadline);
    tools.close();
    desk.close('the task ended');
    output.close();
  }
}
