import { MeshError } from '../../base/errors.ts';

// An origin has one call open for each of its tasks, so this is a full queue for each of 32 agents.
const MOST_CALLS = 2 ** 15;
const MOST_BYTES = 256 * 2 ** 20;
// Past the limits on bytes, a cancel or its reply still gets through. Their number is what bounds such messages.
const SHORT_BYTES = 4096;
// Far more than all the calls and stream windows of a link put in line at once.
const MOST_UNSENT = 2 ** 17;

/** A caller repeats a call that fails with this code, after a pause. */
export const busy = (): MeshError =>
  new MeshError('peer_down', 'The peer is holding too many calls from this node. Try again in a moment.');

/** What a peer's calls make this node hold on one link: those in progress, and replies that it has yet to read. */
export class Ration {
  #calls = 0;
  #bytes = 0;
  #unsent = 0;

  constructor(private readonly socket: { writableLength: number }) {}

  /** The link's own upkeep is never turned away. */
  admits(method: string, bytes: number): boolean {
    const fits = this.#calls < MOST_CALLS && (bytes <= SHORT_BYTES || this.#bytes < MOST_BYTES);
    return fits || method.startsWith('mesh/');
  }

  /** Returns what to call when it has ended. */
  hold(bytes: number): () => void {
    this.#calls++;
    this.#bytes += bytes;
    return () => {
      this.#calls--;
      this.#bytes -= bytes;
    };
  }

  hasRoomFor(reply: string): boolean {
    return reply.length <= SHORT_BYTES || this.socket.writableLength < MOST_BYTES;
  }

  /** Returns what to call when the message has left. */
  sending(): () => void {
    this.#unsent++;
    return this.#sent;
  }

  get isUnread(): boolean {
    return this.#unsent > MOST_UNSENT;
  }

  readonly #sent = (): void => {
    this.#unsent--;
  };
}
