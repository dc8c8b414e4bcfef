import { setMaxListeners } from 'node:events';
import type { IncomingMessage, ServerResponse } from 'node:http';
import type { Socket } from 'node:net';
import { pipeline, Readable } from 'node:stream';
import { type ErrorCode, failureOf, MeshError, messageOf } from '../base/errors.ts';
import { utf8 } from '../base/text.ts';
import type { Limits } from '../config/schema.ts';
import { shapeOf } from './json-shape.ts';
import { jsonOf } from './long-text.ts';

export type BodyLimits = Pick<Limits, 'request_body' | 'nesting'>;

const [FEWEST_VALUES, BYTES_A_VALUE] = [10_000, 256];

const STATUS: Partial<Record<ErrorCode, number>> = {
  unauthorized: 401,
  forbidden: 403,
  not_found: 404,
  unknown_agent: 404,
  conflict: 409,
  needs_review: 409,
  task_ended: 409,
  too_large: 413,
  rate_limited: 429,
  queue_full: 429,
  internal: 500,
  node_stopped: 503,
  peer_down: 503,
};

export function statusOf(code: ErrorCode): number {
  return STATUS[code] ?? 400;
}

export function sendJson(response: ServerResponse, value: unknown, status = 200): void {
  const json = jsonOf(value);
  const type = { 'content-type': 'application/json' };
  if (typeof json === 'string')
    response.writeHead(status, { 'content-length': Buffer.byteLength(json), ...type }).end(json);
  else pipeline(Readable.from(json, { highWaterMark: 1 }), response.writeHead(status, type), () => undefined);
}

export function sendError(response: ServerResponse, error: unknown): void {
  if (response.headersSent) return void response.destroy();
  const failure = failureOf(error);
  if (failure.code === 'unauthorized') response.setHeader('www-authenticate', 'Bearer');
  sendJson(response, { error: failure }, statusOf(failure.code));
}

/** Waits while the reader is behind, so that a stalled one holds no more than a socket's buffer. */
export async function sendChunk(response: ServerResponse, chunk: string): Promise<void> {
  if (response.write(chunk) || response.destroyed) return;
  await new Promise<void>((resolve) => {
    const done = (): void => {
      response.off('drain', done).off('close', done);
      resolve();
    };
    response.on('drain', done).on('close', done);
  });
}

const hangUps = new WeakMap<Socket, AbortSignal>();

/** Aborts when the caller hangs up. The requests on one connection share it, so take each listener off after use. */
export function hangUpSignal({ req: { socket } }: ServerResponse): AbortSignal {
  return hangUps.getOrInsertComputed(socket, () => {
    const controller = new AbortController();
    setMaxListeners(0, controller.signal);
    if (socket.destroyed) controller.abort();
    socket.once('close', () => controller.abort());
    return controller.signal;
  });
}

function readBody(request: IncomingMessage, limit: number): Promise<Buffer> {
  return new Promise((resolve, reject) => {
    const refuse = (): void => {
      request.removeAllListeners('data').resume();
      reject(
        new MeshError('too_large', `The request is over ${limit} bytes. Send less, or raise limits.request_body.`),
      );
    };
    if (Number(request.headers['content-length']) > limit) return refuse();
    const chunks: Buffer[] = [];
    let size = 0;
    request.on('data', (chunk: Buffer) => {
      size += chunk.length;
      if (size > limit) refuse();
      else chunks.push(chunk);
    });
    request.once('end', () => resolve(Buffer.concat(chunks)));
    request.once('error', () => reject(new MeshError('bad_request', 'The request was cut short.')));
  });
}

export async function readJson(request: IncomingMessage, limits: BodyLimits): Promise<unknown> {
  const body = await readBody(request, limits.request_body);
  const { nesting, values } = shapeOf(body);
  if (nesting > limits.nesting) {
    throw new MeshError('too_large', `The JSON nests deeper than ${limits.nesting} levels (limits.nesting).`);
  }
  // Two bytes make a value, and checking a wrong one takes a kilobyte of memory.
  const mostValues = Math.max(FEWEST_VALUES, Math.floor(limits.request_body / BYTES_A_VALUE));
  if (values > mostValues) {
    throw new MeshError(
      'too_large',
      `The JSON holds over ${mostValues} values. Send less, or raise limits.request_body.`,
    );
  }
  try {
    return JSON.parse(utf8(body, 'It'));
  } catch (error) {
    throw new MeshError('bad_request', `The body is not JSON: ${messageOf(error)}`);
  }
}
