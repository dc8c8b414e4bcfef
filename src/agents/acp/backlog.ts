import { MeshError } from '../../base/errors.ts';

// An agent waits for its answers, so it has a handful of requests out. These leave room for a hundred tasks at once.
const MOST_REQUESTS = 10_000;
const MOST_FRAMES = 4;

/** What the node holds for one agent: requests that it has yet to answer, and answers that the agent has yet to read. */
export class Backlog {
  /** Answers may come in another order. The total is still right once all have. */
  readonly #sizes: number[] = [];
  #unread = 0;
  #bytes = 0;

  constructor(private readonly frame: number) {}

  /** Throws if the agent is too far behind. */
  asked(bytes: number): void {
    this.#sizes.push(bytes);
    this.#add(bytes);
  }

  /** Throws likewise. Call what it returns once the answer has left. */
  answered(bytes: number): () => void {
    this.#unread++;
    this.#add(bytes - (this.#sizes.shift() ?? 0));
    return () => {
      this.#unread--;
      this.#bytes -= bytes;
    };
  }

  #add(bytes: number): void {
    this.#bytes += bytes;
    const most = MOST_FRAMES * this.frame;
    if (this.#bytes <= most && this.#sizes.length + this.#unread <= MOST_REQUESTS) return;
    const what =
      this.#bytes > most ? `${most} bytes (${MOST_FRAMES} times limits.agent_frame)` : `${MOST_REQUESTS} messages`;
    throw new MeshError('too_large', `The agent kept asking without reading the answers, and fell ${what} behind.`);
  }
}
