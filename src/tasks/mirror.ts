import type { TaskEvent } from './event.ts';
import type { Task } from './task.ts';

/** Copies a subtask's approvals into the parent's log, from where they reach the person who started the root. */
export async function mirrorApprovals(
  child: Task,
  { task: parent, emit }: { task: Task; emit(event: TaskEvent): void },
  signal: AbortSignal,
): Promise<void> {
  const open = new Map(
    parent.progress.approvals.filter(({ task }) => task === child.id).map(({ id, title }) => [id, title]),
  );
  for await (const page of child.follow(child.facts.mirrored ?? 0, signal)) {
    for (const { seq, at, ...event } of page) {
      if (event.type === 'approval') {
        open.set(event.approval.id, event.approval.title);
        emit({
          ...event,
          approval: { ...event.approval, task: child.id, asker: event.approval.asker ?? child.address },
        });
      } else if (event.type === 'decision') {
        open.delete(event.approval ?? '');
        emit(event);
      } else continue;
      child.note({ mirrored: seq });
    }
  }
  for (const [approval, title] of open)
    emit({ type: 'decision', approval, title, allowed: false, reason: 'the subtask ended' });
}
