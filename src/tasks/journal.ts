import { MeshError } from '../base/errors.ts';
import { TurnoverMap } from '../base/turnover-map.ts';
import type { Database, SqlValue } from '../store/database.ts';
import { type Cursor, conditionsOf, cursorOf, latestFirst, type TaskFilter } from './listing.ts';
import { type Extras, type NewTask, type Row, Rows } from './rows.ts';
import type { TaskSpec } from './spec.ts';
import { Task } from './task.ts';

/** Every task that this node was asked for or runs. Open ones live in memory too, as one object each. */
export class Journal {
  /** What it writes is committed together with the task. */
  onCreate: ((task: Task) => void) | undefined;
  readonly #open = new TurnoverMap<string, Task>();
  /** How many closed tasks came through each door that has been listed. Counting them all takes as long as they are many. */
  readonly #closedThrough = new Map<string, number>();
  readonly #rows: Rows;
  readonly #onClosed = (task: Task): void => {
    if (this.#open.delete(task.id)) this.#tally(task, 1);
  };

  constructor(
    private readonly database: Database,
    readonly self: string,
  ) {
    this.#rows = new Rows(database, self);
    for (const task of this.#select('closed_at IS NULL ORDER BY row')) this.#open.set(task.id, task);
  }

  create(fields: NewTask, prompt: string, extras: Extras = {}): Task {
    const task = new Task(this.#rows.insert(fields, prompt, extras), this.#rows, this.#onClosed, prompt);
    this.#open.set(task.id, task);
    this.onCreate?.(task);
    return task;
  }

  open(): Task[] {
    return this.#open.values();
  }

  find(id: string): Task | undefined {
    return this.#open.get(id) ?? this.#first('id = ?', id);
  }

  /** By its id, a unique start of it, or a caller's alias. */
  get(name: string): Task {
    const matches = name ? this.#select("id >= ? AND id < ? || 'g' LIMIT 2", name, name) : [];
    const task = matches.length === 1 ? matches[0] : this.byAlias(name);
    if (task) return task;
    throw matches.length > 1
      ? new MeshError('bad_request', `Several tasks start with ${name}. Give more of the id.`)
      : new MeshError('not_found', `There is no task ${name}. \`a2a-mesh tasks\` lists them.`);
  }

  byAlias(alias: string): Task | undefined {
    return this.#first('alias = ? ORDER BY row DESC', alias);
  }

  byRequestKey(key: string): Task | undefined {
    return this.#first('request_key = ?', key);
  }

  /** The latest task but a beat that took the tree at `root`, or with null the latest that this node's operator asked for. */
  latest(root: string | null): Task | undefined {
    return root === null
      ? this.#first("+door = 'operator' ORDER BY row DESC")
      : this.#first("root = ? AND door != 'heartbeat' ORDER BY row DESC", root);
  }

  /** The latest task of each root below `directory`, the latest first. */
  latestBelow(directory: string): Task[] {
    // "0" is the character after "/".
    const each = "SELECT max(row) FROM tasks WHERE root > ? AND root < ? AND door != 'heartbeat' GROUP BY root";
    return this.#select(`row IN (${each}) ORDER BY row DESC`, `${directory}/`, `${directory}0`);
  }

  /** A context's tasks from one origin and door, the latest first. */
  *conversation(origin: string, { context, door }: Pick<TaskSpec, 'context' | 'door'>, except?: Task): Generator<Task> {
    const where = 'context = ? AND row < ? AND row != ? AND origin = ? ORDER BY row DESC';
    const before = (row: number): Task | undefined => this.#first(where, context, row, except?.record.row ?? 0, origin);
    for (let task = before(Number.MAX_SAFE_INTEGER); task; task = before(task.record.row)) {
      if (task.spec.door === door) yield task;
    }
  }

  /** The latest of this node's own tasks in a conversation whose edits have come home. */
  latestWithChanges(ids: Pick<TaskSpec, 'context' | 'door'>, root?: string): Task | undefined {
    for (const task of this.conversation(this.self, ids)) {
      if (task.facts.changes && !task.facts.supersededBy && task.record.root === (root ?? task.record.root))
        return task;
    }
    return undefined;
  }

  /** The tasks from `origin` that hold a slot. */
  keptFor(origin: string): Task[] {
    return this.#select("origin = ? AND progress ->> '$.ending.kept'", origin).filter((task) => task.kept);
  }

  /** The oldest first. */
  childrenOf(parent: Task): Task[] {
    return this.#select('parent = ? ORDER BY row', parent.id);
  }

  /** The newest first. */
  list(limit: number): Task[] {
    return this.#select('1 ORDER BY row DESC LIMIT ?', limit);
  }

  /** One page of the tasks asked for here, the last changed first, and how many there are on all pages. */
  search(filter: TaskFilter, after: Cursor | undefined, size: number): { tasks: Task[]; total: number } {
    const { where, values, admits } = conditionsOf(filter);
    const open = this.open().filter((task) => task.askedHere && admits(task));
    // A task's row is closed a moment before the task is.
    const closed = `${where} AND changed_at IS NOT NULL AND row NOT IN (SELECT value FROM json_each(?))`;
    const given = [...values, JSON.stringify(this.open().map((task) => task.record.row))];
    const count = (): number =>
      this.database.get<{ count: number }>(`SELECT count(*) AS count FROM tasks WHERE ${closed}`, ...given)?.count ?? 0;
    const isWholeDoor = values.length === 1;
    if (isWholeDoor && !this.#closedThrough.has(filter.door)) this.#closedThrough.set(filter.door, count());
    const counted = isWholeDoor ? (this.#closedThrough.get(filter.door) ?? 0) : count();
    const from = after ?? [Number.MAX_SAFE_INTEGER, 0];
    const order = '(changed_at, row) < (?, ?) ORDER BY changed_at DESC, row DESC LIMIT ?';
    const tasks = [
      ...open.filter((task) => latestFirst(from, cursorOf(task)) < 0),
      ...this.#select(`${closed} AND ${order}`, ...given, ...from, size),
    ].sort((a, b) => latestFirst(cursorOf(a), cursorOf(b)));
    return { tasks: tasks.slice(0, size), total: open.length + counted };
  }

  /** One page of the tasks closed before `time`, after row `afterRow`. */
  closedBefore(time: number, afterRow: number): Task[] {
    return this.#select(
      'row IN (SELECT row FROM tasks WHERE closed_at < ? AND row > ?) ORDER BY row LIMIT 500',
      time,
      afterRow,
    );
  }

  remove(task: Task): void {
    this.#tally(task, -1);
    this.#rows.remove(task.record);
  }

  #tally({ askedHere, spec }: Task, change: number): void {
    const count = this.#closedThrough.get(spec.door);
    if (askedHere && count !== undefined) this.#closedThrough.set(spec.door, count + change);
  }

  #first(where: string, ...values: SqlValue[]): Task | undefined {
    const row = this.database.get<Row>(`SELECT * FROM tasks WHERE ${where} LIMIT 1`, ...values);
    return row && this.#load(row);
  }

  #select(where: string, ...values: SqlValue[]): Task[] {
    return this.database.all<Row>(`SELECT * FROM tasks WHERE ${where}`, ...values).map((row) => this.#load(row));
  }

  #load(stored: Row): Task {
    return this.#open.get(stored.id) ?? new Task(this.#rows.recordOf(stored), this.#rows, this.#onClosed);
  }
}
