import type { ErrorCode, Failure } from '../../base/errors.ts';
import { statusOf } from '../../net/http.ts';
import type { Task } from '../../tasks/task.ts';

export interface Refusal {
  status: number;
  /** True only when the agent has certainly not run, and waiting may help. */
  retry: boolean;
  body: { error: { message: string; type: string; param: string | null; code: string } };
}

const PASSING: ErrorCode[] = ['queue_full', 'rate_limited', 'node_stopped'];
const FAILED_STATUS: Partial<Record<ErrorCode, number>> = { denied: 403, task_ended: 409, timeout: 504 };

function refusal({ code, message }: Failure, status: number, retry: boolean): Refusal {
  const type = status >= 500 ? 'server_error' : status === 429 ? 'rate_limit_error' : 'invalid_request_error';
  const cause = code === 'unknown_agent' ? { param: 'model', code: 'model_not_found' } : { param: null, code };
  return { status, retry, body: { error: { message, type, ...cause } } };
}

/** For a request that no agent was given. */
export function refusalOf(failure: Failure): Refusal {
  return refusal(failure, statusOf(failure.code), PASSING.includes(failure.code));
}

/** For a finished task that did not complete. */
export function refusalOfTask(task: Task): Refusal {
  const failure = task.ending?.error ?? { code: 'task_ended', message: `Task ${task.id} was cancelled.` };
  return task.state === 'rejected' ? refusalOf(failure) : refusal(failure, FAILED_STATUS[failure.code] ?? 502, false);
}
