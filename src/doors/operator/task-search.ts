import { setImmediate as nextTurn } from 'node:timers/promises';
import * as z from 'zod';
import type { Database } from '../../store/database.ts';
import type { Journal } from '../../tasks/journal.ts';
import type { Task } from '../../tasks/task.ts';
import { type TaskView, viewOf } from '../../tasks/view.ts';

const SHOWN = {
  all: '1',
  open: 'closed_at IS NULL',
  review: "facts ->> '$.changes.status' IN ('waiting', 'conflict') AND facts ->> '$.changes.files[0]' IS NOT NULL",
  failed: "state IN ('failed', 'rejected')",
};
export type Shown = keyof typeof SHOWN;

export const searchSchema = z.strictObject({
  q: z.string().max(256).default(''),
  show: z.enum(Object.keys(SHOWN) as Shown[]).default('all'),
  before: z.coerce.number().int().min(1).optional(),
  limit: z.coerce.number().int().min(1).max(200).default(50),
});

/** A task in a list. */
export interface TaskRow
  extends Pick<TaskView, 'id' | 'agent' | 'node' | 'state' | 'title' | 'project' | 'parent' | 'created_at'> {
  changes: NonNullable<TaskView['changes']>['status'] | null;
  subtasks: number;
}

export interface TaskPage {
  tasks: TaskRow[];
  /** The `before` of the next page. */
  next: number | null;
}

// A search reads this many rows, a few milliseconds' worth, and then lets running tasks have a turn.
const ROWS_AT_ONCE = 2000;
const SEARCHED = `printf('%s %s@%s %s %s', id, spec ->> 'agent', facts ->> 'executorName', spec ->> '$.tree.name', spec ->> 'title')`;

/** `word` anywhere, in either case. LIKE would fold only ASCII. */
function globOf(word: string): string {
  const cases = (letter: string): string[] =>
    [letter, letter.toLowerCase(), letter.toUpperCase()].filter((form) => form.length === letter.length);
  return `*${word.replace(/[\p{L}*?[]/gu, (letter) => `[${[...new Set(cases(letter))].join('')}]`)}*`;
}

/** Finds tasks by reading the table backwards. It keeps no index, which every task would have to pay for. */
export class TaskSearch {
  constructor(
    private readonly database: Database,
    private readonly journal: Journal,
  ) {}

  /** The newest first. Subtasks are listed only when something is being looked for. */
  async find({ q, show, before, limit }: z.output<typeof searchSchema>, signal: AbortSignal): Promise<TaskPage> {
    // To GLOB, a NUL would be the pattern's end.
    const globs = q.match(/[^\s\0]+/g)?.map(globOf) ?? [];
    const conditions = [SHOWN[show], ...globs.map(() => `${SEARCHED} GLOB ?`)];
    if (show === 'all' && globs.length === 0) conditions.push('parent IS NULL');
    const sql = `SELECT row, id FROM tasks WHERE row < ? AND row >= ? AND ${conditions.join(' AND ')} ORDER BY row DESC LIMIT ?`;
    const found: { row: number; id: string }[] = [];
    let top = this.#below(before ?? Number.MAX_SAFE_INTEGER);
    while (top > 0 && found.length <= limit && !signal.aborted) {
      const bottom = top - ROWS_AT_ONCE;
      found.push(...this.database.all<(typeof found)[0]>(sql, top + 1, bottom, ...globs, limit + 1 - found.length));
      await nextTurn();
      top = this.#below(bottom);
    }
    const tasks = found.slice(0, limit).flatMap(({ id }) => this.journal.find(id) ?? []);
    const next = found.length > limit ? found[limit - 1]?.row : undefined;
    return { tasks: tasks.map((task) => this.rowOf(task)), next: next ?? null };
  }

  rowOf(task: Task): TaskRow {
    const { id, agent, node, state, title, project, parent, created_at, changes } = viewOf(task);
    const counted = this.database.get<{ count: number }>('SELECT count(*) AS count FROM tasks WHERE parent = ?', id);
    return {
      ...{ id, agent, node, state, title, project, parent, created_at },
      changes: changes?.files.length ? changes.status : null,
      // Those of a task that ran on a peer are stored there, and only their number comes home.
      subtasks: counted?.count || (task.ending?.subtasks?.count ?? 0),
    };
  }

  /** The trees that recent tasks took from here, the latest first. */
  workspaces(): string[] {
    const sql = 'SELECT root, parent FROM tasks ORDER BY row DESC LIMIT ?';
    const rows = this.database.all<{ root: string | null; parent: string | null }>(sql, ROWS_AT_ONCE);
    return [...new Set(rows.flatMap(({ root, parent }) => (root && !parent ? [root] : [])))];
  }

  #below(row: number): number {
    return this.database.get<{ top: number | null }>('SELECT max(row) AS top FROM tasks WHERE row < ?', row)?.top ?? 0;
  }
}
