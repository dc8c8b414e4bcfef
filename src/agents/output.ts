import { MeshError } from '../base/errors.ts';
import type { TaskEvent } from '../tasks/event.ts';
import type { Task } from '../tasks/task.ts';

type TextKind = Extract<TaskEvent, { text: string }>['type'];

// Too short for a person to notice, and long enough to turn thousands of chunks into a few commits.
const COALESCE_MS = 15;
const LONGEST_TEXT = 1 << 16;

/** What an agent produces, on its way into the log: chunks are joined before they are numbered, and counted. */
export class Output {
  #kind: TextKind = 'text';
  #text = '';
  #bytes = 0;
  #timer: NodeJS.Timeout | undefined;
  #closed = false;

  constructor(
    private readonly task: Pick<Task, 'append'>,
    private readonly limit: number,
    private readonly onOverflow: (error: MeshError) => void,
  ) {}

  write(kind: TextKind, text: string): void {
    if (!this.admit(text)) return;
    if (kind !== this.#kind) this.#flush();
    this.#kind = kind;
    this.#text += text;
    while (this.#text.length > LONGEST_TEXT) this.#emitWhole(LONGEST_TEXT);
    this.#timer ??= setTimeout(() => {
      this.#timer = undefined;
      this.#emitWhole(this.#text.length);
    }, COALESCE_MS);
  }

  event(event: TaskEvent): void {
    // A decision is never dropped, or its approval would stay open.
    if (!this.admit(JSON.stringify(event)) && (this.#closed || event.type !== 'decision')) return;
    this.#flush();
    this.task.append(event);
  }

  /** Whatever the agent says after this is dropped. */
  close(): void {
    clearTimeout(this.#timer);
    this.#flush();
    this.#closed = true;
  }

  /** Counts `text` against the task's limit, and says whether it fits. */
  admit(text: string): boolean {
    if (this.#closed) return false;
    this.#bytes += Buffer.byteLength(text);
    return this.checkRoomFor(0);
  }

  /** The same for what the node holds only for a while. */
  checkRoomFor(bytes: number): boolean {
    if (this.#bytes + bytes <= this.limit) return true;
    this.onOverflow(new MeshError('too_large', `The agent's output passed ${this.limit} bytes (limits.task_output).`));
    return false;
  }

  /** Never cuts a surrogate pair, since a reader may encode each event by itself. */
  #emitWhole(length: number): void {
    const last = this.#text.charCodeAt(length - 1);
    this.#flush(last >= 0xd800 && last <= 0xdbff ? length - 1 : length);
  }

  #flush(length = this.#text.length): void {
    if (length > 0) this.task.append({ type: this.#kind, text: this.#text.slice(0, length) });
    this.#text = this.#text.slice(length);
  }
}
