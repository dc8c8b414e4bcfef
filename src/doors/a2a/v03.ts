import { z } from 'zod';
import { callerId } from '../../tasks/spec.ts';
import { type Artifact, type Contents, type Dialect, type Message, type Outline, taggedPart } from './dialect.ts';
import { fields, historyLength, messageWith, optionalId, pushConfig } from './wire.ts';

const idsOf = (outline: Outline): object => ({ taskId: outline.id, contextId: outline.context });

function message(outline: Outline, { id, role, parts }: Message): object {
  const tagged = parts.map((part) => taggedPart('kind', part));
  return { kind: 'message', messageId: id, role, parts: tagged, ...idsOf(outline) };
}

function status(outline: Outline): object {
  return {
    state: outline.state,
    message: outline.message && message(outline, outline.message),
    timestamp: outline.timestamp,
  };
}

const artifact = ({ id, name, part }: Artifact): object => ({
  artifactId: id,
  name,
  parts: [taggedPart('kind', part)],
});

function task(outline: Outline, { artifacts, history }: Contents): object {
  return {
    kind: 'task',
    id: outline.id,
    contextId: outline.context,
    status: status(outline),
    artifacts: artifacts?.map(artifact),
    history: history?.map((entry) => message(outline, entry)),
    metadata: outline.metadata,
  };
}

export const v03: Dialect = {
  version: '0.3',
  send: fields({
    message: messageWith(z.enum(['user', 'agent'])),
    configuration: fields({
      blocking: z.boolean().nullish(),
      historyLength,
      pushNotificationConfig: pushConfig.nullish(),
    }).nullish(),
  }).transform(({ message, configuration }) => ({
    ...message,
    wait: configuration?.blocking ?? true,
    historyLength: configuration?.historyLength,
    push: configuration?.pushNotificationConfig,
  })),
  push: {
    set: fields({ taskId: callerId, pushNotificationConfig: pushConfig }).transform((params) => ({
      task: params.taskId,
      config: params.pushNotificationConfig,
    })),
    query: fields({ id: callerId, pushNotificationConfigId: optionalId }).transform((params) => ({
      task: params.id,
      id: params.pushNotificationConfigId,
    })),
    config: (taskId, pushNotificationConfig) => ({ taskId, pushNotificationConfig }),
    contentType: 'application/json',
  },
  task,
  sent: (wire) => wire,
  opening: task,
  status: (outline, final) => ({ kind: 'status-update', ...idsOf(outline), status: status(outline), final }),
  chunk: (outline, shown, append, lastChunk) => ({
    kind: 'artifact-update',
    ...idsOf(outline),
    artifact: artifact(shown),
    append,
    lastChunk,
  }),
};
