import type { SqlValue } from '../store/database.ts';
import type { TaskSpec } from './spec.ts';
import type { Task } from './task.ts';

/** Which of the tasks asked for here to list. */
export interface TaskFilter {
  door: TaskSpec['door'];
  context?: string | undefined;
  agent?: string | undefined;
  /** Nodes' keys. */
  executors?: string[] | undefined;
  state?: string | undefined;
  /** The earliest time of the last change. */
  since?: number | undefined;
}

/** A place in the order of listing: the time of a task's last change, then its row. */
export type Cursor = readonly [at: number, row: number];

export const cursorOf = (task: Task): Cursor => [task.progress.at, task.record.row];
/** Negative when `a` is listed first. */
export const latestFirst = (a: Cursor, b: Cursor): number => b[0] - a[0] || b[1] - a[1];

/** The filter twice over: as SQL for closed tasks, and as a test for open ones, whose rows lag behind memory. */
export function conditionsOf(filter: TaskFilter): { where: string; values: SqlValue[]; admits(task: Task): boolean } {
  const { door, context, agent, executors, state, since } = filter;
  const all: [SqlValue | undefined, string, (task: Task) => unknown][] = [
    // The plus keeps SQLite on the index of contexts, which narrows far more.
    [door, context === undefined ? 'door = ?' : '+door = ?', (task) => task.spec.door === door],
    [context, 'context = ?', (task) => task.spec.context === context],
    [agent, "spec ->> 'agent' = ?", (task) => task.spec.agent === agent],
    [
      executors && JSON.stringify(executors),
      'executor IN (SELECT value FROM json_each(?))',
      (task) => executors?.includes(task.record.executor),
    ],
    [state, 'state = ?', (task) => task.state === state],
    [since, 'changed_at >= ?', (task) => task.progress.at >= (since ?? 0)],
  ];
  const given = all.filter(([value]) => value !== undefined);
  return {
    where: given.map(([, sql]) => sql).join(' AND '),
    values: given.map(([value]) => value ?? null),
    admits: (task) => given.every(([, , holds]) => holds(task)),
  };
}
