import { setImmediate as nextTurn } from 'node:timers/promises';
import type { Log } from '../base/log.ts';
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
  log: Log;
  /** Deletes what the executor holds for a task. */
  forgetFiles(task: Task): Promise<void>;
}

/** Changes that wait, a kept slot, a webhook that has yet to hear, and a parent that may still look at it. */
function isNeeded(task: Task, { journal, outbox }: RetentionParts): boolean {
  const { parent } = task.facts;
  const isAwaited = parent ? journal.find(parent)?.closed === false : isUnapplied(task);
  return isAwaited || task.kept || outbox.owes(task);
}

async function forget(task: Task, { journal, changes, forgetFiles }: RetentionParts): Promise<void> {
  await changes.forget(task);
  if (task.runsHere) await forgetFiles(task);
  journal.remove(task);
}

/** Forgets what ended before `time`, unless this node needs it or its origin has yet to store it. */
export async function forgetOldTasks(parts: RetentionParts, time: number): Promise<void> {
  const { journal, audit, origins, log } = parts;
  audit.forgetBefore(time);
  for (let page = journal.closedBefore(time, 0); page.length > 0;) {
    const hosted = page.filter((task) => !task.askedHere);
    const wanted = new Set<string>();
    for (const origin of new Set(hosted.map((task) => task.record.origin))) {
      const ids = hosted.filter((task) => task.record.origin === origin).map((task) => task.id);
      for (const id of await origins.stillWanted(origin, ids)) wanted.add(id);
    }
    for (const task of page) {
      if (wanted.has(task.id) || isNeeded(task, parts)) continue;
      // One that cannot be removed stays for the next sweep, and must not keep all later ones too.
      await forget(task, parts).catch((err) => log.warn({ err, task: task.id }, 'an old task could not be removed'));
    }
    await nextTurn();
    page = journal.closedBefore(time, page.at(-1)?.record.row ?? 0);
  }
}
