import * as z from 'zod';
import { callerId } from '../../tasks/spec.ts';
import type { Dialect, Part } from './dialect.ts';
import { shapesIn } from './shapes.ts';
import { fields, historyLength, optionalId, pushConfig, pushFields, sendWith, strings } from './wire.ts';

export const wireState = (state: string): string => `TASK_STATE_${state.toUpperCase().replace('-', '_')}`;

function part(given: Part): object {
  if (!('file' in given)) return given;
  const { name: filename, media_type: mediaType, bytes: raw, url } = given.file;
  return { raw, url, filename, mediaType };
}

const { task, status, chunk } = shapesIn({
  part,
  role: (role) => `ROLE_${role.toUpperCase()}`,
  state: wireState,
  tag: () => ({}),
});

// Protobuf's JSON may give an enum by its number.
const role = z.literal(['ROLE_USER', 'ROLE_AGENT', 1, 2], 'expected ROLE_USER');
const configuration = fields({
  returnImmediately: z.boolean().nullish(),
  historyLength,
  acceptedOutputModes: strings,
  taskPushNotificationConfig: pushConfig.nullish(),
}).transform(({ returnImmediately, historyLength, taskPushNotificationConfig: push }) => ({
  wait: !returnImmediately,
  historyLength,
  push,
}));

export const v1: Dialect = {
  version: '1.0',
  send: sendWith(role, configuration),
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
  status: (outline) => ({ statusUpdate: status(outline) }),
  chunk: (...given) => ({ artifactUpdate: chunk(...given) }),
};
