// A2A's JSON-RPC binding in its three dialects, and the agent cards. A door translates and never decides.
import type { IncomingMessage } from 'node:http';
import * as z from 'zod';
import { failureOf, MeshError } from '../../base/errors.ts';
import type { Log } from '../../base/log.ts';
import { compiled } from '../../base/parse.ts';
import { sendEvents } from '../../net/event-stream.ts';
import { type BodyLimits, hangUpSignal, readJson, sendJson } from '../../net/http.ts';
import { jsonOf } from '../../net/long-text.ts';
import { hasInexactId, INEXACT_ID } from '../../net/request-id.ts';
import type { Call, Route } from '../../net/router.ts';
import { baseUrlOf } from './card.ts';
import { cardRoutes } from './card-routes.ts';
import type { Dialect } from './dialect.ts';
import { RpcError, wireError } from './errors.ts';
import { methodsOf, type Operation, type OperationParts } from './operations.ts';
import { versionOf } from './request.ts';

const requestId = z.union([z.string(), z.number()]).nullable();
const envelope = compiled(
  z.object({
    jsonrpc: z.literal('2.0'),
    id: requestId.default(null),
    method: z.string(),
    params: z.unknown().optional(),
  }),
);

const RETRY_AFTER_S = 5;
// Besides JSON's own types, those that curl and fetch send when nobody chose one.
const MAY_BE_JSON = /json|^application\/x-www-form-urlencoded$|^text\/plain;charset=UTF-8$/i;

/** An event holds one file or one page of text. */
async function* eventsOf(id: unknown, items: AsyncIterable<object>): AsyncGenerator<string[]> {
  for await (const result of items) {
    const json = jsonOf({ jsonrpc: '2.0', id, result });
    yield [typeof json === 'string' ? json : [...json].join('')];
  }
}

async function readCall(request: IncomingMessage, limits: BodyLimits): Promise<unknown> {
  return readJson(request, limits).catch((error) => {
    if (failureOf(error).code !== 'bad_request') throw error;
    if (MAY_BE_JSON.test(request.headers['content-type'] ?? 'json')) throw new RpcError('PARSE_ERROR', error.message);
    throw new RpcError('CONTENT_TYPE_NOT_SUPPORTED', 'Send the request as application/json.');
  });
}

const isStream = (result: unknown): result is AsyncIterable<object> => Symbol.asyncIterator in Object(result);

export interface A2aParts extends OperationParts {
  limits: BodyLimits;
  log: Log;
}

export function a2aRoutes(parts: A2aParts): Route[] {
  const { service, name, limits, log } = parts;
  const methods = methodsOf(parts);

  /** A method's name is enough to tell its dialect, so a missing version header is forgiven. */
  const methodOf = (called: string, version: string | undefined): [Dialect, Operation] => {
    if (version && !['1.0', '0.3', '0.2', '0.1'].includes(version)) {
      throw new RpcError('VERSION_NOT_SUPPORTED', 'This node speaks A2A 1.0, 0.3 and 0.1.');
    }
    const method = methods.get(called);
    if (method && (!version || (version === '1.0') === (method[0].version === '1.0'))) return method;
    const where = version ? ` in A2A ${version}` : '';
    throw new RpcError('METHOD_NOT_FOUND', `There is no method ${called.slice(0, 100)}${where}.`);
  };

  const rpc = async (call: Call): Promise<void> => {
    const { request, response } = call;
    let [body, version]: [unknown, string | undefined] = [undefined, versionOf(call)];
    try {
      body = await readCall(request, limits);
      if (hasInexactId(body)) throw new RpcError('INVALID_REQUEST', INEXACT_ID);
      const { data } = envelope.safeParse(body);
      if (!data)
        throw new RpcError('INVALID_REQUEST', 'Expected one JSON-RPC 2.0 request: jsonrpc, id, method and params.');
      const [dialect, operation] = methodOf(data.method, version);
      version = dialect.version;
      const result = await operation({
        dialect,
        params: data.params,
        address: call.param || undefined,
        key: request.headers['idempotency-key']?.toString(),
        signal: hangUpSignal(response),
        baseUrl: () => baseUrlOf(request),
      });
      if (isStream(result)) await sendEvents(response, eventsOf(data.id, result));
      else sendJson(response, { jsonrpc: '2.0', id: data.id, result });
    } catch (error) {
      if (response.headersSent) throw error;
      if (!(error instanceof MeshError || error instanceof RpcError)) log.error({ err: error }, 'an A2A call failed');
      const id = hasInexactId(body) ? null : (z.object({ id: requestId }).safeParse(body).data?.id ?? null);
      const { code } = failureOf(error);
      const status = code === 'node_stopped' ? 503 : body === undefined && code === 'too_large' ? 413 : 200;
      if (status === 503) response.setHeader('retry-after', RETRY_AFTER_S);
      sendJson(response, { jsonrpc: '2.0', id, error: wireError(error, version) }, status);
    }
  };

  return [
    { method: 'POST', path: '/a2a', plane: 'mesh', handle: rpc },
    { method: 'POST', path: '/agents/:address/a2a', plane: 'mesh', handle: rpc },
    ...cardRoutes(service, name),
  ];
}
