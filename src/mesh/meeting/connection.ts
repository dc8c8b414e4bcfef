import { once } from 'node:events';
import { Agent, type IncomingMessage, type OutgoingHttpHeaders, request } from 'node:http';
import type { Duplex } from 'node:stream';
import { type ConnectionOptions, connect, type TLSSocket } from 'node:tls';
import { WebSocket } from 'ws';
import * as z from 'zod';
import { MeshError } from '../../base/errors.ts';
import { parse } from '../../base/parse.ts';
import { type BodyLimits, readJson } from '../../net/http.ts';
import { WEBSOCKET_OPTIONS } from '../links/link.ts';
import { remoteError } from '../links/wire-error.ts';
import { peerKeyOf, type Session, sessionOf } from '../members/proof.ts';

export const GREETING_LIMITS: BodyLimits = { request_body: 4 * 2 ** 20, nesting: 16 };
const HOST = 'a2a-mesh';
const refusal = z.object({ error: remoteError });

/** The dialler's side of one mutual-TLS connection: a few requests, and then perhaps the upgrade to a link. */
export class Connection {
  readonly #agent = new Agent({ keepAlive: true, maxSockets: 1 });
  #upgraded = false;

  private constructor(
    readonly socket: TLSSocket,
    readonly session: Session,
  ) {
    // The agent is given this one socket, and so can never dial.
    Object.assign(this.#agent, {
      createConnection: (_: unknown, done: (error: Error | null, socket: TLSSocket) => void) =>
        done(socket.destroyed ? new MeshError('peer_down', 'it hung up') : null, socket),
    });
  }

  /** `signal` ends the connection at any stage. */
  static async open(carrier: Duplex, tls: ConnectionOptions, ownKey: string, signal: AbortSignal): Promise<Connection> {
    // Certificates are self-signed: the caller checks the key.
    const socket = connect({ ...tls, socket: carrier, rejectUnauthorized: false });
    const hangUp = (): void => {
      socket.destroy();
      carrier.destroy();
    };
    for (const end of [socket, carrier]) end.on('error', hangUp).once('close', hangUp);
    signal.addEventListener('abort', hangUp);
    await once(socket, 'secureConnect', { signal });
    const key = socket.alpnProtocol ? peerKeyOf(socket) : undefined;
    if (key) return new Connection(socket, sessionOf(socket, ownKey, key));
    hangUp();
    throw new MeshError('peer_down', 'what answers there is not a node');
  }

  /** The other end's key. */
  get key(): string {
    return this.session.listener;
  }

  async post<T>(path: string, headers: OutgoingHttpHeaders, body: object, schema: z.ZodType<T>): Promise<T> {
    const response = await new Promise<IncomingMessage>((resolve, reject) => {
      request({ agent: this.#agent, host: HOST, method: 'POST', path, headers }, resolve)
        .on('error', reject)
        .end(JSON.stringify(body));
    });
    const reply = await readJson(response, GREETING_LIMITS);
    if (response.statusCode !== 200) throw parse(refusal, reply).error;
    return parse(schema, reply);
  }

  /** `adopt` is called at once on opening, since messages may follow in the same packet. */
  upgrade(path: string, adopt: (websocket: WebSocket) => void): Promise<void> {
    return new Promise((resolve, reject) => {
      const websocket = new WebSocket(`ws://${HOST}${path}`, {
        ...WEBSOCKET_OPTIONS,
        agent: this.#agent,
        // Masking protects proxies that can read the stream. Inside this TLS there are none, and zeros cost no pass.
        generateMask: (mask) => void mask.fill(0),
      });
      websocket.on('error', reject).once('open', () => {
        this.#upgraded = true;
        adopt(websocket);
        resolve();
      });
    });
  }

  /** Hangs up, unless the connection has become a link. */
  release(): void {
    if (!this.#upgraded) this.socket.destroy();
  }
}
