import { type Duplex, finished } from 'node:stream';
import * as z from 'zod';
import { failureOf, MeshError } from '../../base/errors.ts';
import { parse } from '../../base/parse.ts';
import { jsonText } from '../members/json-text.ts';
import { ByteStream } from './byte-stream.ts';
import { countPayload, decodeFrame, encodeFrame, FRAME_BYTES, type Frame } from './frame.ts';
import { Pacer } from './pacer.ts';
import { Places } from './places.ts';
import { remoteError } from './wire-error.ts';

const EMPTY = Buffer.alloc(0);
const opening = jsonText(z.object({ name: z.string(), params: z.unknown() }));
const resetReason = jsonText(remoteError);

export type AcceptStream = (name: string, params: unknown, stream: Duplex) => Promise<void>;

/** The byte streams of one link. The dialler numbers its own odd, and the listener even. */
export class Streams {
  readonly #open = new Map<number, ByteStream>();
  /** The name of each of this end's streams whose place the peer has not yet freed. */
  readonly #placed = new Map<number, string>();
  readonly #own = new Places();
  readonly #theirs = new Places();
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

  /** With no place free, the stream stays pending until there is one. */
  open(name: string, params: object): Duplex {
    const number = this.#next;
    this.#next += 2;
    const payload = Buffer.from(JSON.stringify({ name, params }));
    if (payload.length > FRAME_BYTES) throw new MeshError('too_large', `The request for ${name} is too long.`);
    const stream = this.#create(number);
    const leaveLine = this.#own.queue(name, () => {
      this.#placed.set(number, name);
      this.#send('open', number, payload);
      stream.begin();
    });
    return stream.once('close', () => {
      leaveLine();
      if (stream.pending) this.#open.delete(number);
      else this.#reset(number, stream.errored);
    });
  }

  /** Throws when the peer breaks the protocol. */
  receive(bytes: Buffer): void {
    const { kind, stream: number, payload } = decodeFrame(bytes);
    const stream = this.#open.get(number);
    if (stream?.pending) throw new MeshError('bad_request', 'The peer used a stream that is not open.');
    if (kind !== 'reset' && payload.length > FRAME_BYTES)
      throw new MeshError('bad_request', 'The peer sent too long a frame.');
    switch (kind) {
      case 'open': {
        if (stream || number % 2 === this.#next % 2) throw new MeshError('bad_request', 'The peer reused a stream.');
        const asked = parse(opening, payload.toString());
        if (!this.#theirs.take(asked.name)) throw new MeshError('bad_request', 'The peer opened too many streams.');
        void this.#serve(number, asked);
        break;
      }
      case 'free': {
        const name = this.#placed.get(number);
        this.#placed.delete(number);
        if (name !== undefined) this.#own.free(name);
        break;
      }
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
    const closed = new Promise((resolve) => stream.once('close', resolve));
    stream.begin();
    // A handler's loop or pipeline closes the stream before the handler throws, and the throw has the better reason.
    let handling = true;
    stream.once('close', () => {
      if (!handling || stream.errored instanceof MeshError) this.#reset(number, stream.errored);
    });
    try {
      await this.accept(name, params, stream);
      handling = false;
      if (stream.closed) this.#reset(number, stream.errored);
      // A handler that never reads is done when it has written, whether or not the opener ends its side.
      finished(stream, { readable: false }, () => stream.readableFlowing === null && stream.destroy());
    } catch (error) {
      this.#reset(number, error);
      stream.destroy();
    }
    // Not at the opener's reset, or it could open and reset faster than handlers end.
    await closed;
    this.#theirs.free(name);
    this.#send('free', number);
  }

  #create(number: number): ByteStream {
    const stream = new ByteStream(
      (kind, payload) => this.#send(kind, number, payload),
      this.#pacer,
      () => this.#own.taken + this.#theirs.taken,
    );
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
