// JSON.parse rounds an integer past 2^53, so a reply to it would carry another id, perhaps that of another request.

export const INEXACT_ID = 'A number past 2^53 - 1 cannot be echoed exactly. Send the JSON-RPC id as a string.';

/** As JSON-RPC asks of an id that could not be read, it is null. */
export const INEXACT_ID_REPLY = { jsonrpc: '2.0', id: null, error: { code: -32600, message: INEXACT_ID } } as const;

export function hasInexactId(message: unknown): boolean {
  const id = (message as { id?: unknown } | null | undefined)?.id;
  return typeof id === 'number' && Math.abs(id) > Number.MAX_SAFE_INTEGER;
}
