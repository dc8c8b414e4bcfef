import { z } from 'zod';
import { callerId } from '../../tasks/spec.ts';
import type { Artifact, Contents, Dialect, Message, Outline, Part } from './dialect.ts';
import { fields, historyLength, messageWith, optionalId, pushConfig, pushFields } from './wire.ts';

export const wireState = (state: string): string => `TASK_STATE_${state.toUpperCase().replace('-', '_')}`;
const idsOf = (outline: Outline): object => ({ taskId: outline.id, contextId: outline.context });

function part(given: Part): object {
  if (!('file' in given)) return given;
  const { name: filename, media_type: mediaType, bytes: raw, url } = given.file;
  return { raw, url, filename, mediaType };
}

function message(outline: Outline, { id, role, parts }: Message): object {
  return { messageId: id, role: `ROLE_${role.toUpperCase()}`, parts: parts.map(part), ...idsOf(outline) };
}

function status(outline: Outline): object {
  return {
    state: wireState(outline.state),
    message: outline.message && message(outline, outline.message),
    timestamp: outline.timestamp,
  };
}

const artifact = (shown: Artifact): object => ({ artifactId: shown.id, name: shown.name, parts: [part(shown.part)] });

function task(outline: Outline, { artifacts, history }: Contents): object {
  return {
    id: outline.id,
    contextId: outline.context,
    status: status(outline),
    artifacts: artifacts?.map(artifact),
    history: history?.map((entry) => message(outline, entry)),
    metadata: outline.metadata,
  };
}

// Protobuf's JSON may give an enum by its number.
const role = z.literal(['ROLE_USER', 'ROLE_AGENT', 1, 2], 'expected ROLE_USER');

export const v1: Dialect = {
  version: '1.0',
  send: fields({
    message: messageWith(role),
    configuration: fields({
      returnImmediately: z.boolean().nullish(),
      historyLength,
      taskPushNotificationConfig: pushConfig.nullish(),
    }).nullish(),
  }).transform(({ message, configuration }) => ({
    ...message,
    wait: !configuration?.returnImmediately,
    historyLength: configuration?.historyLength,
    push: configuration?.taskPushNotificationConfig,
  })),
  push: {
    set: fields({ taskId: callerId, ...pushFields }).transform(({ taskId, ...config }) => ({ task: taskId, config })),
    query: fields({ taskId: callerId, id: optionalId }).transform(({ taskId, id }) => ({ task: taskId, id })),
    config: (taskId, { authentication, ...config }) => ({
      taskId,
      ...config,
      authentication: authentication ? { scheme: authentication.schemes[0] } : undefined,
    }),
    contentType: 'application/a2a+json',
  },
  task,
  sent: (wire) => ({ task: wire }),
  opening: (outline, contents) => ({ task: task(outline, contents) }),
  status: (outline) => ({ statusUpdate: { ...idsOf(outline), status: status(outline) } }),
  chunk: (outline, shown, append, lastChunk) => ({
    artifactUpdate: { ...idsOf(outline), artifact: artifact(shown), append, lastChunk },
  }),
};
