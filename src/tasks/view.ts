import type { Failure } from '../base/errors.ts';
import type { PermissionMode } from '../config/modes.ts';
import type { LongText } from '../net/long-text.ts';
import type { TaskOutput } from '../workspace/slot-files.ts';
import type { Approval, Usage } from './event.ts';
import type { Facts } from './facts.ts';
import { addressOf } from './placement.ts';
import type { Denial, TaskState } from './progress.ts';
import type { Offer } from './runner.ts';
import type { Task } from './task.ts';

export interface AgentView
  extends Pick<Offer, 'node' | 'description' | 'labels' | 'local' | 'healthy' | 'max_tasks' | 'inbox'> {
  name: string;
  address: string;
}

export function agentView(offer: Offer): AgentView {
  const { agent: name, node, description, labels, local, healthy, max_tasks, inbox } = offer;
  return { name, node, address: addressOf(offer), description, labels, local, healthy, max_tasks, inbox };
}

export interface ApprovalView extends Omit<Approval, 'task' | 'asker'> {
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
  /** The task that delegated it. */
  parent: string | null;
  /** The program that sent it through the operator API, if that gave its name. */
  client: string | null;
  state: TaskState;
  title: string;
  project: string | null;
  /** The tree on this node that it took. */
  workspace: string | null;
  error: Failure | null;
  changes: NonNullable<Facts['changes']> | null;
  /** Whether the agent committed, and why its commits were left out if they were. */
  commits: { made: boolean; dropped: string | null };
  held_back: string[];
  approvals: ApprovalView[];
  denied: Denial[];
  notices: string[];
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

export interface TaskWithReply<Reply = string> extends TaskView {
  reply: Reply;
}

function approvalView(task: Task, { task: _, asker = task.address, ...approval }: Approval): ApprovalView {
  const [agent = '', node = ''] = asker.split('@');
  return { ...approval, task_id: task.id, agent, node };
}

export function viewOf(task: Task): TaskView {
  const { spec, facts, progress, finished, ending } = task;
  return {
    id: task.id,
    context_id: spec.context,
    agent: spec.agent,
    node: facts.executorName,
    origin: facts.originName,
    parent: facts.parent ?? null,
    client: facts.caller?.client ?? null,
    state: task.state,
    title: spec.title,
    project: spec.tree?.name ?? null,
    workspace: task.record.root,
    error: ending?.error ?? null,
    changes: facts.changes ?? null,
    commits: { made: Boolean(ending?.result?.tip), dropped: ending?.result?.dropped ?? null },
    held_back: facts.heldBack ?? [],
    approvals: finished ? [] : progress.approvals.map((approval) => approvalView(task, approval)),
    denied: progress.denied,
    notices: progress.notices,
    waiting_for: (!finished && task.waiting) || null,
    cancel_pending: Boolean(facts.cancelRequested) && (!task.closed || task.kept),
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

export function viewWithReply(task: Task): TaskWithReply<string | LongText> {
  return { ...viewOf(task), reply: task.replyToSend() };
}
