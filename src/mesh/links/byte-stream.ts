import { Duplex } from 'node:stream';
import { MeshError } from '../../base/errors.ts';
import { countPayload, FRAME_BYTES, type Frame } from './frame.ts';
import type { Pacer } from './pacer.ts';

// A window is what a stalled reader can be made to hold. The widest allows 80 MB/s at a round trip of 50 ms.
const WIDEST_WINDOW = 4 * 2 ** 20;
const NARROWEST_WINDOW = 2 * FRAME_BYTES;
const SHARED_WINDOW = 8 * WIDEST_WINDOW;
const GRANT_BYTES = 4 * FRAME_BYTES;
// A frame takes memory however little it holds.
const LEAST_COST = 1024;

const costOf = (payload: Buffer): number => Math.max(payload.length, LEAST_COST);

type Done = (error?: Error | null) => void;

/** One numbered stream of a link. Each direction ends by itself, as on a socket that allows half-open. */
export class ByteStream extends Duplex {
  /** It waits for a place on its link, and emits `ready` once it has one. */
  pending = true;
  #credit = 0;
  #peerCredit = NARROWEST_WINDOW;
  /** What the small frames cost beyond their bytes, since the reader last took all. */
  #surcharge = 0;
  #writing: { rest: Buffer; done: Done } | undefined;
  #peerEnded = false;
  #lost: Error | undefined;

  constructor(
    private readonly send: (kind: Frame['kind'], payload?: Buffer) => void,
    private readonly pacer: Pacer,
    private readonly streamsOnLink: () => number,
  ) {
    super({ highWaterMark: GRANT_BYTES });
    // A failure may arrive before the owner listens. It still shows in `errored` and in any pipeline.
    this.on('error', () => {});
  }

  begin(): void {
    this.pending = false;
    this.#grant();
    this.receiveCredit(NARROWEST_WINDOW);
    this.emit('ready');
  }

  receive(payload: Buffer): void {
    this.#peerCredit -= costOf(payload);
    if (this.#peerCredit < 0) throw new MeshError('bad_request', 'The peer sent more than its credit.');
    this.#surcharge += costOf(payload) - payload.length;
    // A small slice would keep all of the socket's buffer alive.
    const kept = payload.buffer.byteLength > 2 * costOf(payload) ? new Uint8Array(payload) : payload;
    if (!this.destroyed) this.push(kept);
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

  /** Credit goes back as the reader takes bytes. `_read` is not called again until more have come. */
  override read(size?: number): unknown {
    const bytes = super.read(size);
    this.#grant();
    return bytes;
  }

  override _read(): void {}

  override _writev(chunks: { chunk: Buffer }[], done: Done): void {
    this._write(Buffer.concat(chunks.map(({ chunk }) => chunk)), 'binary', done);
  }

  override _write(chunk: Buffer, _: BufferEncoding, done: Done): void {
    this.#writing = { rest: chunk, done };
    this.#pump();
  }

  override _final(done: Done): void {
    const end = (): void => {
      this.send('end');
      done();
    };
    if (this.pending) this.once('ready', end);
    else end();
  }

  override _destroy(error: Error | null, done: Done): void {
    this.#lost ??= error ?? new MeshError('peer_down', 'The stream was closed.');
    this.#pump();
    done(error);
  }

  #grant(): void {
    if (this.pending || this.#peerEnded || this.#lost || this.readableLength >= GRANT_BYTES) return;
    if (this.readableLength === 0) this.#surcharge = 0;
    const share = Math.floor(SHARED_WINDOW / this.streamsOnLink());
    const window = Math.max(NARROWEST_WINDOW, Math.min(share, WIDEST_WINDOW));
    const due = window - this.#peerCredit - this.readableLength - this.#surcharge;
    if (due < Math.min(GRANT_BYTES, window / 2)) return;
    this.#peerCredit += due;
    this.send('credit', countPayload(due));
  }

  readonly #pump = (): void => {
    const writing = this.#writing;
    if (!writing) return;
    while (writing.rest.length > 0 && !this.#lost) {
      if (!this.pacer.hasRoom) this.pacer.whenRoom(this.#pump);
      if (!this.pacer.hasRoom || this.#credit < LEAST_COST) return;
      const payload = writing.rest.subarray(0, Math.min(FRAME_BYTES, this.#credit));
      writing.rest = writing.rest.subarray(payload.length);
      this.#credit -= costOf(payload);
      this.pacer.sent(payload.length, performance.now());
      this.send('data', payload);
    }
    this.#writing = undefined;
    writing.done(this.#lost);
  };
}
