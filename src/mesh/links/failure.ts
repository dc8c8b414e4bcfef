import * as z from 'zod';
import { ERROR_CODES, MeshError } from '../../base/errors.ts';

/** Reads another node's error. A code from a later version counts as `internal`. */
export const remoteError: z.ZodType<MeshError> = z
  .object({ code: z.enum(ERROR_CODES).catch('internal'), message: z.string() })
  .transform(({ code, message }) => new MeshError(code, message));
