import { Duplex } from 'node:stream';
import { MeshError } from '../../base/errors.ts';
import { countPayload, FRAME_BYTES, type Frame } from './frame.ts';
import type { Pacer } from './pacer.ts';

// What a stalled reader can be made to hold. It allows 80 MB/s at a round trip of 50 ms.
const CREDIT_BYTES = 4 * 2 ** 20;
const GRANT_BYTES = 4 * FRAME_BYTES;

type Done = (error?: Error | null) => void;

/** One numbered stream of a link. Each direction ends by itself, as on a socket that allows half-open. */
export class ByteStream extends Duplex {
  #credit = CREDIT_BYTES;
  /** Received, and not yet granted back to the sender. */
  #owed = 0;
  #writing: { rest: Buffer; done: Done } | undefined;
  #peerEnded = false;
  #lost: Error | undefined;

  constructor(
    private readonly send: (kind: Frame['kind'], payload?: Buffer) => void,
    private readonly pacer: Pacer,
  ) {
    super({ highWaterMark: GRANT_BYTES });
    // A failure may arrive before the owner listens. It still shows in `errored` and in any pipeline.
    this.on('error', () => {});
  }

  receive(payload: Buffer): void {
    this.#owed += payload.length;
    if (this.#owed > CREDIT_BYTES) throw new MeshError('bad_request', 'The peer sent more than its credit.');
    if (!this.destroyed && this.push(payload)) this._read();
  }

  receiveEnd(): void {
    this.#peerEnded = true;
    this.push(null);
  }

  receiveCredit(bytes: number): void {
    this.#credit += bytes;
    this.#pump();
  }

  /** The other end has gone. What it sent in full can still be read. */
  lose(error: Error): void {
    this.#lost = error;
    if (this.#peerEnded) this.#pump();
    else this.destroy(error);
  }

  override _read(): void {
    if (this.#owed < GRANT_BYTES) return;
    this.send('credit', countPayload(this.#owed));
    this.#owed = 0;
  }

  override _writev(chunks: { chunk: Buffer }[], done: Done): void {
    this._write(Buffer.concat(chunks.map(({ chunk }) => chunk)), 'binary', done);
  }

  override _write(chunk: Buffer, _: BufferEncoding, done: Done): void {
    this.#writing = { rest: chunk, done };
    this.#pump();
  }

  override _final(done: Done): void {
    this.send('end');
    done();
  }

  override _destroy(error: Error | null, done: Done): void {
    this.#lost ??= error ?? new MeshError('peer_down', 'The stream was closed.');
    this.#pump();
    done(error);
  }

  readonly #pump = (): void => {
    const writing = this.#writing;
    if (!writing) return;
    while (writing.rest.length > 0 && !this.#lost) {
      if (!this.pacer.hasRoom) this.pacer.whenRoom(this.#pump);
      if (!this.pacer.hasRoom || this.#credit === 0) return;
      const payload = writing.rest.subarray(0, Math.min(FRAME_BYTES, this.#credit));
      writing.rest = writing.rest.subarray(payload.length);
      this.#credit -= payload.length;
      this.pacer.sent(payload.length, performance.now());
      this.send('data', payload);
    }
    this.#writing = undefined;
    writing.done(this.#lost);
  };
}
