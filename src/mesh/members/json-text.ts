import * as z from 'zod';
import { holdsMoreThan } from '../../net/json-shape.ts';

// A rotation for the largest mesh has a few thousand.
const MOST_VALUES = 16_384;

/** A schema for text that holds JSON of the shape `schema`. */
export function jsonText<T>(schema: z.ZodType<T>): z.ZodType<T> {
  return z
    .string()
    .refine((text) => !holdsMoreThan(text, MOST_VALUES), `expected at most ${MOST_VALUES} values`)
    .transform((text, context): unknown => {
      try {
        return JSON.parse(text);
      } catch {
        context.addIssue({ code: 'custom', message: 'expected JSON' });
        return z.NEVER;
      }
    })
    .pipe(schema);
}
