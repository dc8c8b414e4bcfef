import * as z from 'zod';
import { type ErrorCode, MeshError } from './errors.ts';

/** Checks a value from outside, and names the first field that is wrong. */
export function parse<T>(schema: z.ZodType<T>, value: unknown, code: ErrorCode = 'bad_request'): T {
  const result = schema.safeParse(value);
  if (result.success) return result.data;
  const issue = result.error.issues[0];
  throw new MeshError(code, [issue?.path.join('.'), issue?.message].filter(Boolean).join(': '));
}

/** For a schema that every task passes. Compiling takes milliseconds, so it waits for the first use. */
export const compiled = <T>(schema: z.ZodType<T>): z.ZodType<T> => z.lazy(() => z.compile(schema));
