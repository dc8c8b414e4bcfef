import * as z from 'zod';
import { PERMISSION_MODES, TRUST_LEVELS } from '../config/modes.ts';
import { NAME } from '../config/values.ts';
import { manifestSchema } from '../workspace/manifest.ts';

/** An id that a caller chose. */
export const callerId = z.string().regex(/^[^\p{Cc}\p{Cs}]{1,256}$/u, 'expected 1 to 256 printable characters');

export const optionsSchema = z.object({
  permissions: z.enum(PERMISSION_MODES).optional(),
  model: z.string().max(256).optional(),
  timeout_ms: z.int().positive().optional(),
  keep: z.boolean().optional(),
});
export type TaskOptions = z.infer<typeof optionsSchema>;

const patterns = z.array(z.string());
const rightsSchema = z.object({
  mode: z.enum(PERMISSION_MODES),
  /** The highest mode that `approve --rest` could give it. */
  ceiling: z.enum(PERMISSION_MODES).optional(),
  trust: z.enum(TRUST_LEVELS),
  rules: z.object({ allow: patterns, ask: patterns, deny: patterns }),
});
/** What the agent that delegated a task was allowed to do. */
export type Rights = z.infer<typeof rightsSchema>;

const lineageSchema = z.object({
  depth: z.int().min(0),
  /** How many subtasks, at any depth, it may start. */
  allowance: z.int().min(0),
  /** The places in queues that agents above it hold, each as a node's key and an agent's name. */
  holders: z.array(z.string()),
  rights: rightsSchema.optional(),
  /** The key of the node where the topmost task was asked for, which is where its person is. */
  home: z.string().optional(),
  /** Under a heartbeat: it delegates no more once its subtasks have used this many tokens. */
  tokens: z.number().optional(),
});

/** What the executor is asked to do, less the prompt. */
export const specSchema = optionsSchema.extend({
  id: z.uuid(),
  context: callerId,
  /** Contexts and tasks made through one door are out of sight of the others. */
  door: z.enum(['a2a', 'operator', 'task', 'heartbeat']),
  agent: z.string().regex(NAME),
  title: z.string().max(256),
  /** False when the caller has no way to answer an approval. */
  can_ask: z.boolean(),
  /** Its context was made for it, so there is no earlier turn to look for. */
  first: z.boolean().optional(),
  /** Files came with the prompt. */
  attached: z.boolean().optional(),
  /** An A2A caller's own ids: for its message, and in 0.1 for the task. */
  a2a: z.object({ message: callerId.optional(), task: callerId.optional() }).optional(),
  lineage: lineageSchema.optional(),
  tree: manifestSchema.optional(),
  archive: z.object({ in_url: z.string(), out_url: z.string().optional() }).optional(),
});
export type TaskSpec = z.infer<typeof specSchema>;
