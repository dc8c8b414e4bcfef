// A2A's JSON-RPC binding in its three dialects, and the agent cards. A door translates and never decides.
import type { IncomingMessage, ServerResponse } from 'node:http';
import { z } from 'zod';
import { failureOf, MeshError } from '../../base/errors.ts';
import type { Log } from '../../base/log.ts';
import { type BodyLimits, hangUpSignal, readJson, sendChunk, sendJson } from '../../net/http.ts';
import type { Call, Route } from '../../net/router.ts';
import type { Journal } from '../../tasks/journal.ts';
import type { TaskService } from '../../tasks/service.ts';
import { agentCard, baseUrlOf } from './card.ts';
import type { Dialect, Version } from './dialect.ts';
import { RpcError, wireError } from './errors.ts';
import { Operations } from './operations.ts';
import { v1 } from './v1.ts';
import { v01 } from './v01.ts';
import { v03 } from './v03.ts';

const METHODS = new Map<string, [Dialect, keyof Operations]>([
  ['SendMessage', [v1, 'send']],
  ['SendStreamingMessage', [v1, 'stream']],
  ['GetTask', [v1, 'get']],
  ['CancelTask', [v1, 'cancel']],
  ['SubscribeToTask', [v1, 'subscribe']],
  ['message/send', [v03, 'send']],
  ['message/stream', [v03, 'stream']],
  ['tasks/get', [v03, 'get']],
  ['tasks/cancel', [v03, 'cancel']],
  ['tasks/resubscribe', [v03, 'subscribe']],
  ['tasks/send', [v01, 'send']],
  ['tasks/sendSubscribe', [v01, 'stream']],
]);

const requestId = z.union([z.string(), z.number()]).nullable();
const envelope = z.object({
  jsonrpc: z.literal('2.0'),
  id: requestId.default(null),
  method: z.string(),
  params: z.unknown().optional(),
});

// Proxies and clients drop a stream that stays silent, and an agent can think for minutes.
const KEEP_ALIVE_MS = 15_000;

function versionOf({ request, query }: Call): string | undefined {
  return (
    String(request.headers['a2a-version'] || query.get('A2A-Version') || '')
      .split('.', 2)
      .join('.') || undefined
  );
}

/** A method's name is enough to tell its dialect, so a missing version header is forgiven. */
function methodOf(name: string, version: string | undefined): [Dialect, keyof Operations] {
  if (version && !['1.0', '0.3', '0.2', '0.1'].includes(version)) {
    throw new RpcError('VERSION_NOT_SUPPORTED', 'This node speaks A2A 1.0, 0.3 and 0.1.');
  }
  const method = METHODS.get(name);
  if (method && (!version || (version === '1.0') === (method[0] === v1))) return method;
  if (/PushNotification/i.test(name))
    throw new RpcError('PUSH_NOTIFICATION_NOT_SUPPORTED', 'This node sends no push notifications.');
  throw new RpcError(
    'METHOD_NOT_FOUND',
    `There is no method ${name.slice(0, 100)}${version ? ` in A2A ${version}` : ''}.`,
  );
}

async function sendStream(response: ServerResponse, id: unknown, items: AsyncIterable<object>): Promise<void> {
  response.writeHead(200, { 'content-type': 'text/event-stream', 'cache-control': 'no-store' });
  const keepAlive = setInterval(() => response.writableNeedDrain || response.write(':\n\n'), KEEP_ALIVE_MS);
  try {
    for await (const result of items)
      await sendChunk(response, `data: ${JSON.stringify({ jsonrpc: '2.0', id, result })}\n\n`);
    response.end();
  } finally {
    clearInterval(keepAlive);
  }
}

async function readCall(request: IncomingMessage, limits: BodyLimits): Promise<unknown> {
  return readJson(request, limits).catch((error) => {
    throw failureOf(error).code === 'bad_request' ? new RpcError('PARSE_ERROR', error.message) : error;
  });
}

export interface A2aParts {
  service: TaskService;
  journal: Journal;
  name: string;
  limits: BodyLimits;
  log: Log;
}

export function a2aRoutes({ service, journal, name, limits, log }: A2aParts): Route[] {
  const operations = new Operations(service, journal);

  const rpc = async (call: Call): Promise<void> => {
    const { request, response } = call;
    let [body, dialect]: [unknown, Dialect | undefined] = [undefined, undefined];
    try {
      body = await readCall(request, limits);
      const { data } = envelope.safeParse(body);
      if (!data)
        throw new RpcError('INVALID_REQUEST', 'Expected one JSON-RPC 2.0 request: jsonrpc, id, method and params.');
      const [chosen, operation] = methodOf(data.method, versionOf(call));
      dialect = chosen;
      const signal = hangUpSignal(response);
      const result = await operations[operation]({
        dialect,
        params: data.params,
        address: call.param || undefined,
        signal,
      });
      if (Symbol.asyncIterator in result) await sendStream(response, data.id, result as AsyncIterable<object>);
      else sendJson(response, { jsonrpc: '2.0', id: data.id, result });
    } catch (error) {
      if (response.headersSent) throw error;
      if (!(error instanceof MeshError || error instanceof RpcError)) log.error({ err: error }, 'an A2A call failed');
      const id = z.object({ id: requestId }).safeParse(body).data?.id ?? null;
      const status = body === undefined && failureOf(error).code === 'too_large' ? 413 : 200;
      sendJson(response, { jsonrpc: '2.0', id, error: wireError(error, dialect?.version) }, status);
    }
  };

  const card =
    (fixed?: Version) =>
    (call: Call): object => {
      const offers = service.offers().filter((offer) => offer.local);
      call.response.setHeader('vary', 'A2A-Version').setHeader('cache-control', 'max-age=60');
      return agentCard(
        fixed ?? (versionOf(call) === '1.0' ? '1.0' : '0.3'),
        name,
        `${baseUrlOf(call.request)}/a2a`,
        offers,
      );
    };

  return [
    { method: 'POST', path: '/a2a', plane: 'mesh', handle: rpc },
    { method: 'POST', path: '/agents/:address/a2a', plane: 'mesh', handle: rpc },
    { method: 'GET', path: '/.well-known/agent-card.json', plane: 'public', handle: card() },
    { method: 'GET', path: '/.well-known/agent.json', plane: 'public', handle: card('0.1') },
  ];
}
