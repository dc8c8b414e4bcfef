import type { Failure } from '../../base/errors.ts';
import type { Task } from '../../tasks/task.ts';

/** acp-bridge knows only a text or an error. An agent that was refused and then said nothing has no text to give. */
export function failureForBridge(task: Task): Failure | undefined {
  if (!task.finished) return undefined;
  if (task.state !== 'completed')
    return task.ending?.error ?? { code: 'task_ended', message: 'The task was cancelled.' };
  const denial = task.progress.denied.at(-1);
  if (!denial || task.progress.replyLength > 0) return undefined;
  return {
    code: 'denied',
    message: `${task.spec.agent} gave no reply after "${denial.title}" was refused: ${denial.reason}.`,
  };
}
