import type { Task } from '../../tasks/task.ts';
import type { Dialect, Outline, Part } from './dialect.ts';

function statusParts(task: Task): Part[] {
  const { error } = task.ending ?? {};
  if (error) return [{ text: error.message }];
  if (task.state !== 'input-required') return [];
  return task.progress.approvals.flatMap(({ id, title, detail, reason, choices }) => {
    const numbered = choices.map((name, index) => `${index + 1} (${name})`).join(', ');
    const approve = choices.length > 0 ? `"approve ${id} N", where N is one of ${numbered},` : `"approve ${id}"`;
    return [
      {
        text: `${task.spec.agent} needs approval (${reason}): ${title}\n${detail}\nAnswer ${approve} or "deny ${id}".`,
      },
      { data: { approval: id, title, detail, reason, choices } },
    ];
  });
}

export function outlineOf(task: Task, dialect: Dialect): Outline {
  const { spec, facts, progress, ending } = task;
  const parts = statusParts(task);
  return {
    id: (dialect.version === '0.1' && task.record.alias) || task.id,
    context: spec.context,
    state: task.state,
    timestamp: new Date(progress.at).toISOString(),
    message:
      parts.length > 0
        ? {
            id: `${task.id}-${ending ? 'end' : progress.approvals.map(({ id }) => id).join('-')}`,
            role: 'agent',
            parts,
          }
        : undefined,
    metadata: {
      agent: spec.agent,
      node: facts.executorName,
      error_code: ending?.error?.code,
      exit_code: ending?.exit_code,
      notices: progress.notices.length > 0 ? progress.notices : undefined,
      denied: progress.denied.length > 0 ? progress.denied : undefined,
    },
  };
}
