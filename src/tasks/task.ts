// A task is a numbered log of events with one owner. This folder holds that log, and sends each task to a runner.
import { MeshError } from '../base/errors.ts';
import { LongText } from '../net/long-text.ts';
import type { Attachment } from './attachment.ts';
import type { Ending, Entry, TaskEvent } from './event.ts';
import type { Facts } from './facts.ts';
import { fold, isFinal, type Progress, stateOf, type TaskState } from './progress.ts';
import type { Rows, TaskRecord } from './rows.ts';
import type { TaskSpec } from './spec.ts';

// Readers that keep up are served from memory.
const RECENT_CHARS = 1 << 17;
const SHORT_PROMPT_CHARS = 4096;
const JOT_MS = 100;

export class Task {
  /** What the origin is waiting for right now, in words. Not stored. */
  waiting: string | undefined;
  #written: Progress;
  #recent: Entry[] = [];
  #recentChars = 0;
  #jotted: NodeJS.Timeout | undefined;
  readonly #shortPrompt: string | undefined;
  readonly #watchers = new Set<() => void>();

  constructor(
    readonly record: TaskRecord,
    private readonly rows: Rows,
    private readonly onClosed: (task: Task) => void,
    prompt?: string,
  ) {
    // A long one stays on disk, or a full queue could hold gigabytes.
    this.#shortPrompt = prompt && prompt.length < SHORT_PROMPT_CHARS ? prompt : undefined;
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
    return this.record.origin === this.rows.self;
  }
  get runsHere(): boolean {
    return this.record.executor === this.rows.self;
  }

  prompt(): string {
    return this.#shortPrompt ?? this.rows.prompt(this.record.row) ?? '';
  }

  attachments(): Attachment[] {
    const files: Attachment[] = [];
    for (let file = this.attachment(0); file; file = this.attachment(files.length)) files.push(file);
    return files;
  }

  attachment(index: number): Attachment | undefined {
    return this.spec.attached ? this.rows.attachment(this.record.row, index) : undefined;
  }

  entry(seq: number): Entry | undefined {
    return this.rows.entry(this.record.row, seq);
  }

  /**
   * The executor's events are shown only once they are on disk, so a crash never takes back one that a reader has.
   * The origin's copy is shown at once, since it can be fetched again.
   */
  append(event: TaskEvent): void {
    const entry = { seq: 0, at: Date.now(), ...event };
    entry.seq = this.#written.seq + 1;
    const body = JSON.stringify(entry);
    const progress = fold(this.#written, entry);
    this.#written = progress;
    this.rows.append(this.record.row, entry.seq, body);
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

  /** A closed task is loaded anew by each who asks for it, so another copy may have noted something since. */
  refresh(): void {
    if (this.closed) this.record.facts = this.rows.facts(this.id) ?? this.facts;
  }

  note(facts: Partial<Facts>): void {
    this.refresh();
    Object.assign(this.facts, facts);
    // These change the state with no event, and whoever polls for changes since a time must see that too.
    if (facts.verdict || facts.supersededBy) {
      this.#written = { ...this.#written, at: Date.now() };
      this.record.progress = { ...this.progress, at: this.#written.at };
    }
    this.#save();
    this.#announce();
  }

  /** For facts that a crash in the next moment may lose. A quick task then stores them only once, with its end. */
  jot(facts: Partial<Facts>): void {
    Object.assign(this.facts, facts);
    this.#jotted ??= setTimeout(() => this.#save(), JOT_MS);
  }

  waitFor(what: string | undefined): void {
    if (this.waiting === what) return;
    this.waiting = what;
    this.#announce();
  }

  durable(): Promise<void> {
    return this.rows.durable();
  }

  /** One page of the events after number `after`. */
  read(after: number): Entry[] {
    const last = this.progress.seq;
    if (after >= last) return [];
    const oldest = this.#recent[0]?.seq ?? last + 1;
    if (after + 1 >= oldest) return this.#recent.slice(after + 1 - oldest);
    const page = this.rows.page(this.record.row, after, last);
    if (page.length > 0) return page;
    throw new MeshError('not_found', `Task ${this.id} was forgotten while it was being read (limits.retention).`);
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

  *#replyPieces(last: number): Generator<string> {
    for (const entry of this.entries()) {
      if (entry.seq > last) return;
      if (entry.type === 'text') yield entry.text;
    }
  }

  #announce(): void {
    if (this.closed) this.onClosed(this);
    for (const watcher of this.#watchers) watcher();
  }

  #save(): void {
    clearTimeout(this.#jotted);
    this.#jotted = undefined;
    this.rows.save(this.record, this.#written);
  }
}
