// UUIDs that keep the database's indexes cheap: with wholly random ones, each task rewrites a page of its own.
import { randomUUID } from 'node:crypto';

// About what one page of the index holds, and few enough that their first eight digits hardly ever repeat.
const LONGEST_RUN = 32;
const SHARED_DIGITS = 3;

let run = { second: 0, digits: '', length: 0 };

/** Random, so that a few digits name it, except that a run of them made in one second starts alike. */
export function newTaskId(): string {
  const [id, second] = [randomUUID(), Math.floor(Date.now() / 1000)];
  if (second !== run.second || run.length++ === LONGEST_RUN)
    run = { second, digits: id.slice(0, SHARED_DIGITS), length: 1 };
  return run.digits + id.slice(SHARED_DIGITS);
}

/** Starts with the time. */
export function newContextId(): string {
  const time = Date.now().toString(16).padStart(12, '0');
  return `${time.slice(0, 8)}-${time.slice(8)}-7${randomUUID().slice(15)}`;
}
