// How a task lies in the database. Number 0 of its events is the prompt, and those below it are the prompt's files.
import type { Database } from '../store/database.ts';
import type { Attachment } from './attachment.ts';
import type { Entry } from './event.ts';
import type { Facts } from './facts.ts';
import { fold, noProgress, type Progress, stateOf } from './progress.ts';
import type { TaskSpec } from './spec.ts';

export interface TaskRecord {
  row: number;
  spec: TaskSpec;
  origin: string;
  executor: string;
  /** The caller's own id for the task. */
  alias: string | null;
  /** The working tree on the origin. */
  root: string | null;
  createdAt: number;
  facts: Facts;
  progress: Progress;
}

export type NewTask = Omit<TaskRecord, 'row' | 'createdAt' | 'progress'>;

export interface Extras {
  files?: Attachment[];
  /** The caller's key, by which a repeat of the request finds the task. */
  key?: string;
}

export interface Row extends Pick<TaskRecord, 'row' | 'alias' | 'root' | 'origin' | 'executor'> {
  id: string;
  created_at: number;
  spec: string;
  facts: string;
  progress: string | null;
}

// A page bounds what one reader holds in memory, and the size of one message on a link.
const PAGE_CHARS = 1 << 17;
const ROWS_AT_ONCE = 8;

export class Rows {
  constructor(
    private readonly database: Database,
    readonly self: string,
  ) {}

  insert(fields: NewTask, prompt: string, { files = [], key }: Extras): TaskRecord {
    const { spec, facts, alias, root, origin, executor } = fields;
    const createdAt = Date.now();
    const row = this.database.write(
      `INSERT INTO tasks (id, context, alias, request_key, root, parent, origin, executor, door, created_at, spec, facts)
       VALUES (?,?,?,?,?,?,?,?,?,?,?,?)`,
      spec.id,
      spec.context,
      alias,
      key ?? null,
      root,
      facts.parent ?? null,
      origin,
      executor,
      origin === this.self ? spec.door : null,
      createdAt,
      JSON.stringify(spec),
      JSON.stringify(facts),
    );
    this.append(row, 0, JSON.stringify(prompt));
    for (const [index, file] of files.entries()) this.append(row, -1 - index, JSON.stringify(file));
    return { row, alias, root, origin, executor, createdAt, spec, facts, progress: noProgress(createdAt) };
  }

  append(row: number, seq: number, body: string): void {
    this.database.write('INSERT INTO events VALUES (?, ?, ?)', row, seq, body);
  }

  /** `progress` is stored only once the task is closed. An open task's is folded anew from its events. */
  save({ row, executor, spec, facts }: TaskRecord, progress: Progress): void {
    const closed = progress.ending ?? facts.verdict;
    this.database.write(
      // The row of a task that was forgotten meanwhile may be another's by now.
      `UPDATE tasks SET executor = ?, parent = ?, spec = ?, facts = ?, progress = ?, state = ?, changed_at = ?,
         closed_at = coalesce(closed_at, ?) WHERE row = ? AND id = ?`,
      executor,
      facts.parent ?? null,
      JSON.stringify(spec),
      JSON.stringify(facts),
      closed ? JSON.stringify(progress) : null,
      closed ? stateOf(facts, progress) : null,
      closed ? progress.at : null,
      closed ? Date.now() : null,
      row,
      spec.id,
    );
  }

  remove({ row, spec }: TaskRecord): void {
    this.database.write('DELETE FROM events WHERE task = ?', row);
    this.database.write('DELETE FROM webhooks WHERE task = ?', spec.id);
    this.database.write('DELETE FROM tasks WHERE row = ?', row);
  }

  durable(): Promise<void> {
    return this.database.durable();
  }

  recordOf(stored: Row): TaskRecord {
    const { row, alias, root, origin, executor, created_at: createdAt } = stored;
    const [spec, facts] = [JSON.parse(stored.spec), JSON.parse(stored.facts)];
    const progress = stored.progress ? JSON.parse(stored.progress) : this.#replay(row, noProgress(createdAt));
    return { row, alias, root, origin, executor, createdAt, spec, facts, progress };
  }

  facts(id: string): Facts | undefined {
    const stored = this.database.get<Pick<Row, 'facts'>>('SELECT facts FROM tasks WHERE id = ?', id);
    return stored && JSON.parse(stored.facts);
  }

  prompt(row: number): string | undefined {
    return this.#body(row, 0);
  }

  attachment(row: number, index: number): Attachment | undefined {
    return this.#body(row, -1 - index);
  }

  entry(row: number, seq: number): Entry | undefined {
    return this.#body(row, seq);
  }

  /** The events after number `after`, up to `last`. */
  page(row: number, after: number, last: number): Entry[] {
    const page: Entry[] = [];
    let chars = 0;
    while (chars < PAGE_CHARS) {
      const rows = this.database.all<{ body: string }>(
        'SELECT body FROM events WHERE task = ? AND seq > ? AND seq <= ? ORDER BY seq LIMIT ?',
        row,
        after + page.length,
        last,
        ROWS_AT_ONCE,
      );
      for (const { body } of rows) {
        chars += body.length;
        page.push(JSON.parse(body));
        if (chars >= PAGE_CHARS) break;
      }
      if (rows.length < ROWS_AT_ONCE) break;
    }
    return page;
  }

  #body<Body>(row: number, seq: number): Body | undefined {
    const stored = this.database.get<{ body: string }>('SELECT body FROM events WHERE task = ? AND seq = ?', row, seq);
    return stored && JSON.parse(stored.body);
  }

  #replay(row: number, start: Progress): Progress {
    let progress = start;
    for (;;) {
      const page = this.page(row, progress.seq, Number.MAX_SAFE_INTEGER);
      if (page.length === 0) return progress;
      progress = page.reduce(fold, progress);
    }
  }
}
