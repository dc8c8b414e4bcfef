// The bottom layer: the one error type, the log, and health problems.

/** Stable names. Programs may depend on them; each door maps them once. */
export const ERROR_CODES = [
  'bad_request',
  'bad_config',
  'unauthorized',
  'forbidden',
  'not_found',
  'too_large',
  'rate_limited',
  'unknown_agent',
  'queue_full',
  'task_ended',
  'url_refused',
  'download_failed',
  'upload_failed',
  'bad_archive',
  'bad_workspace',
  'bad_result',
  'conflict',
  'needs_review',
  'git_failed',
  'agent_missing',
  'agent_login',
  'agent_crashed',
  'agent_failed',
  'agent_refused',
  'token_limit',
  'call_limit',
  'denied',
  'timeout',
  'node_stopped',
  'node_down',
  'node_running',
  'peer_down',
  'bad_invite',
  'revoked',
  'damaged_state',
  'internal',
] as const;
export type ErrorCode = (typeof ERROR_CODES)[number];

export interface Failure {
  code: ErrorCode;
  message: string;
}

/** Its message is for the user: what happened, and what to do next. */
export class MeshError extends Error {
  constructor(
    readonly code: ErrorCode,
    message: string,
    options?: ErrorOptions,
  ) {
    super(message, options);
  }
}

export function messageOf(error: unknown): string {
  return error instanceof Error ? error.message : String(error);
}

export function failureOf(error: unknown): Failure {
  return { code: error instanceof MeshError ? error.code : 'internal', message: messageOf(error) };
}

/** The code of an error from the operating system, such as ENOENT. */
export function errnoOf(error: unknown): string | undefined {
  return (error as NodeJS.ErrnoException | undefined)?.code;
}
