// Tells the operator's own `webhook.url` of finished tasks and waiting approvals.
import { createHmac } from 'node:crypto';
import type { Secrets } from '../base/secrets.ts';
import type { Format } from './outbox.ts';
import type { Task } from './task.ts';

export interface OperatorWebhookParts {
  url: string;
  token: string | undefined;
  secret: string;
  /** This node's name. */
  node: string;
  secrets: Secrets;
}

// It may end up on a lock screen or in a chat, so it holds titles and no reply, command's detail or diff.
const LONGEST_LINE = 300;

/** A subtask's approvals and failures are told through its parent. */
export const concernsOperator = (task: Task): boolean => task.spec.door !== 'task';

function eventsOf(task: Task, line: (text: string) => string): { id: string; event: string; text: string }[] {
  const { id, address, state, spec, ending } = task;
  if (!task.finished) {
    return task.progress.approvals.map((approval) => ({
      id: `${id}/${approval.id}`,
      event: 'approval.waiting',
      text: `${approval.asker ?? address} needs approval ${approval.id}: ${line(approval.title)}`,
      approval: { id: approval.id, title: line(approval.title), reason: line(approval.reason) },
    }));
  }
  // A beat that went well is routine, and a task that goes on elsewhere has not ended for its user.
  if ((spec.door === 'heartbeat' && state === 'completed') || task.facts.supersededBy) return [];
  if (state === 'rejected' && !task.askedHere) return [];
  const why = ending?.error ? `\n${line(ending.error.message)}` : '';
  return [{ id: `${id}/end`, event: 'task.finished', text: `${address} ${state}: ${line(spec.title)}${why}` }];
}

export function operatorFormat({ url, token, secret, node, secrets }: OperatorWebhookParts): Format {
  const line = (text: string): string => secrets.mask(text).slice(0, LONGEST_LINE);
  return (task) => {
    const { id, state, spec, facts, progress, ending } = task;
    const about = {
      ...{ id, context_id: spec.context, agent: spec.agent, node: facts.executorName, state, title: line(spec.title) },
      error: ending?.error ? { code: ending.error.code, message: line(ending.error.message) } : null,
    };
    return eventsOf(task, line).map((event) => {
      const body = { version: 1, ...event, at: new Date(progress.at).toISOString(), from: node, task: about };
      const signature = createHmac('sha256', secret).update(JSON.stringify(body)).digest('hex');
      const headers = { 'x-webhook-signature': signature, ...(token && { authorization: `Bearer ${token}` }) };
      return { url, trusted: true, headers, body };
    });
  };
}
