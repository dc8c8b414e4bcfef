import type { Failure } from '../base/errors.ts';
import type { PermissionMode } from '../config/modes.ts';
import type { TaskOutput } from '../workspace/slot-files.ts';
import type { Approval, Usage } from './event.ts';
import type { Denial, TaskState } from './progress.ts';
import type { Facts, Task } from './task.ts';

export interface ApprovalView extends Approval {
  task_id: string;
  agent: string;
  node: string;
}

/** A task as the operator API and `--json` show it. */
export interface TaskView {
  id: string;
  context_id: string;
  agent: string;
  node: string;
  origin: string;
  state: TaskState;
  title: string;
  project: string | null;
  /** The tree on this node that it took. */
  workspace: string | null;
  error: Failure | null;
  changes: NonNullable<Facts['changes']> | null;
  held_back: string[];
  approvals: ApprovalView[];
  denied: Denial[];
  waiting_for: string | null;
  cancel_pending: boolean;
  superseded_by: string | null;
  permissions: PermissionMode | null;
  directory: string | null;
  outputs: TaskOutput[];
  kept: boolean;
  exit_code: number | null;
  model: string | null;
  usage: Usage | null;
  created_at: string;
  updated_at: string;
}

export interface TaskWithReply extends TaskView {
  reply: string;
}

export function viewOf(task: Task): TaskView {
  const { spec, facts, progress, finished, ending } = task;
  const place = { agent: spec.agent, node: facts.executorName };
  return {
    id: task.id,
    context_id: spec.context,
    ...place,
    origin: facts.originName,
    state: task.state,
    title: spec.title,
    project: spec.tree?.name ?? null,
    workspace: task.record.root,
    error: ending?.error ?? null,
    changes: facts.changes ?? null,
    held_back: facts.heldBack ?? [],
    approvals: finished ? [] : progress.approvals.map((approval) => ({ ...approval, task_id: task.id, ...place })),
    denied: progress.denied,
    waiting_for: (!finished && task.waiting) || null,
    cancel_pending: Boolean(facts.cancelRequested) && !task.closed,
    superseded_by: facts.supersededBy ?? null,
    permissions: progress.started?.permissions ?? null,
    directory: progress.started?.directory ?? null,
    outputs: ending?.outputs ?? [],
    kept: task.kept,
    exit_code: ending?.exit_code ?? null,
    model: ending?.model ?? null,
    usage: ending?.usage ?? null,
    created_at: new Date(task.record.createdAt).toISOString(),
    updated_at: new Date(progress.at).toISOString(),
  };
}

export function viewWithReply(task: Task): TaskWithReply {
  return { ...viewOf(task), reply: task.reply() };
}
