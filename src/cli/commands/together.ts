import { readFileSync } from 'node:fs';
import { MeshError, messageOf } from '../../base/errors.ts';
import { utf8 } from '../../base/text.ts';
import type { HeartbeatView } from '../../collab/heartbeat.ts';
import type { PipelineRequest } from '../../doors/operator/collab-routes.ts';
import { type Invocation, placeOf } from '../command.ts';
import { describeDenials } from '../report.ts';
import { counted, print, say, shortId } from '../terminal.ts';
import { type SendOptions, seeThrough, wordsOrStdin } from './run.ts';

export async function tell({ client, args: [address, ...words], show }: Invocation): Promise<void> {
  const sent = await client.post<{ to: string }>('/api/messages', { address, text: await wordsOrStdin(words) });
  show(sent, () => print(`The message is stored, and ${sent.to} will read it at its next heartbeat.`));
}

function describeHeartbeat(view: HeartbeatView): string {
  const { last_beat: last, next_beat: next, budget, waiting_result: waiting } = view;
  const time = (iso: string): string => new Date(iso).toLocaleString();
  const idle = view.enabled ? 'when there is news' : 'never: heartbeat.enabled is false';
  const used = `${budget.turns} of ${budget.max_turns} turns and ${budget.tokens} of ${budget.max_tokens} tokens today`;
  const lines = [
    `last beat  ${last ? `${time(last.at)}, ${last.state} (task ${shortId(last.task)})` : 'none yet'}`,
    `next beat  ${next ? time(next) : idle}`,
    `inbox      ${counted(view.unread, 'unread message')}`,
    `budget     ${used}${budget.spent ? ': the cap is reached, so it sleeps until tomorrow' : ''}`,
    ...(budget.unmetered_turns > 0
      ? [
          `           ${counted(budget.unmetered_turns, 'turn')} reported no tokens, so only the cap on turns holds those`,
        ]
      : []),
    ...(waiting
      ? [`changes    waiting: \`a2a-mesh diff ${shortId(waiting)}\`, then \`a2a-mesh apply ${shortId(waiting)}\``]
      : []),
    ...view.unmerged_subtasks.map((id) => `subtask    not merged: \`a2a-mesh diff ${shortId(id)}\``),
    ...describeDenials(view),
    ...(view.last_error ? [`last error ${view.last_error}`] : []),
  ];
  return [view.agent, ...lines].join('\n  ');
}

export async function heartbeat({ client, show }: Invocation): Promise<void> {
  const views = await client.get<HeartbeatView[]>('/api/heartbeats');
  show(views, () => {
    if (views.length === 0) say('No agent on this node has `heartbeat: true`.');
    else print(views.map(describeHeartbeat).join('\n\n'));
  });
}

function readPipelineFile(path: string): string {
  try {
    return utf8(readFileSync(path), 'It');
  } catch (error) {
    throw new MeshError('bad_request', `Cannot read ${path}: ${messageOf(error)}`);
  }
}

/** `pipeline run`. */
export async function run(invocation: Invocation<SendOptions & { var?: string[] }>): Promise<void> {
  const { client, args, options } = invocation;
  const [source = ''] = args;
  const variables = (options.var ?? []).map((pair) => {
    const [, name, value] = /^([^=]+)=(.*)$/s.exec(pair) ?? [];
    if (name === undefined) throw new MeshError('bad_request', `--var takes NAME=VALUE, not ${pair}.`);
    return [name, value];
  });
  const request: PipelineRequest = {
    ...placeOf(options),
    source,
    text: readPipelineFile(source),
    variables: Object.fromEntries(variables),
  };
  await seeThrough(invocation, client.post('/api/pipelines', request));
}
