import type { Duplex } from 'node:stream';
import * as z from 'zod';
import { failureOf, MeshError } from '../../base/errors.ts';
import { parse } from '../../base/parse.ts';
import { jsonText } from '../members/json-text.ts';
import { ByteStream } from './byte-stream.ts';
import { countPayload, decodeFrame, encodeFrame, type Frame } from './frame.ts';
import { Pacer } from './pacer.ts';
import { remoteError } from './wire-error.ts';

const EMPTY = Buffer.alloc(0);
const opening = jsonText(z.object({ name: z.string(), params: z.unknown() }));
const resetReason = jsonText(remoteError);

export type AcceptStream = (name: string, params: unknown, stream: Duplex) => Promise<void>;

/** The byte streams of one link. The dialler numbers its own odd, and the listener even. */
export class Streams {
  readonly #open = new Map<number, ByteStream>();
  readonly #pacer = new Pacer();
  #next: number;
  #unacknowledged = 0;

  constructor(
    dialled: boolean,
    private readonly write: (bytes: Buffer) => void,
    private readonly accept: AcceptStream,
  ) {
    this.#next = dialled ? 1 : 2;
  }

  open(name: string, params: object): Duplex {
    const number = this.#next;
    this.#next += 2;
    this.#send('open', number, Buffer.from(JSON.stringify({ name, params })));
    const stream = this.#create(number);
    return stream.once('close', () => this.#reset(number, stream.errored));
  }

  /** Throws when the peer breaks the protocol. */
  receive(bytes: Buffer): void {
    const { kind, stream: number, payload } = decodeFrame(bytes);
    const stream = this.#open.get(number);
    switch (kind) {
      case 'open':
        if (stream || number % 2 === this.#next % 2) throw new MeshError('bad_request', 'The peer reused a stream.');
        void this.#serve(number, parse(opening, payload.toString()));
        break;
      case 'data':
        if (this.#unacknowledged++ === 0) process.nextTick(() => this.#acknowledge());
        stream?.receive(payload);
        break;
      case 'end':
        stream?.receiveEnd();
        break;
      case 'reset':
        if (payload.length > 0) stream?.destroy(parse(resetReason, payload.toString()));
        else stream?.lose(new MeshError('peer_down', 'The peer closed the stream before its end.'));
        this.#open.delete(number);
        break;
      case 'credit':
        stream?.receiveCredit(payload.readUInt32BE());
        break;
      case 'ack':
        this.#pacer.acknowledged(payload.readUInt32BE(), performance.now());
        break;
    }
  }

  close(error: Error): void {
    for (const stream of this.#open.values()) stream.lose(error);
    this.#open.clear();
  }

  async #serve(number: number, { name, params }: z.infer<typeof opening>): Promise<void> {
    const stream = this.#create(number);
    // A handler's loop or pipeline closes the stream before the handler throws, and the throw has the better reason.
    let handling = true;
    stream.once('close', () => {
      if (!handling || stream.errored instanceof MeshError) this.#reset(number, stream.errored);
    });
    try {
      await this.accept(name, params, stream);
      handling = false;
      if (stream.closed) this.#reset(number, stream.errored);
    } catch (error) {
      this.#reset(number, error);
      stream.destroy();
    }
  }

  #create(number: number): ByteStream {
    const stream = new ByteStream((kind, payload) => this.#send(kind, number, payload), this.#pacer);
    this.#open.set(number, stream);
    return stream;
  }

  #reset(number: number, error: unknown): void {
    if (!this.#open.delete(number)) return;
    // Node closes a stream with an AbortError when a `for await` over it finishes.
    const failed = error && (error as Error).name !== 'AbortError';
    this.#send('reset', number, failed ? Buffer.from(JSON.stringify(failureOf(error))) : EMPTY);
  }

  #acknowledge(): void {
    this.#send('ack', 0, countPayload(this.#unacknowledged));
    this.#unacknowledged = 0;
  }

  #send(kind: Frame['kind'], stream: number, payload: Buffer = EMPTY): void {
    this.write(encodeFrame({ kind, stream, payload }));
  }
}
