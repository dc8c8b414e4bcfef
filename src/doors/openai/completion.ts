// A task as a chat completion: whole, or as a stream of chunks.
import type { Entry } from '../../tasks/event.ts';
import type { Task } from '../../tasks/task.ts';
import { refusalOfTask } from './errors.ts';

const CUT_SHORT: Partial<Record<string, string>> = {
  token_limit: 'length',
  call_limit: 'length',
  agent_refused: 'content_filter',
};

/** Undefined unless the task has ended with what OpenAI counts as a reply. */
export function finishReasonOf({ state, ending }: Task): string | undefined {
  return state === 'completed' ? 'stop' : CUT_SHORT[ending?.error?.code ?? ''];
}

function headOf(task: Task, object: string): object {
  return { id: `chatcmpl-${task.id}`, object, created: Math.floor(task.record.createdAt / 1000), model: task.address };
}

/** Agents report one total, if any. */
function usageOf(task: Task): object {
  const tokens = task.ending?.usage?.tokens ?? 0;
  return { prompt_tokens: 0, completion_tokens: tokens, total_tokens: tokens };
}

/** What OpenAI's format has no place for. */
function extraOf({ id, progress: { denied, notices } }: Task): object {
  return { a2a_mesh: { task_id: id, denied, notices } };
}

export function completionOf(task: Task): object {
  const message = { role: 'assistant', content: task.replyToSend(), refusal: null };
  return {
    ...headOf(task, 'chat.completion'),
    choices: [{ index: 0, message, logprobs: null, finish_reason: finishReasonOf(task) }],
    usage: usageOf(task),
    ...extraOf(task),
  };
}

function deltasOf(entry: Entry): object[] {
  if (entry.type === 'text') return [{ content: entry.text }];
  return entry.type === 'thought' ? [{ reasoning_content: entry.text }] : [];
}

/** The frames of the stream, a page of the log at a time. A failure is the last frame. */
export async function* framesOf(task: Task, includeUsage: boolean, signal: AbortSignal): AsyncGenerator<object[]> {
  const head = { ...headOf(task, 'chat.completion.chunk'), usage: includeUsage ? null : undefined };
  const chunk = (delta: object, finish_reason: string | null = null): object => ({
    ...head,
    choices: [{ index: 0, delta, logprobs: null, finish_reason }],
  });
  yield [chunk({ role: 'assistant', content: '' })];
  for await (const page of task.follow(0, signal)) yield page.flatMap(deltasOf).map((delta) => chunk(delta));
  const reason = finishReasonOf(task);
  if (!reason) yield [refusalOfTask(task).body];
  else {
    yield [{ ...chunk({}, reason), ...extraOf(task) }];
    if (includeUsage) yield [{ ...head, choices: [], usage: usageOf(task) }];
  }
}
