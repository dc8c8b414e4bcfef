import { failureOf } from '../base/errors.ts';
import type { Log } from '../base/log.ts';
import type { Database } from '../store/database.ts';
import type { Journal } from './journal.ts';
import type { Runner } from './runner.ts';
import type { Task } from './task.ts';

export interface ReleaseParts {
  database: Database;
  journal: Journal;
  log: Log;
}

/** An executor that has left the mesh, or has forgotten the task, holds nothing for it. */
const NOTHING_HELD = ['revoked', 'not_found'];

/** Cancels of kept tasks. Each is stored until the executor has let go of the slot, however long it is away. */
export class Releases {
  readonly #underWay = new Map<string, Promise<void>>();

  constructor(
    private readonly parts: ReleaseParts,
    private readonly runnerOf: (task: Task) => Runner,
  ) {}

  resume(): void {
    for (const { task: id } of this.parts.database.all<{ task: string }>('SELECT task FROM releases')) {
      const task = this.parts.journal.find(id);
      if (task) void this.request(task);
    }
  }

  /** Never rejects. One that fails stays stored, for the next cancel or start. */
  request(task: Task): Promise<void> {
    return this.#underWay.getOrInsertComputed(task.id, () => this.#release(task));
  }

  async #release(task: Task): Promise<void> {
    const { database, log } = this.parts;
    task.note({ cancelRequested: true });
    database.write('INSERT OR IGNORE INTO releases VALUES (?)', task.id);
    const failure = await this.runnerOf(task).release(task).catch(failureOf);
    this.#underWay.delete(task.id);
    if (failure && !NOTHING_HELD.includes(failure.code))
      return log.warn({ task: task.id, ...failure }, 'a kept slot could not be let go');
    task.note({ releasedAt: Date.now() });
    database.write('DELETE FROM releases WHERE task = ?', task.id);
  }
}
