import type { AgentConfig } from '../config/agents.ts';
import { PERMISSION_MODES, type PermissionMode, TRUST_LEVELS } from '../config/modes.ts';
import { capMode } from '../policy/permissions.ts';
import type { TaskSpec } from '../tasks/spec.ts';

/** An agent as one task may use it. */
export interface Assignee extends AgentConfig {
  /** Set when the trust is lower than the agent's own. It then shares no process, slot or HOME with the agent. */
  narrowed?: true;
}

function stricter<T>(order: readonly T[], own: T, inherited: T | undefined): T {
  return inherited !== undefined && order.indexOf(inherited) < order.indexOf(own) ? inherited : own;
}

/** A subtask runs under the stricter of its parent's trust and its agent's. */
export function assigneeOf(agent: AgentConfig, { lineage }: TaskSpec): Assignee {
  const trust = stricter(TRUST_LEVELS, agent.trust, lineage?.rights?.trust);
  return trust === agent.trust ? agent : { ...agent, trust, narrowed: true };
}

export function inheritedMode(own: PermissionMode, { lineage }: TaskSpec): PermissionMode {
  return stricter(PERMISSION_MODES, own, lineage?.rights?.mode);
}

/** The highest mode that a person could raise this task to. */
export function ceilingOf(agent: AgentConfig, sandboxed: boolean, { lineage }: TaskSpec): PermissionMode {
  const own = capMode(undefined, { ...agent, permissions: 'auto' }, sandboxed);
  return stricter(PERMISSION_MODES, own, lineage?.rights?.ceiling ?? lineage?.rights?.mode);
}

/**
 * The rules of each agent above a subtask, which it must satisfy besides its own. Delegating to a command is judged as
 * running it, so there the command's own `allow` rules open nothing that the parent's would not.
 */
export function inheritedRules(
  agent: AgentConfig,
  { lineage }: TaskSpec,
): Pick<AgentConfig, 'allow' | 'ask' | 'deny'> | undefined {
  const rules = lineage?.rights?.rules;
  return rules && (agent.mode === 'command' ? rules : { ...rules, allow: agent.allow });
}
