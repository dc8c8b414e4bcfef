// UUIDs that keep the database's indexes cheap: with wholly random ones, each task rewrites a page of its own.
import { randomUUID } from 'node:crypto';

let shared = { second: 0, digits: '' };

/** Random, so that a few digits name it, except that those made in one second share their first two. */
export function newTaskId(): string {
  const [id, second] = [randomUUID(), Math.floor(Date.now() / 1000)];
  if (second !== shared.second) shared = { second, digits: id.slice(0, 2) };
  return shared.digits + id.slice(2);
}

/** Starts with the time. */
export function newContextId(): string {
  const time = Date.now().toString(16).padStart(12, '0');
  return `${time.slice(0, 8)}-${time.slice(8)}-7${randomUUID().slice(15)}`;
}
