import * as z from 'zod';
import { callerId } from '../../tasks/spec.ts';
import { type Dialect, taggedPart } from './dialect.ts';
import { shapesIn } from './shapes.ts';
import { fields, historyLength, optionalId, pushConfig, sendWith, strings } from './wire.ts';

const { task, status, chunk } = shapesIn({
  part: (part) => taggedPart('kind', part),
  role: (role) => role,
  state: (state) => state,
  tag: (kind) => ({ kind }),
});

export const v03: Dialect = {
  version: '0.3',
  send: sendWith(
    z.enum(['user', 'agent']),
    fields({
      blocking: z.boolean().nullish(),
      historyLength,
      acceptedOutputModes: strings,
      pushNotificationConfig: pushConfig.nullish(),
    }).transform((given) => ({
      wait: given.blocking ?? true,
      historyLength: given.historyLength,
      push: given.pushNotificationConfig,
    })),
  ),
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
  status: (outline, final) => ({ ...status(outline), final }),
  chunk,
};
