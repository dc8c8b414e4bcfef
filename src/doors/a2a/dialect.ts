import type { z } from 'zod';
import type { LongText } from '../../net/long-text.ts';
import type { FileLabel } from '../../tasks/attachment.ts';
import type { TaskState } from '../../tasks/progress.ts';
import type { GivenPart, PushConfig } from './wire.ts';

export type Version = '1.0' | '0.3' | '0.1';

export interface ShownFile extends FileLabel {
  bytes?: string | LongText | undefined;
  url?: string | undefined;
}

export type Part = { text: string | LongText } | { data: unknown } | { file: ShownFile };

export interface Message {
  id: string;
  role: 'user' | 'agent';
  parts: Part[];
}

export interface Artifact {
  id: string;
  /** 0.1 knows an artifact by its place: the reply's text is 0, and its files follow. */
  index: number;
  name: string;
  part: Part;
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
  artifacts?: Artifact[] | undefined;
  history?: Message[] | undefined;
}

/** A send in no dialect. */
export interface Send {
  parts: GivenPart[];
  /** The task that this message continues. */
  taskId?: string | undefined;
  /** 0.1: the caller's name for the task, new or not. */
  alias?: string | undefined;
  context?: string | undefined;
  messageId?: string | undefined;
  wait: boolean;
  historyLength?: number | undefined;
  push: PushConfig | null | undefined;
  /** acp-bridge names no task, reads only artifacts and cannot answer a question. */
  bridge?: boolean;
}

/** How a dialect spells the methods for push configs. */
export interface PushDialect {
  set: z.ZodType<{ task: string; config: PushConfig }>;
  /** Names a task, and perhaps one of its configs. */
  query: z.ZodType<{ task: string; id?: string | undefined }>;
  config(task: string, config: PushConfig): object;
  contentType: string;
}

/** One version of A2A's wire format. */
export interface Dialect {
  version: Version;
  send: z.ZodType<Send>;
  push: PushDialect;
  task(outline: Outline, contents: Contents): object;
  /** Wraps a task as the result of a send, or the body of a notification. */
  sent(task: object): object;
  /** A stream's first item. */
  opening(outline: Outline, contents: Contents): object;
  status(outline: Outline, final: boolean): object;
  chunk(outline: Outline, artifact: Artifact, append: boolean, lastChunk: boolean): object;
}

/** A part as 0.3 and 0.1 spell it. They differ only in the name of the tag. */
export function taggedPart(tag: 'kind' | 'type', part: Part): object {
  if (!('file' in part)) return { [tag]: 'text' in part ? 'text' : 'data', ...part };
  const { name, media_type: mimeType, bytes, url: uri } = part.file;
  return { [tag]: 'file', file: { name, mimeType, bytes, uri } };
}
