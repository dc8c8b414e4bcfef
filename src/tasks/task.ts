// A task is a numbered log of events with one owner. This folder holds that log, and sends each task to a runner.
import { LongText } from '../net/long-text.ts';
import type { Database } from '../store/database.ts';
import type { FileChange } from '../workspace/manifest.ts';
import type { Attachment } from './attachment.ts';
import type { Ending, Entry, TaskEvent } from './event.ts';
import { fold, isFinal, type Progress, stateOf, type TaskState } from './progress.ts';
import type { TaskSpec } from './spec.ts';

export type ChangeStatus = 'waiting' | 'applied' | 'conflict' | 'undone' | 'discarded';

/** What this node knows of a task besides its log. */
export interface Facts {
  originName: string;
  executorName: string;
  cancelRequested?: boolean;
  /** When the slot that `--keep` held was let go. */
  releasedAt?: number;

  // Kept by the origin.
  /** What the caller asked for, while any node that matches it would do. */
  address?: string;
  /** The request has not left this node, so the task has certainly not started. */
  unsent?: boolean;
  /** The running task that this one continues. Its snapshot is taken when that one ends. */
  follows?: { task: string; cwd: string; include: string[] };
  retry?: boolean;
  supersededBy?: string;
  /** An ending that the executor's log will never supply. */
  verdict?: Ending;
  heldBack?: string[];
  /** The task whose waiting result this one's snapshot includes. */
  builtOn?: string;
  /** The follow-up whose apply brought this result along. */
  appliedWith?: string;
  changes?: { status: ChangeStatus; files: FileChange[] };
  /** Notes that the door keeps for itself. */
  caller?: Record<string, string | undefined>;
  /** A digest of the request, if that came with a key. */
  requestDigest?: string;
  /** The caller's latest messages that answered an approval. */
  answers?: { id: string; text: string; key?: string }[];

  // Kept by a subtask's origin, which runs its parent.
  parent?: string;
  /** The pipeline step that it is an attempt at. */
  step?: string;
  /** How far its log has been copied into its parent's. */
  mirrored?: number;
  /** Its parent has taken note of its end. */
  seen?: boolean;
  /** A heartbeat's budget has been charged for it. */
  charged?: boolean;

  // Kept by the executor.
  delegated?: boolean;
  pipeline?: boolean;
  /** For each race of a pipeline, the last step of the branch that won. */
  winners?: Record<string, string>;
  /** For each `agent@*` step of a pipeline, the addresses that it came to. */
  fanOuts?: Record<string, string[]>;
  /** It stays in its conversation's directory, but the agent gets a new session. */
  afresh?: boolean;
  slot?: string;
  scratch?: string;
  session?: string;
  /** The agent's HOME that holds the prompt's files. */
  attachedIn?: string;
}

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

export interface Book {
  database: Database;
  self: string;
  onClosed(task: Task): void;
}

// A page bounds what one reader holds in memory, and the size of one message on a link.
const PAGE_CHARS = 1 << 20;
const ROWS_AT_ONCE = 32;
// Readers that keep up are served from memory.
const RECENT_CHARS = 1 << 17;

export class Task {
  /** What the origin is waiting for right now, in words. Not stored. */
  waiting: string | undefined;
  #written: Progress;
  #recent: Entry[] = [];
  #recentChars = 0;
  readonly #watchers = new Set<() => void>();

  constructor(
    readonly record: TaskRecord,
    private readonly book: Book,
  ) {
    this.#written = record.progress;
  }

  get id(): string {
    return this.record.spec.id;
  }
  get spec(): TaskSpec {
    return this.record.spec;
  }
  get facts(): Facts {
    return this.record.facts;
  }
  get progress(): Progress {
    return this.record.progress;
  }
  get state(): TaskState {
    return stateOf(this.facts, this.progress);
  }
  get finished(): boolean {
    return isFinal(this.state);
  }
  /** Its log will not grow. A superseded task is finished before it is closed. */
  get closed(): boolean {
    return this.ending !== undefined;
  }
  get ending(): Ending | undefined {
    return this.facts.verdict ?? this.progress.ending;
  }
  get kept(): boolean {
    return Boolean(this.ending?.kept) && this.facts.releasedAt === undefined;
  }
  /** The same for tasks that share an ACP session. */
  get conversation(): string {
    return `${this.record.origin} ${this.spec.door} ${this.spec.context}`;
  }
  get address(): string {
    return `${this.spec.agent}@${this.facts.executorName}`;
  }
  get askedHere(): boolean {
    return this.record.origin === this.book.self;
  }
  get runsHere(): boolean {
    return this.record.executor === this.book.self;
  }

  prompt(): string {
    return this.#stored<string>(0) ?? '';
  }

  attachments(): Attachment[] {
    const files: Attachment[] = [];
    for (let file = this.attachment(0); file; file = this.attachment(files.length)) files.push(file);
    return files;
  }

  attachment(index: number): Attachment | undefined {
    return this.spec.attached ? this.#stored(-1 - index) : undefined;
  }

  entry(seq: number): Entry | undefined {
    return this.#stored(seq);
  }

