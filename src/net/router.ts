// The way in (listener, route table, gate) and the way out (guard).
import { EventEmitter } from 'node:events';
import { type IncomingMessage, type ServerResponse, STATUS_CODES } from 'node:http';
import type { Socket } from 'node:net';
import { unescape as decodeSegment } from 'node:querystring';
import type { Duplex } from 'node:stream';
import { failureOf, MeshError } from '../base/errors.ts';
import type { Log } from '../base/log.ts';
import { type Gate, PLANES, type Plane } from './gate.ts';
import { sendError, sendJson, statusOf } from './http.ts';

export interface Call {
  request: IncomingMessage;
  response: ServerResponse;
  /** What stood in the path's one `:name` segment. */
  param: string;
  query: URLSearchParams;
}

interface RouteBase {
  method: 'GET' | 'POST';
  path: string;
  plane: Plane;
  /** When this is false of the path's `:name` segment, the request goes on to the next route. */
  only?(param: string): boolean;
}
interface RequestRoute extends RouteBase {
  /** Its value is sent as JSON, unless it has begun the response itself. */
  handle(call: Call): unknown;
}
interface UpgradeRoute extends RouteBase {
  upgrade(request: IncomingMessage, socket: Duplex, head: Buffer): void;
}
export type Route = RequestRoute | UpgradeRoute;

/** The one table of everything that the node answers. Nothing reaches a handler without passing the gate. */
export class Router extends EventEmitter<{ admitted: [socket: Socket] }> {
  readonly #table: { route: Route; pattern: RegExp }[];

  constructor(
    readonly routes: readonly Route[],
    private readonly gate: Gate,
    private readonly log: Log,
  ) {
    super();
    this.#table = routes.map((route) => {
      if (!PLANES.includes(route.plane)) throw new Error(`${route.method} ${route.path} has no access class`);
      return { route, pattern: new RegExp(`^${route.path.split(/:\w+/).map(RegExp.escape).join('([^/]+)')}/?$`) };
    });
  }

  async handle(request: IncomingMessage, response: ServerResponse): Promise<void> {
    try {
      const { route, param, query } = this.#admit(request);
      if (!('handle' in route)) throw new MeshError('bad_request', `${route.path} takes only a WebSocket upgrade.`);
      const value = await route.handle({ request, response, param, query });
      if (!response.headersSent) sendJson(response, value ?? {});
    } catch (error) {
      if (!(error instanceof MeshError || response.destroyed)) this.log.error({ err: error }, 'a request failed');
      sendError(response, error);
    }
  }

  upgrade(request: IncomingMessage, socket: Duplex, head: Buffer): void {
    socket.on('error', () => socket.destroy());
    try {
      const { route } = this.#admit(request);
      if (!('upgrade' in route)) throw new MeshError('bad_request', `${route.path} takes no upgrade.`);
      route.upgrade(request, socket, head);
    } catch (error) {
      const status = statusOf(failureOf(error).code);
      socket.end(`HTTP/1.1 ${status} ${STATUS_CODES[status]}\r\nconnection: close\r\n\r\n`, () => socket.destroy());
    }
  }

  #admit(request: IncomingMessage): { route: Route; param: string; query: URLSearchParams } {
    const [path = '', search] = (request.url ?? '').split('?', 2);
    const method = request.method === 'HEAD' ? 'GET' : request.method;
    for (const { route, pattern } of this.#table) {
      const match = route.method === method && pattern.exec(path);
      if (!match) continue;
      const param = decodeSegment(match[1] ?? '');
      if (route.only && !route.only(param)) continue;
      this.gate.admit(request, route.plane, route.path);
      if (route.plane !== 'public') this.emit('admitted', request.socket);
      return { route, param, query: new URLSearchParams(search) };
    }
    this.gate.admit(request, 'public');
    throw new MeshError('not_found', `Nothing answers ${request.method} ${path.slice(0, 200)}.`);
  }
}
