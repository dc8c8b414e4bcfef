import { z } from 'zod';
import {
  type Contents,
  type Dialect,
  fields,
  historyLength,
  type Message,
  type Outline,
  optionalId,
  type Part,
  parts,
  REPLY_ID,
} from './dialect.ts';

const idsOf = (outline: Outline): object => ({ taskId: outline.id, contextId: outline.context });
const tagged = (part: Part): object => ({ kind: 'text' in part ? 'text' : 'data', ...part });

function message(outline: Outline, { id, role, parts }: Message): object {
  return { kind: 'message', messageId: id, role, parts: parts.map(tagged), ...idsOf(outline) };
}

function status(outline: Outline): object {
  return {
    state: outline.state,
    message: outline.message && message(outline, outline.message),
    timestamp: outline.timestamp,
  };
}

const artifact = (text: Contents['reply']): object => ({
  artifactId: REPLY_ID,
  name: REPLY_ID,
  parts: [{ kind: 'text', text }],
});

function task(outline: Outline, { reply, history }: Contents): object {
  return {
    kind: 'task',
    id: outline.id,
    contextId: outline.context,
    status: status(outline),
    artifacts: reply ? [artifact(reply)] : undefined,
    history: history?.map((entry) => message(outline, entry)),
    metadata: outline.metadata,
  };
}

export const v03: Dialect = {
  version: '0.3',
  send: fields({
    message: fields({ messageId: optionalId, taskId: optionalId, contextId: optionalId, parts }),
    configuration: fields({
      blocking: z.boolean().nullish(),
      historyLength,
      pushNotificationConfig: z.unknown().optional(),
    }).nullish(),
  }).transform(({ message: { contextId, ...rest }, configuration }) => ({
    ...rest,
    context: contextId,
    wait: configuration?.blocking ?? true,
    historyLength: configuration?.historyLength,
    wantsPush: Boolean(configuration?.pushNotificationConfig),
  })),
  task,
  sent: (wire) => wire,
  opening: task,
  status: (outline, final) => ({ kind: 'status-update', ...idsOf(outline), status: status(outline), final }),
  chunk: (outline, text, append, lastChunk) => ({
    kind: 'artifact-update',
    ...idsOf(outline),
    artifact: artifact(text),
    append,
    lastChunk,
  }),
};