  /**
   * The executor's events are shown only once they are on disk, so a crash never takes back one that a reader has.
   * The origin's copy is shown at once, since it can be fetched again.
   */
  append(event: TaskEvent): void {
    const entry = { ...event, seq: this.#written.seq + 1, at: event.at ?? Date.now() };
    const body = JSON.stringify(entry);
    const progress = fold(this.#written, entry);
    this.#written = progress;
    this.book.database.write('INSERT INTO events VALUES (?, ?, ?)', this.record.row, entry.seq, body);
    if (progress.ending) this.#save();
    const show = (): void => {
      if (this.#recentChars > RECENT_CHARS) [this.#recent, this.#recentChars] = [[], 0];
      this.#recent.push(entry);
      this.#recentChars += body.length;
      this.record.progress = progress;
      this.#announce();
    };
    if (this.runsHere) void this.durable().then(show);
    else show();
  }

  note(facts: Partial<Facts>): void {
    // A closed task is loaded anew by each who asks for it, so another copy may have noted something since.
    const stored =
      this.closed &&
      this.book.database.get<{ facts: string }>('SELECT facts FROM tasks WHERE row = ?', this.record.row);
    this.record.facts = { ...(stored ? JSON.parse(stored.facts) : this.facts), ...facts };
    this.#save();
    this.#announce();
  }

  waitFor(what: string | undefined): void {
    if (this.waiting === what) return;
    this.waiting = what;
    this.#announce();
  }

  durable(): Promise<void> {
    return this.book.database.durable();
  }

  /** One page of the events after number `after`. */
  read(after: number): Entry[] {
    const last = this.progress.seq;
    if (after >= last) return [];
    const oldest = this.#recent[0]?.seq ?? last + 1;
    if (after + 1 >= oldest) return this.#recent.slice(after + 1 - oldest);
    return readPage(this.book.database, this.record.row, after, last);
  }

  *entries(): Generator<Entry> {
    for (let page = this.read(0); page.length > 0; page = this.read(page.at(-1)?.seq ?? 0)) yield* page;
  }

  reply(): string {
    return [...this.#replyPieces(this.progress.seq)].join('');
  }

  /** The reply so far, for `sendJson`. A long one is read from disk only as fast as it is sent. */
  replyToSend(): string | LongText {
    const { seq, replyLength } = this.progress;
    return replyLength > RECENT_CHARS ? new LongText(() => this.#replyPieces(seq)) : this.reply();
  }

  /** Calls `watcher` after each change, until the returned function is called. */
  watch(watcher: () => void): () => void {
    this.#watchers.add(watcher);
    return () => this.#watchers.delete(watcher);
  }

  /** Waits for `condition`, or gives up quietly when `signal` aborts or `ms` have passed. */
  async until(condition: () => unknown, { signal, ms }: { signal?: AbortSignal; ms?: number } = {}): Promise<void> {
    if (condition() || signal?.aborted) return;
    await new Promise<void>((resolve) => {
      const stop = (): void => {
        unwatch();
        clearTimeout(timer);
        signal?.removeEventListener('abort', stop);
        resolve();
      };
      const unwatch = this.watch(() => condition() && stop());
      const timer = ms === undefined ? undefined : setTimeout(stop, ms);
      signal?.addEventListener('abort', stop);
    });
  }

  /** Each page after number `after` until the task is finished. A page is empty when only the facts have changed. */
  async *follow(after: number, signal: AbortSignal): AsyncGenerator<Entry[]> {
    let seen = after;
    let changed = true;
    const unwatch = this.watch(() => {
      changed = true;
    });
    try {
      while (changed || seen < this.progress.seq || !this.finished) {
        await this.until(() => changed || seen < this.progress.seq, { signal });
        if (signal.aborted) return;
        changed = false;
        const page = this.read(seen);
        seen += page.length;
        yield page;
      }
    } finally {
      unwatch();
    }
  }

  #stored<Body>(seq: number): Body | undefined {
    const sql = 'SELECT body FROM events WHERE task = ? AND seq = ?';
    const row = this.book.database.get<{ body: string }>(sql, this.record.row, seq);
    return row && JSON.parse(row.body);
  }

  *#replyPieces(last: number): Generator<string> {
    for (const entry of this.entries()) {
      if (entry.seq > last) return;
      if (entry.type === 'text') yield entry.text;
    }
  }

  #announce(): void {
    if (this.closed) this.book.onClosed(this);
    for (const watcher of this.#watchers) watcher();
  }

  #save(): void {
    const { row, executor, spec, facts } = this.record;
    const closed = this.#written.ending ?? facts.verdict;
    this.book.database.write(
      'UPDATE tasks SET executor = ?, parent = ?, spec = ?, facts = ?, progress = ?, closed_at = coalesce(closed_at, ?) WHERE row = ?',
      executor,
      facts.parent ?? null,
      JSON.stringify(spec),
      JSON.stringify(facts),
      closed ? JSON.stringify(this.#written) : null,
      closed ? Date.now() : null,
      row,
    );
  }
}

export function readPage(database: Database, row: number, after: number, last: number): Entry[] {
  const page: Entry[] = [];
  let chars = 0;
  while (chars < PAGE_CHARS) {
    const rows = database.all<{ body: string }>(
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
