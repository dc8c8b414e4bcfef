import type { TaskView, TaskWithReply } from '../../tasks/view.ts';
import { taskPath } from '../client.ts';
import type { Invocation } from '../command.ts';
import {
  addressOf,
  describeApproval,
  describeChanges,
  describeDenials,
  describeOutputs,
  howToAnswer,
  some,
} from '../report.ts';
import { spooled } from '../spool.ts';
import { printTable } from '../table.ts';
import { oneLine, plain, print, printStream, shortId } from '../terminal.ts';

function age(time: string): string {
  const seconds = Math.max(0, (Date.now() - Date.parse(time)) / 1000);
  const units = [
    [86_400, 'd'],
    [3600, 'h'],
    [60, 'm'],
  ] as const;
  const [size, unit] = units.find(([length]) => seconds >= length) ?? [1, 's'];
  return `${Math.floor(seconds / size)}${unit}`;
}

function usageOf({ usage }: TaskView): string {
  return [
    usage?.tokens && `${usage.tokens} tokens`,
    usage?.context_used && `${usage.context_used} tokens of context`,
    usage?.cost && `${usage.cost.amount} ${usage.cost.currency}`,
  ]
    .filter(Boolean)
    .join(', ');
}

export async function tasks({ client, home, options, json }: Invocation<{ limit?: string }>): Promise<void> {
  const query = new URLSearchParams({ limit: options.limit ?? (json ? '1000' : '20'), replies: json ? 'true' : '' });
  // With its replies the listing may be larger than one string can be.
  if (json) return printStream(await spooled(await client.open(`/api/tasks?${query}`), home.directory));
  const list = await client.get<TaskView[]>(`/api/tasks?${query}`);
  const rows = list.map((task) => [
    shortId(task.id),
    age(task.created_at),
    addressOf(task),
    task.kept ? `${task.state}, kept` : task.state,
    task.project ?? '',
    task.changes?.status ?? '',
    task.title,
  ]);
  const header = ['TASK', 'AGE', 'AGENT', 'STATE', 'PROJECT', 'CHANGES', 'PROMPT'];
  await printTable(header, rows, 'No tasks yet. `a2a-mesh run AGENT "a prompt"` starts one.');
}

function printTask(task: TaskWithReply): void {
  const facts = {
    task: task.id,
    prompt: task.title,
    agent: `${addressOf(task)}, asked by ${task.origin} ${age(task.created_at)} ago`,
    state: `${task.state}${task.cancel_pending ? ', with a cancel on its way' : ''}`,
    'subtask of': task.parent,
    'waiting for': task.waiting_for,
    'replaced by': task.superseded_by,
    project: task.project,
    'held back': some(task.held_back).join(', '),
    directory: task.directory,
    permissions: task.permissions,
    model: task.model,
    usage: usageOf(task),
    'exit code': task.exit_code?.toString(),
  };
  for (const [name, value] of Object.entries(facts)) if (value) print(`${name.padEnd(12)} ${oneLine(value)}`);
  if (task.reply) print(`\n${plain(task.reply).replaceAll('\r\n', '\n').trimEnd()}`);
  const notes = [
    ...(task.error ? [`Failed: ${task.error.message}`] : []),
    ...task.notices,
    ...describeDenials(task),
    ...task.approvals.flatMap((approval) => [describeApproval(approval), howToAnswer(approval)]),
    ...describeOutputs(task, Infinity),
    ...describeChanges(task),
  ];
  if (notes.length > 0) print(`\n${notes.join('\n')}`);
}

export async function show({ client, args, options, show: output }: Invocation<{ prompt?: boolean }>): Promise<void> {
  const [name = ''] = args;
  if (options.prompt) {
    const sent = await client.get<{ prompt: string }>(taskPath(name, '/prompt'));
    return output(sent, () => print(sent.prompt));
  }
  const task = await client.get<TaskWithReply>(taskPath(name));
  output(task, () => printTask(task));
}

export async function cancel({ client, args, show: output }: Invocation): Promise<void> {
  const task = await client.post<TaskView>(taskPath(args[0] ?? '', '/cancel'));
  const outcome = task.cancel_pending
    ? `The cancel is stored, and ${task.node} will get it as soon as it can.`
    : `Task ${shortId(task.id)} is ${task.state}, and nothing of it is running.`;
  output(task, () => print([outcome, ...describeChanges(task)].join('\n')));
}
