import { type ErrorCode, failureOf } from '../../base/errors.ts';
import { FILE_PART, type Version } from './dialect.ts';

export const RPC_CODES = {
  AGENT_ERROR: -32000,
  TASK_NOT_FOUND: -32001,
  TASK_NOT_CANCELABLE: -32002,
  PUSH_NOTIFICATION_NOT_SUPPORTED: -32003,
  UNSUPPORTED_OPERATION: -32004,
  CONTENT_TYPE_NOT_SUPPORTED: -32005,
  VERSION_NOT_SUPPORTED: -32009,
  WORKSPACE_DOWNLOAD_FAILED: -32012,
  WORKSPACE_UPLOAD_FAILED: -32013,
  WORKSPACE_URL_REFUSED: -32014,
  INVALID_REQUEST: -32600,
  METHOD_NOT_FOUND: -32601,
  INVALID_PARAMS: -32602,
  INTERNAL_ERROR: -32603,
  PARSE_ERROR: -32700,
} as const;
export type Reason = keyof typeof RPC_CODES;

/** An error that exists only in A2A. */
export class RpcError extends Error {
  constructor(
    readonly reason: Reason,
    message: string,
  ) {
    super(message);
  }
}

const REASONS: Partial<Record<ErrorCode, Reason>> = {
  bad_request: 'INVALID_PARAMS',
  unknown_agent: 'INVALID_PARAMS',
  forbidden: 'INVALID_PARAMS',
  too_large: 'INVALID_REQUEST',
  not_found: 'TASK_NOT_FOUND',
  task_ended: 'TASK_NOT_CANCELABLE',
  url_refused: 'WORKSPACE_URL_REFUSED',
};

/** acp-bridge ignores a task's status, so it must hear of a failure as an error. */
export function bridgeReason(code: ErrorCode | undefined): Reason {
  if (code === 'download_failed' || code === 'bad_archive') return 'WORKSPACE_DOWNLOAD_FAILED';
  return code === 'upload_failed' ? 'WORKSPACE_UPLOAD_FAILED' : 'AGENT_ERROR';
}

export function reasonOf(error: unknown): Reason {
  if (error instanceof RpcError) return error.reason;
  const { code, message } = failureOf(error);
  return message.endsWith(FILE_PART) ? 'CONTENT_TYPE_NOT_SUPPORTED' : (REASONS[code] ?? 'INTERNAL_ERROR');
}

export function wireError(error: unknown, version: Version | undefined): object {
  const reason = reasonOf(error);
  const info = { '@type': 'type.googleapis.com/google.rpc.ErrorInfo', reason, domain: 'a2a-protocol.org' };
  return { code: RPC_CODES[reason], message: failureOf(error).message, data: version === '1.0' ? [info] : undefined };
}
