// What the node keeps on disk: SQLite for tasks, and small JSON files for what a person may read.
import { fdatasync, fdatasyncSync, fstatSync, openSync } from 'node:fs';
import { DatabaseSync, type StatementSync } from 'node:sqlite';
import { setImmediate as nextTurn } from 'node:timers/promises';
import { promisify } from 'node:util';
import { MeshError, messageOf } from '../base/errors.ts';
import { MIGRATIONS } from './migrations.ts';
import { checkLogLength, SyncedLength } from './synced-length.ts';

export type SqlValue = string | number | null;

const SQLITE = { busy: 5, corrupt: 11, notADatabase: 26 };

const syncData = promisify(fdatasync);

// Writes that nobody waits for ride along with the next commit, or get their own after this long.
const UNHURRIED_COMMIT_MS = 50;
// A node that was just stopped holds its lock until its process is gone.
const LOCK_WAIT_MS = 1000;

/**
 * One connection with group commit. A write joins the open transaction and can be read back at once; `durable()`
 * tells when it is on disk. Writes made without an await between them are committed together or not at all.
 *
 * `synchronous=FULL` is `NORMAL` plus a sync of the write-ahead log after each commit. That sync is made here, off the
 * event loop, so that a slow disk holds up no ping.
 */
export class Database {
  readonly #sqlite: DatabaseSync;
  readonly #statements = new Map<string, StatementSync>();
  #unhurried: NodeJS.Timeout | undefined;
  readonly #wal: number;
  readonly #syncedLength: SyncedLength;
  #isSynced = false;
  #syncing: Promise<void> = Promise.resolve();
  #next: Promise<void> | undefined;

  /**
   * `onFailure` must end the process: memory is then ahead of the disk, and only a restart makes them agree.
   * `onDamage` hears of each damaged page that a read meets. Other tasks can still be read.
   */
  constructor(
    private readonly path: string,
    private readonly onFailure: (error: MeshError) => never,
    private readonly onDamage?: (error: MeshError) => void,
  ) {
    try {
      checkLogLength(path);
      this.#sqlite = new DatabaseSync(path, { timeout: LOCK_WAIT_MS });
      // The exclusive lock also keeps a second node off this home, and the system frees it after a crash.
      this.#sqlite.exec('PRAGMA locking_mode=EXCLUSIVE; PRAGMA journal_mode=WAL; PRAGMA synchronous=NORMAL');
      this.#migrate();
      this.#wal = openSync(`${path}-wal`, 'r+');
      fdatasyncSync(this.#wal);
      this.#syncedLength = new SyncedLength(path, fstatSync(this.#wal).size);
    } catch (error) {
      throw this.#explain(error);
    }
  }

  get<Row>(sql: string, ...values: SqlValue[]): Row | undefined {
    try {
      return this.#prepared(sql).get(...values) as Row | undefined;
    } catch (error) {
      throw this.#explain(error);
    }
  }

  all<Row>(sql: string, ...values: SqlValue[]): Row[] {
    try {
      return this.#prepared(sql).all(...values) as Row[];
    } catch (error) {
      throw this.#explain(error);
    }
  }

  /** Returns the id of the last row inserted. */
  write(sql: string, ...values: SqlValue[]): number {
    try {
      if (!this.#unhurried) {
        this.#sqlite.exec('BEGIN');
        this.#unhurried = setTimeout(() => void this.durable(), UNHURRIED_COMMIT_MS);
      }
      return Number(this.#prepared(sql).run(...values).lastInsertRowid);
    } catch (error) {
      return this.#fail(error);
    }
  }

  /** Resolves once everything written so far is on disk. All who ask while a sync is under way share the next one. */
  durable(): Promise<void> {
    this.#next ??= this.#syncing.then(nextTurn).then(() => {
      this.#next = undefined;
      this.#commit();
      if (this.#isSynced) return;
      this.#isSynced = true;
      this.#syncing = this.#sync().catch((error) => this.#fail(error));
      return this.#syncing;
    });
    return this.#next;
  }

  /** For the last moment of the process. It empties the log, so that a copy of the one file is a whole backup. */
  flush(): void {
    this.#commit();
    fdatasyncSync(this.#wal);
    this.#syncedLength.remove();
    this.#execute('PRAGMA wal_checkpoint(TRUNCATE)');
  }

  async #sync(): Promise<void> {
    const synced = syncData(this.#wal);
    // Measured while the disk works, and before anything more can be written.
    const { size } = fstatSync(this.#wal);
    await synced;
    this.#syncedLength.note(size);
  }

  #commit(): void {
    if (!this.#unhurried) return;
    clearTimeout(this.#unhurried);
    this.#unhurried = undefined;
    this.#isSynced = false;
    this.#execute('COMMIT');
  }

  #execute(sql: string): void {
    try {
      this.#sqlite.exec(sql);
    } catch (error) {
      this.#fail(error);
    }
  }

  #fail(error: unknown): never {
    return this.onFailure(this.#explain(error));
  }

  #explain(error: unknown): MeshError {
    if (error instanceof MeshError) return error;
    // The low byte of an extended result code is its kind.
    const code = ((error as { errcode?: number }).errcode ?? 0) & 0xff;
    if (code === SQLITE.busy) {
      const otherwise = `If there is none, close the program that has ${this.path} open.`;
      return new MeshError(
        'node_running',
        `A node is already running in this home. \`a2a-mesh down\` stops it. ${otherwise}`,
      );
    }
    const isDamage = code === SQLITE.corrupt || code === SQLITE.notADatabase;
    const next = isDamage
      ? 'Restore it from a backup, or move it and its -wal file away to start with no tasks'
      : "Check the disk's free space and the file's permissions, then start the node";
    const explained = new MeshError('damaged_state', `Cannot use ${this.path}: ${messageOf(error)}. ${next}.`);
    if (isDamage) this.onDamage?.(explained);
    return explained;
  }

  #prepared(sql: string): StatementSync {
    return this.#statements.getOrInsertComputed(sql, () => this.#sqlite.prepare(sql));
  }

  #migrate(): void {
    const version = this.get<{ user_version: number }>('PRAGMA user_version')?.user_version ?? 0;
    if (version > MIGRATIONS.length)
      throw new MeshError('damaged_state', `A newer a2a-mesh wrote ${this.path}. Upgrade a2a-mesh.`);
    const steps = MIGRATIONS.slice(version).join('');
    this.#sqlite.exec(`BEGIN EXCLUSIVE; ${steps} PRAGMA user_version=${MIGRATIONS.length}; COMMIT`);
  }
}
