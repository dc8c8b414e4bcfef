import { EventEmitter, setMaxListeners } from 'node:events';
import type { Socket } from 'node:net';
import type { Duplex } from 'node:stream';
import type { JSONRPCRequest, JSONRPCResponse } from 'json-rpc-2.0';
import type { WebSocket } from 'ws';
import * as z from 'zod';
import { MeshError, messageOf } from '../../base/errors.ts';
import { compiled, parse } from '../../base/parse.ts';
import { Calls, type Reply } from '../../net/calls.ts';
import { isLoopback } from '../../net/ip.ts';
import { holdsMoreThan } from '../../net/json-shape.ts';
import { busy, Ration } from './ration.ts';
import type { Services } from './services.ts';
import { Streams } from './streams.ts';
import { errorResponse, remoteError } from './wire-error.ts';

// JSON can spend six bytes on one character of a 32 MiB prompt.
const LARGEST_MESSAGE = 256 * 2 ** 20;
// As many as a door takes by default. An answer, such as a list of files, may hold more.
const MOST_VALUES_IN_A_CALL = 2 ** 17;
export const WEBSOCKET_OPTIONS = { maxPayload: LARGEST_MESSAGE, perMessageDeflate: false, skipUTF8Validation: true };

const envelope = compiled(
  z.object({ jsonrpc: z.literal('2.0'), id: z.number().optional(), method: z.string().optional() }),
);
const refusal = z
  .object({ data: z.unknown(), message: z.unknown() })
  .transform(({ data, message }) => parse(remoteError, { code: data, message }));

const tooManyValues = (): MeshError =>
  new MeshError('too_large', `One call between nodes holds ${MOST_VALUES_IN_A_CALL} values at most.`);

function textOf(message: object): string {
  const text = JSON.stringify(message);
  if (text.length * 3 <= LARGEST_MESSAGE || Buffer.byteLength(text) <= LARGEST_MESSAGE) return text;
  throw new MeshError('too_large', `One message between nodes holds ${LARGEST_MESSAGE} bytes at most. Send less.`);
}

/** What both ends know of a link, so that both choose the same one of two. */
export interface LinkTerms {
  /** The other end's key. */
  key: string;
  /** Whether this end dialled. */
  dialled: boolean;
  /** One more than that of any earlier link which either end had. */
  generation: number;
  /** The relay's key. */
  via: string | null;
}

/** JSON-RPC in both directions, and byte streams, on one WebSocket. */
export class Link extends EventEmitter<{ heard: []; close: [reason: string] }> {
  readonly key: string;
  readonly localHost: string | undefined;
  readonly overLoopback: boolean;
  readonly #closing = new AbortController();
  readonly #calls = new Calls(
    (request) => this.#send(textOf(request)),
    (error) => parse(refusal, error),
  );
  readonly #streams: Streams;
  readonly #ration: Ration;
  #corked = false;

  constructor(
    readonly terms: LinkTerms,
    private readonly websocket: WebSocket,
    private readonly socket: Socket,
    private readonly services: Services<Link>,
  ) {
    super();
    this.key = terms.key;
    this.localHost = socket.localAddress?.replace(/^::ffff:/, '');
    this.overLoopback = isLoopback(socket.remoteAddress ?? '');
    setMaxListeners(0, this.closed);
    this.#ration = new Ration(socket);
    this.#streams = new Streams(
      terms.dialled,
      (bytes) => this.#send(bytes),
      (name, params, stream) => services.acceptStream(name, params, this, stream),
    );
    // Part of a long message shows life too.
    socket.on('data', () => this.emit('heard'));
    websocket.on('message', (bytes: Buffer, isBinary) => this.#receive(bytes, isBinary));
    websocket.on('error', (error) => this.close(error.message));
    websocket.on('close', () => this.close('the connection ended'));
  }

  get closed(): AbortSignal {
    return this.#closing.signal;
  }

  request(method: string, params: object): Promise<unknown> {
    return this.#calls.request(method, params);
  }

  notify(method: string, params: object): void {
    this.#send(textOf({ jsonrpc: '2.0', method, params }));
  }

  open(name: string, params: object): Duplex {
    this.closed.throwIfAborted();
    return this.#streams.open(name, params);
  }

  close(reason: string): void {
    if (this.closed.aborted) return;
    const error = new MeshError('peer_down', `The link to the peer closed: ${reason}.`);
    this.#closing.abort(error);
    this.#uncork();
    this.websocket.terminate();
    this.emit('close', reason);
    this.#calls.end(error);
    this.#streams.close(error);
  }

  #receive(bytes: Buffer, isBinary: boolean): void {
    if (this.closed.aborted) return;
    try {
      if (this.#ration.isUnread) this.close('it keeps sending, and does not read');
      else if (isBinary) this.#streams.receive(bytes);
      else this.#receiveJson(bytes);
    } catch (error) {
      this.close(`it broke the protocol (${messageOf(error)})`);
    }
  }

  #receiveJson(bytes: Buffer): void {
    const message: unknown = JSON.parse(bytes.toString());
    const { id, method } = parse(envelope, message);
    if (method === undefined) this.#calls.receive(message as Reply);
    else if (holdsMoreThan(bytes, MOST_VALUES_IN_A_CALL)) this.#refuse(id, tooManyValues());
    else if (!this.#ration.admits(method, bytes.length)) this.#refuse(id, busy());
    else this.#serve(message as JSONRPCRequest, this.#ration.hold(bytes.length));
  }

  #serve(call: JSONRPCRequest, release: () => void): void {
    this.services.calls.receive(call, this).then(
      (response) => {
        release();
        if (response) this.#reply(response);
      },
      (error) => this.close(messageOf(error)),
    );
  }

  #refuse(id: number | undefined, error: MeshError): void {
    if (id !== undefined) this.#reply(errorResponse(id, error));
  }

  /** A reply that cannot be sent fails its own call, and leaves the link alone. Any long one can be asked for again. */
  #reply(response: JSONRPCResponse): void {
    try {
      const text = textOf(response);
      this.#send(this.#ration.hasRoomFor(text) ? text : textOf(errorResponse(response.id, busy())));
    } catch (error) {
      this.#send(textOf(errorResponse(response.id, error)));
    }
  }

  /** Everything sent in one turn of the event loop leaves in one write. */
  #send(message: string | Buffer): void {
    if (this.closed.aborted) return;
    if (!this.#corked) {
      this.#corked = true;
      this.socket.cork();
      setImmediate(this.#uncork);
    }
    this.websocket.send(message, this.#ration.sending());
  }

  readonly #uncork = (): void => {
    if (this.#corked) this.socket.uncork();
    this.#corked = false;
  };
}
