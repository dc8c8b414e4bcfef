import { setImmediate as nextTurn } from 'node:timers/promises';
import type { Audit } from './audit.ts';
import { type Changes, isUnapplied } from './changes.ts';
import type { Journal } from './journal.ts';
import type { Outbox } from './outbox.ts';
import type { Origins } from './runner.ts';
import type { Task } from './task.ts';

export interface RetentionParts {
  journal: Journal;
  audit: Audit;
  changes: Changes;
  origins: Origins;
  outbox: Outbox;
  /** Deletes what the executor holds for a task. */
  forgetFiles(task: Task): Promise<void>;
}

/** Forgets what ended before `time`, except changes still waiting, kept slots and logs that an origin or a webhook has yet to get. */
export async function forgetOldTasks(parts: RetentionParts, time: number): Promise<void> {
  const { journal, audit, changes, origins } = parts;
  audit.forgetBefore(time);
  for (let page = journal.closedBefore(time, 0); page.length > 0; ) {
    const hosted = page.filter((task) => !task.askedHere);
    const wanted = new Set<string>();
    for (const origin of new Set(hosted.map((task) => task.record.origin))) {
      const ids = hosted.filter((task) => task.record.origin === origin).map((task) => task.id);
      for (const id of await origins.stillWanted(origin, ids)) wanted.add(id);
    }
    for (const task of page) {
      if (wanted.has(task.id) || (isUnapplied(task) && !task.facts.parent) || task.kept) continue;
      if (parts.outbox.owes(task)) continue;
      await changes.forget(task);
      if (task.runsHere) await parts.forgetFiles(task);
      journal.remove(task);
    }
    await nextTurn();
    page = journal.closedBefore(time, page.at(-1)?.record.row ?? 0);
  }
}
