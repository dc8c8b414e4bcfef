import * as z from 'zod';
import { callerId } from '../../tasks/spec.ts';
import { type Artifact, type Dialect, type Message, type Outline, taggedPart } from './dialect.ts';
import { fields, historyLength, optionalId, parts, pushConfig } from './wire.ts';

const message = ({ role, parts }: Message): object => ({ role, parts: parts.map((part) => taggedPart('type', part)) });
const artifact = ({ name, index, part }: Artifact): object => ({ name, index, parts: [taggedPart('type', part)] });

function status(outline: Outline): object {
  return {
    state: outline.state === 'rejected' ? 'failed' : outline.state,
    message: outline.message && message(outline.message),
    timestamp: outline.timestamp,
  };
}

const statusEvent = (outline: Outline, final: boolean): object => ({ id: outline.id, status: status(outline), final });

export const v01: Dialect = {
  version: '0.1',
  send: fields({
    id: optionalId,
    sessionId: optionalId,
    message: z.object({ parts }),
    historyLength,
    pushNotification: pushConfig.nullish(),
  }).transform((params) => ({
    parts: params.message.parts,
    alias: params.id,
    context: params.sessionId,
    wait: true,
    historyLength: params.historyLength,
    push: params.pushNotification,
    bridge: params.id === undefined,
  })),
  push: {
    set: fields({ id: callerId, pushNotificationConfig: pushConfig }).transform((params) => ({
      task: params.id,
      config: params.pushNotificationConfig,
    })),
    query: z.object({ id: callerId }).transform(({ id }) => ({ task: id })),
    config: (id, { id: _, ...pushNotificationConfig }) => ({ id, pushNotificationConfig }),
    contentType: 'application/json',
  },
  task: (outline, { artifacts, history }) => ({
    id: outline.id,
    sessionId: outline.context,
    status: status(outline),
    artifacts: artifacts?.map(artifact),
    history: history?.map(message),
    metadata: outline.metadata,
  }),
  sent: (wire) => wire,
  opening: (outline) => statusEvent(outline, false),
  status: statusEvent,
  chunk: (outline, shown, append, lastChunk) => ({
    id: outline.id,
    artifact: { ...artifact(shown), append, lastChunk },
  }),
};
