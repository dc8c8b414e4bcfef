import { type ErrorCode, failureOf } from '../../base/errors.ts';

const RPC_CODES = {
  AGENT_ERROR: -32000,
  NODE_STOPPING: -32000,
  TASK_NOT_FOUND: -32001,
  TASK_NOT_CANCELABLE: -32002,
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

// All that this node refuses as unsupported is refused for the task's state, and 0.1 has a code for that.
const CODES_IN_01: Partial<Record<Reason, number>> = { UNSUPPORTED_OPERATION: -32009 };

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
  url_refused: 'INVALID_PARAMS',
  download_failed: 'INVALID_PARAMS',
  too_large: 'INVALID_REQUEST',
  not_found: 'TASK_NOT_FOUND',
  task_ended: 'TASK_NOT_CANCELABLE',
  node_stopped: 'NODE_STOPPING',
};

/** acp-bridge ignores a task's status, so it must hear of a failure as an error. */
export function bridgeReason(code: ErrorCode): Reason {
  if (code === 'url_refused') return 'WORKSPACE_URL_REFUSED';
  if (code === 'download_failed' || code === 'bad_archive') return 'WORKSPACE_DOWNLOAD_FAILED';
  return code === 'upload_failed' ? 'WORKSPACE_UPLOAD_FAILED' : 'AGENT_ERROR';
}

export function wireError(error: unknown, version: string | undefined): object {
  const { code, message } = failureOf(error);
  const reason = error instanceof RpcError ? error.reason : (REASONS[code] ?? 'INTERNAL_ERROR');
  const info = { '@type': 'type.googleapis.com/google.rpc.ErrorInfo', reason, domain: 'a2a-protocol.org' };
  return {
    code: (version === '0.1' && CODES_IN_01[reason]) || RPC_CODES[reason],
    message,
    data: version && !version.startsWith('0.') ? [info] : undefined,
  };
}
