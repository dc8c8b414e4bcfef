// What can happen in a task. The executor appends these; everyone else reads "the events after N".

import * as z from 'zod';
import { ERROR_CODES } from '../base/errors.ts';
import { PERMISSION_MODES } from '../config/modes.ts';
import { resultSchema } from '../workspace/manifest.ts';
import { outputSchema } from '../workspace/slot-files.ts';
import { fileLabelSchema } from './attachment.ts';

export const END_STATES = ['completed', 'failed', 'canceled', 'rejected'] as const;

const failure = z.object({ code: z.enum(ERROR_CODES).catch('internal'), message: z.string() });

const approval = z.object({
  id: z.string().regex(/^[0-9a-f]{12}$/),
  title: z.string(),
  /** The exact command or diff. */
  detail: z.string(),
  reason: z.string(),
  /** The names of the agent's ways to go ahead, when it offers several. */
  choices: z.array(z.string()),
  /** On one copied from a subtask: that subtask, and the address of the agent that first asked. */
  task: z.string().optional(),
  asker: z.string().optional(),
});

const usage = z.object({
  tokens: z.number().optional(),
  context_used: z.number().optional(),
  cost: z.object({ amount: z.number(), currency: z.string() }).optional(),
});

const stamp = z.object({ seq: z.int(), at: z.int().min(0).max(8e15) });

export const entrySchema = z.discriminatedUnion('type', [
  stamp.extend({ type: z.literal('queued') }),
  stamp.extend({
    type: z.literal('started'),
    prompt: z.string(),
    permissions: z.enum(PERMISSION_MODES).optional(),
    directory: z.string(),
  }),
  // `text` is the reply, `log` is a command's standard error, and `notice` is the node speaking.
  stamp.extend({ type: z.enum(['text', 'thought', 'log', 'notice']), text: z.string() }),
  // Only when the node added to the prompt in `started`.
  stamp.extend({ type: z.literal('prompt'), prompt: z.string() }),
  // Part of the reply that is not text: base64, or else a web address.
  stamp.extend({
    type: z.literal('file'),
    ...fileLabelSchema.shape,
    bytes: z.string().optional(),
    url: z.string().optional(),
  }),
  stamp.extend({ type: z.literal('tool'), id: z.string(), title: z.string(), kind: z.string(), status: z.string() }),
  stamp.extend({ type: z.literal('plan'), steps: z.array(z.object({ content: z.string(), status: z.string() })) }),
  stamp.extend({ type: z.literal('subtask'), id: z.string(), address: z.string(), title: z.string() }),
  stamp.extend({ type: z.literal('approval'), approval }),
  stamp.extend({
    type: z.literal('decision'),
    approval: z.string().optional(),
    title: z.string(),
    allowed: z.boolean(),
    reason: z.string(),
  }),
  stamp.extend({
    type: z.literal('ended'),
    state: z.enum(END_STATES),
    error: failure.optional(),
    result: resultSchema.optional(),
    /** The ignored paths that it wrote. */
    outputs: z.array(outputSchema).optional(),
    /** Its slot is held until it is cancelled. */
    kept: z.boolean().optional(),
    exit_code: z.int().optional(),
    model: z.string().optional(),
    usage: usage.optional(),
    /** Totals over all that it delegated, at any depth. */
    subtasks: z.object({ count: z.int().min(0), tokens: z.number().min(0) }).optional(),
  }),
]);

/** An event with its number and time. */
export type Entry = z.infer<typeof entrySchema>;
type Unstamped<E> = E extends Entry ? Omit<E, 'seq' | 'at'> & { at?: number } : never;
export type TaskEvent = Unstamped<Entry>;
export type Ended = Extract<TaskEvent, { type: 'ended' }>;
export type Ending = Omit<Ended, 'type' | 'at'>;
export type Approval = z.infer<typeof approval>;
export type Usage = z.infer<typeof usage>;

export const answerSchema = z.object({
  approval: z.string(),
  allow: z.boolean(),
  /** One of the approval's `choices`, by name or by its number from 1. */
  choice: z.string().optional(),
  /** Also allow, for the rest of the task, this same question (true) or all that match a pattern. */
  for_task: z.union([z.boolean(), z.string()]).optional(),
  /** Run the rest of the task as `auto`. */
  rest: z.boolean().optional(),
});
export type Answer = z.infer<typeof answerSchema>;
