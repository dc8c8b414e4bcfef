import { z } from 'zod';
import type { LongText } from '../../net/long-text.ts';
import type { TaskState } from '../../tasks/progress.ts';
import { callerId } from '../../tasks/spec.ts';

export type Version = '1.0' | '0.3' | '0.1';

export type Part = { text: string } | { data: unknown };

export interface Message {
  id: string;
  role: 'user' | 'agent';
  parts: Part[];
}

/** A task in no dialect. */
export interface Outline {
  id: string;
  context: string;
  state: TaskState;
  timestamp: string;
  message: Message | undefined;
  metadata: object;
}

export interface Contents {
  reply: string | LongText;
  history: Message[] | undefined;
}

/** A send in no dialect. */
export interface Send {
  parts: Part[];
  /** The task that this message continues. */
  taskId?: string | undefined;
  /** 0.1: the caller's name for the task, new or not. */
  alias?: string | undefined;
  context?: string | undefined;
  messageId?: string | undefined;
  wait: boolean;
  historyLength?: number | undefined;
  wantsPush: boolean;
  /** acp-bridge names no task, reads only artifacts and cannot answer a question. */
  bridge?: boolean;
}

/** One version of A2A's wire format. */
export interface Dialect {
  version: Version;
  send: z.ZodType<Send>;
  task(outline: Outline, contents: Contents): object;
  /** Wraps a task as the result of a send. */
  sent(task: object): object;
  /** A stream's first item. */
  opening(outline: Outline, contents: Contents): object;
  status(outline: Outline, final: boolean): object;
  chunk(outline: Outline, text: string, append: boolean, lastChunk: boolean): object;
}

export const REPLY_ID = 'reply';

/** Protobuf's JSON gives an empty string, and Python gives null, for an id that is not there. */
export const optionalId = z.preprocess((id) => (id === '' || id === null ? undefined : id), callerId.optional());
export const historyLength = z
  .int()
  .min(0)
  .nullish()
  .transform((length) => length ?? undefined);

/** An object that takes its fields in snake_case too, as protobuf's JSON does. */
export function fields<Shape extends z.ZodRawShape>(shape: Shape): z.ZodType<z.output<z.ZodObject<Shape>>> {
  const aliases = Object.keys(shape)
    .map((key) => [key, key.replace(/[A-Z]/g, (letter) => `_${letter.toLowerCase()}`)] as const)
    .filter(([key, alias]) => key !== alias);
  return z.preprocess((input) => {
    if (typeof input !== 'object' || input === null) return input;
    const given = aliases.filter(([, alias]) => alias in input);
    return given.length === 0
      ? input
      : { ...Object.fromEntries(given.map(([key, alias]) => [key, Reflect.get(input, alias)])), ...input };
  }, z.object(shape));
}

export const FILE_PART = 'File parts are not supported. Send text, or an archive with workspace_in_url.';

/** Each dialect tags a part differently, but its content says what it is. */
export const parts = z
  .array(
    z.looseObject({ text: z.string().optional(), data: z.unknown().optional() }).transform((part, context): Part => {
      if (part.text !== undefined) return { text: part.text };
      const isFile = 'file' in part || 'raw' in part || 'url' in part;
      if (part.data === undefined)
        context.addIssue({ code: 'custom', message: isFile ? FILE_PART : 'expected text or data' });
      return { data: part.data };
    }),
  )
  .min(1);
