import { MeshError } from '../../base/errors.ts';
import type { Call } from '../../net/router.ts';
import type { Journal } from '../../tasks/journal.ts';
import type { Task } from '../../tasks/task.ts';
import type { Dialect } from './dialect.ts';

/** One JSON-RPC call. */
export interface Request {
  dialect: Dialect;
  params: unknown;
  /** The agent named in the URL. */
  address: string | undefined;
  /** The `Idempotency-Key` header. */
  key: string | undefined;
  signal: AbortSignal;
  /** Where this caller reaches the node. */
  baseUrl(): string;
}

/** The major and minor version that the caller names, if any. */
export function versionOf({ request, query }: Call): string | undefined {
  const named = String(request.headers['a2a-version'] || query.get('A2A-Version') || '');
  return named.split('.', 2).join('.') || undefined;
}

/** A task made through this node's `/a2a`. A real id comes first, so that no caller's own name can hide a task. */
export function visibleTask(journal: Journal, id: string): Task | undefined {
  const task = journal.find(id);
  return task?.askedHere && task.spec.door === 'a2a' ? task : journal.byAlias(id);
}

export function taskNamed(journal: Journal, id: string): Task {
  const task = visibleTask(journal, id);
  if (task) return task;
  throw new MeshError('not_found', `There is no task ${id}.`);
}
