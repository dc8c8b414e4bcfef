import { MeshError } from '../base/errors.ts';
import type { Limits } from '../config/schema.ts';

export interface Spending {
  /** The subtasks, at any depth, that it may start. */
  allowance: number;
  /** How many it did start, once it has ended. */
  used: number | undefined;
}

/** A child costs itself and its share while it runs, and afterwards only what it used. */
export function spentBy(children: Spending[]): number {
  return children.reduce((sum, { allowance, used }) => sum + 1 + Math.min(allowance, used ?? allowance), 0);
}

/**
 * The allowance for one more child. Shares come out of the first half only, so that a task can still fan out widely,
 * and each is enough for a chain down to the depth limit.
 */
export function shareFor(
  parent: { depth: number; allowance: number },
  children: Spending[],
  limits: Pick<Limits, 'delegation_depth' | 'subtasks'>,
): number {
  const levelsBelow = limits.delegation_depth - parent.depth - 1;
  if (levelsBelow < 0) {
    const limit = `${limits.delegation_depth} levels deep (limits.delegation_depth)`;
    throw new MeshError('forbidden', `Tasks may be delegated at most ${limit}. Do this work yourself.`);
  }
  const left = parent.allowance - spentBy(children);
  if (left < 1) {
    const limit = `its allowance of ${parent.allowance} subtasks (limits.subtasks)`;
    throw new MeshError('forbidden', `This task has used ${limit}. Wait for those that run, or do this work yourself.`);
  }
  if (levelsBelow === 0 || left <= parent.allowance / 2) return 0;
  return Math.min(left - 1, Math.max(levelsBelow, Math.floor(left / 8)));
}
