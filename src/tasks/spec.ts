import { z } from 'zod';
import { PERMISSION_MODES } from '../config/modes.ts';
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

/** What the executor is asked to do, less the prompt. */
export const specSchema = optionsSchema.extend({
  id: z.uuid(),
  context: callerId,
  /** Contexts and tasks made through one door are out of sight of the other. */
  door: z.enum(['a2a', 'operator']),
  agent: z.string().regex(NAME),
  title: z.string().max(256),
  /** False when the caller has no way to answer an approval. */
  can_ask: z.boolean(),
  tree: manifestSchema.optional(),
  archive: z.object({ in_url: z.string(), out_url: z.string().optional() }).optional(),
});
export type TaskSpec = z.infer<typeof specSchema>;
