// SQLite takes a log that was cut short for one whose last write was torn, and drops the rest without a word. But the
// log shrinks only at a clean stop, so no crash leaves it shorter than it was at a sync. This file notes that length.
import { constants, existsSync, fdatasyncSync, openSync, readFileSync, rmSync, statSync, writeSync } from 'node:fs';
import { MeshError } from '../base/errors.ts';

// Of one width, so that a note is a single write in place.
const DIGITS = 16;

const noteOf = (database: string): string => `${database}-synced`;

/** Call it before SQLite opens the database, which would write over what is left of the log. */
export function checkLogLength(database: string): void {
  const [log, note] = [`${database}-wal`, noteOf(database)];
  if (!existsSync(database) || !existsSync(note)) return;
  const synced = Number(readFileSync(note, 'latin1')) || 0;
  const length = statSync(log, { throwIfNoEntry: false })?.size;
  if ((length ?? 0) >= synced) return;
  const problem = length === undefined ? 'is missing' : `has been cut short, from ${synced} bytes to ${length}`;
  const next = `Put it back, or delete ${note} to go on without them. A task that had begun may then run again`;
  throw new MeshError('damaged_state', `${log} ${problem}, and the latest changes to tasks were in it. ${next}.`);
}

export class SyncedLength {
  readonly #path: string;
  readonly #file: number;
  #length = 0;

  /** A note that an earlier database left behind is replaced for good. */
  constructor(database: string, length: number) {
    this.#path = noteOf(database);
    this.#file = openSync(this.#path, constants.O_WRONLY | constants.O_CREAT, 0o600);
    this.#write(length);
    fdatasyncSync(this.#file);
  }

  /** Not synced: a power cut then leaves an older note, which claims less. The log soon stops growing, and so does this. */
  note(length: number): void {
    if (length > this.#length) this.#write(length);
  }

  /** Before the log is emptied. */
  remove(): void {
    this.#write(0);
    fdatasyncSync(this.#file);
    rmSync(this.#path, { force: true });
    // A sync that is still under way must not bring its length back.
    this.#length = Infinity;
  }

  #write(length: number): void {
    writeSync(this.#file, String(length).padStart(DIGITS), 0);
    this.#length = length;
  }
}
