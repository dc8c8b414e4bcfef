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

const tagged = (part: Part): object => ({ type: 'text' in part ? 'text' : 'data', ...part });
const message = ({ role, parts }: Message): object => ({ role, parts: parts.map(tagged) });
const artifact = (text: Contents['reply']): object => ({ name: REPLY_ID, index: 0, parts: [{ type: 'text', text }] });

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
    pushNotification: z.unknown().optional(),
  }).transform((params) => ({
    parts: params.message.parts,
    alias: params.id,
    context: params.sessionId,
    wait: true,
    historyLength: params.historyLength,
    wantsPush: Boolean(params.pushNotification),
    bridge: params.id === undefined,
  })),
  task: (outline, { reply, history }) => ({
    id: outline.id,
    sessionId: outline.context,
    status: status(outline),
    artifacts: reply ? [artifact(reply)] : undefined,
    history: history?.map(message),
    metadata: outline.metadata,
  }),
  sent: (wire) => wire,
  opening: (outline) => statusEvent(outline, false),
  status: statusEvent,
  chunk: (outline, text, append, lastChunk) => ({ id: outline.id, artifact: { ...artifact(text), append, lastChunk } }),
};
