import type { Task } from '../../tasks/task.ts';
import { fileArtifact, historyOf, replyArtifact } from './contents.ts';
import type { Dialect } from './dialect.ts';
import { outlineOf } from './outline.ts';

export const isSettled = (task: Task): boolean => task.finished || task.state === 'input-required';

export interface StreamOptions {
  historyLength?: number | undefined;
  /** It stays open while the task waits for an answer, which may come by another call. */
  toTheEnd?: boolean;
}

/** A stream's items: the task, its reply from the start, and each change of state until it ends or needs an answer. */
export async function* streamItems(
  task: Task,
  dialect: Dialect,
  signal: AbortSignal,
  { historyLength, toTheEnd }: StreamOptions,
): AsyncGenerator<object> {
  const isOver = (): boolean => (toTheEnd ? task.finished : isSettled(task));
  const first = outlineOf(task, dialect);
  // A task that has already settled is shown in order all the same: its text first, then its state.
  let shown = isOver() ? { ...first, state: 'working' as const, message: undefined } : first;
  yield dialect.opening(shown, { history: historyOf(task, historyLength) });
  let [seen, text, append] = [0, '', false];
  /** A reply that has begun gets a last chunk even if no text is left for it. */
  function textSoFar(outline: typeof first, lastChunk: boolean): object[] {
    if (!text && !(lastChunk && append)) return [];
    const chunk = dialect.chunk(outline, replyArtifact(text), append, lastChunk);
    [text, append] = ['', true];
    return [chunk];
  }
  for await (const page of task.follow(0, signal)) {
    seen += page.length;
    const outline = outlineOf(task, dialect);
    const isCurrent = seen === task.progress.seq;
    const final = isCurrent && isOver();
    const wasWaiting = shown.state === 'input-required' && outline.state !== 'input-required';
    if (wasWaiting || (shown.state === 'submitted' && task.progress.started)) {
      shown = { ...outline, state: 'working', message: undefined };
      yield dialect.status(shown, false);
    }
    for (const entry of page) {
      if (entry.type === 'text') text += entry.text;
      if (entry.type !== 'file') continue;
      yield* textSoFar(outline, false);
      yield dialect.chunk(outline, fileArtifact(task, entry), false, true);
    }
    yield* textSoFar(outline, final && task.finished);
    if (final) return yield dialect.status(outline, true);
    if (isCurrent && outline.state === 'input-required' && outline.message?.id !== shown.message?.id) {
      shown = outline;
      yield dialect.status(outline, false);
    }
  }
}
