// What a subtask inherits from the tasks above it, and what it costs them.
import { MeshError } from '../base/errors.ts';
import type { Limits } from '../config/schema.ts';
import { type Spending, shareFor, spentBy } from './allowance.ts';
import type { Ending } from './event.ts';
import type { Rights, TaskSpec } from './spec.ts';
import type { Task } from './task.ts';

const spendingOf = (task: Task): Spending => ({
  allowance: task.spec.lineage?.allowance ?? 0,
  used: task.closed ? (task.ending?.subtasks?.count ?? 0) : undefined,
});

/** Its own tokens and those of all that it delegated. Agents that count none may still say how full their context is. */
export function tokensOf({ ending }: Task): number {
  return Math.max(0, ending?.usage?.tokens ?? ending?.usage?.context_used ?? 0) + (ending?.subtasks?.tokens ?? 0);
}

const tokensOfAll = (tasks: Task[]): number => tasks.reduce((sum, task) => sum + tokensOf(task), 0);

export function usedBy(children: Task[]): Ending['subtasks'] {
  return { count: spentBy(children.map(spendingOf)), tokens: tokensOfAll(children) };
}

/** What one more subtask inherits. It throws when there may be none. */
export function lineageUnder(
  parent: Task,
  earlier: Task[],
  rights: Rights | undefined,
  limits: Limits,
): TaskSpec['lineage'] {
  const { depth = 0, allowance = limits.subtasks, holders = [], home, tokens } = parent.spec.lineage ?? {};
  // What a beat adopted after it was charged is already off the budget that the beat began with.
  const children = earlier.filter((child) => !child.facts.charged);
  const tokensLeft = tokens === undefined ? undefined : tokens - tokensOfAll(children);
  if (tokensLeft !== undefined && tokensLeft <= 0) {
    throw new MeshError('forbidden', "Today's tokens are spent (heartbeat.max_tokens). Finish without delegating.");
  }
  // A pipeline's file bounds its steps, so its allowance is all for what they delegate.
  const steps = parent.facts.pipeline ? children.length + 1 : 0;
  return {
    depth: depth + 1,
    allowance: shareFor({ depth, allowance: allowance + steps }, children.map(spendingOf), limits),
    holders: rights ? [...holders, `${parent.record.executor} ${parent.spec.agent}`] : holders,
    rights,
    home: home ?? parent.record.origin,
    tokens: tokensLeft,
  };
}
