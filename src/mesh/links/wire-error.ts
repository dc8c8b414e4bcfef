// How an error crosses to another node, and back.
import { createJSONRPCErrorResponse, type JSONRPCErrorResponse, type JSONRPCID } from 'json-rpc-2.0';
import * as z from 'zod';
import { ERROR_CODES, failureOf, MeshError } from '../../base/errors.ts';

const SERVER_ERROR = -32000;

/** The error's stable code travels in `data`. */
export function errorResponse(id: JSONRPCID, error: unknown): JSONRPCErrorResponse {
  const { code, message } = failureOf(error);
  return createJSONRPCErrorResponse(id, SERVER_ERROR, message, code);
}

/** Reads another node's error. A code from a later version counts as `internal`. */
export const remoteError: z.ZodType<MeshError> = z
  .object({ code: z.enum(ERROR_CODES).catch('internal'), message: z.string() })
  .transform(({ code, message }) => new MeshError(code, message));
