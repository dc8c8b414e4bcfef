import type { AuditRow } from '../../tasks/audit.ts';
import type { Answer } from '../../tasks/event.ts';
import type { ApprovalView } from '../../tasks/view.ts';
import type { Invocation } from '../command.ts';
import { describeApproval, howToAnswer } from '../report.ts';
import { printTable } from '../table.ts';
import { oneLine, print, say, shortId } from '../terminal.ts';

export async function approvals({ client, show }: Invocation): Promise<void> {
  const list = await client.get<ApprovalView[]>('/api/approvals');
  show(list, () => {
    if (list.length === 0) say('Nothing is waiting for approval.');
    else print(list.map((approval) => `${describeApproval(approval)}\n${howToAnswer(approval)}`).join('\n\n'));
  });
}

async function answer({ client, args, show }: Invocation, decision: Omit<Answer, 'approval'>): Promise<void> {
  const approval = await client.post<ApprovalView>(`/api/approvals/${encodeURIComponent(args[0] ?? '')}`, decision);
  show(approval, () => print(`${decision.allow ? 'Approved' : 'Denied'}: ${oneLine(approval.title)}`));
}

export function approve(
  invocation: Invocation<{ forTask?: string | true; rest?: boolean; choice?: string }>,
): Promise<void> {
  const { forTask, rest, choice } = invocation.options;
  return answer(invocation, { allow: true, for_task: forTask, rest, choice });
}

export function deny(invocation: Invocation): Promise<void> {
  return answer(invocation, { allow: false });
}

type AuditOptions = Partial<Record<'agent' | 'trustLevel' | 'outcome' | 'since' | 'limit', string>>;

export async function audit({ client, options, show }: Invocation<AuditOptions>): Promise<void> {
  const { agent, trustLevel, outcome, since, limit } = options;
  const query = new URLSearchParams();
  for (const [name, value] of Object.entries({ agent, trust_level: trustLevel, outcome, since, limit })) {
    if (value !== undefined) query.set(name, value);
  }
  const list = await client.get<AuditRow[]>(`/admin/fs-audit?${query}`);
  const rows = list.map((row) => [
    `${row.at.slice(0, 19)}Z`,
    shortId(row.task_id),
    row.asked_by,
    row.agent,
    `${row.outcome} by ${row.decided_by}`,
    `${row.action}: ${row.detail}`,
  ]);
  await show(list, () =>
    printTable(['TIME', 'TASK', 'ASKED BY', 'AGENT', 'OUTCOME', 'WHAT'], rows, 'The audit has no such rows.'),
  );
}
