import { MeshError } from '../base/errors.ts';
import type { Received } from '../workspace/executor.ts';
import type { Task } from './task.ts';

/** A task's tree as the executor knows it. */
export function receivedOf(task: Task): Received {
  if (!task.spec.tree) throw new MeshError('bad_request', `Task ${task.id} has no tree.`);
  return { task: task.id, origin: task.record.origin, manifest: task.spec.tree };
}
