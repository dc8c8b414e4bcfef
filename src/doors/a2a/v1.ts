import { z } from 'zod';
import {
  type Contents,
  type Dialect,
  fields,
  historyLength,
  type Message,
  type Outline,
  optionalId,
  parts,
  REPLY_ID,
} from './dialect.ts';

const idsOf = (outline: Outline): object => ({ taskId: outline.id, contextId: outline.context });

function message(outline: Outline, { id, role, parts }: Message): object {
  return { messageId: id, role: `ROLE_${role.toUpperCase()}`, parts, ...idsOf(outline) };
}

function status(outline: Outline): object {
  return {
    state: `TASK_STATE_${outline.state.toUpperCase().replace('-', '_')}`,
    message: outline.message && message(outline, outline.message),
    timestamp: outline.timestamp,
  };
}

const artifact = (text: Contents['reply']): object => ({ artifactId: REPLY_ID, name: REPLY_ID, parts: [{ text }] });

function task(outline: Outline, { reply, history }: Contents): object {
  return {
    id: outline.id,
    contextId: outline.context,
    status: status(outline),
    artifacts: reply ? [artifact(reply)] : undefined,
    history: history?.map((entry) => message(outline, entry)),
    metadata: outline.metadata,
  };
}

export const v1: Dialect = {
  version: '1.0',
  send: fields({
    message: fields({ messageId: optionalId, taskId: optionalId, contextId: optionalId, parts }),
    configuration: fields({
      returnImmediately: z.boolean().nullish(),
      historyLength,
      taskPushNotificationConfig: z.unknown().optional(),
    }).nullish(),
  }).transform(({ message: { contextId, ...rest }, configuration }) => ({
    ...rest,
    context: contextId,
    wait: !configuration?.returnImmediately,
    historyLength: configuration?.historyLength,
    wantsPush: Boolean(configuration?.taskPushNotificationConfig),
  })),
  task,
  sent: (wire) => ({ task: wire }),
  opening: (outline, contents) => ({ task: task(outline, contents) }),
  status: (outline) => ({ statusUpdate: { ...idsOf(outline), status: status(outline) } }),
  chunk: (outline, text, append, lastChunk) => ({
    artifactUpdate: { ...idsOf(outline), artifact: artifact(text), append, lastChunk },
  }),
};
