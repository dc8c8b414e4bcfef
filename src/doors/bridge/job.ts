import type { Notification } from '../../tasks/courier.ts';
import type { Task } from '../../tasks/task.ts';
import { failureForBridge } from './outcome.ts';

export interface Callback {
  url: string;
  meta: Record<string, unknown>;
}

// What fits one chat message, which is where acp-bridge's generic callbacks end up.
const PART_CHARS = 1800;

export function statusOf(task: Task): string {
  if (task.finished) return failureForBridge(task) ? 'failed' : 'completed';
  return task.state === 'submitted' ? 'pending' : 'running';
}

function toolsOf(task: Task): string[] {
  const titles = new Map<string, string>();
  for (const entry of task.entries()) if (entry.type === 'tool') titles.set(entry.id, entry.title);
  return [...titles.values()];
}

/** A task as acp-bridge shows a job. */
export function jobOf(task: Task): object {
  const { spec, record, progress, facts } = task;
  const job = {
    job_id: task.id,
    agent: spec.agent,
    session_id: spec.context,
    status: statusOf(task),
    created_at: record.createdAt / 1000,
  };
  if (!task.finished) return job;
  return {
    ...job,
    result: task.replyToSend(),
    error: failureForBridge(task)?.message ?? '',
    tools: toolsOf(task),
    duration: (progress.at - (progress.started?.at ?? progress.at)) / 1000,
    changes: facts.changes,
  };
}

/** The reply in parts of whole characters. Even an empty one has a part. */
function* partsOf(task: Task): Generator<string> {
  let [part, length] = ['', 0];
  for (const entry of task.entries()) {
    if (entry.type !== 'text') continue;
    for (const character of entry.text) {
      if (length === PART_CHARS) {
        yield part;
        [part, length] = ['', 0];
      }
      part += character;
      length++;
    }
  }
  yield part;
}

export function* jobCallbacks(task: Task, { url, meta }: Callback): Generator<Notification> {
  if (!task.finished) return;
  if (meta.format !== 'generic') return yield { url, headers: {}, body: { ...jobOf(task), ...meta } };
  const about = {
    agent: task.spec.agent,
    job_id: task.id,
    status: statusOf(task),
    error: failureForBridge(task)?.message ?? '',
  };
  let [part, total_parts] = [0, 0];
  for (const _ of partsOf(task)) total_parts++;
  for (const text of partsOf(task)) {
    yield { url, headers: {}, body: { ...about, message: text || about.error, part: ++part, total_parts } };
  }
}
