export interface Ticket {
  conversation: string;
  /** It runs in a place that a task above it holds and is waiting in. */
  borrows: boolean;
}

/** One agent's places, first come first served. A conversation runs once at a time, since a second prompt cuts the first. */
export class Queue {
  readonly #running = new Set<string>();
  readonly #waiting = new Map<Ticket, () => void>();
  #taken = 0;

  constructor(private places: number) {}

  hasPlaceFor({ conversation, borrows }: Ticket): boolean {
    return (borrows || this.#taken < this.places) && !this.#running.has(conversation);
  }

  async enter(ticket: Ticket, signal: AbortSignal): Promise<void> {
    signal.throwIfAborted();
    if (this.hasPlaceFor(ticket)) return this.#seat(ticket);
    await new Promise<void>((admit, reject) => {
      this.#waiting.set(ticket, admit);
      signal.addEventListener('abort', () => this.#waiting.delete(ticket) && reject(signal.reason));
    });
  }

  leave({ conversation, borrows }: Ticket): void {
    this.#running.delete(conversation);
    if (!borrows) this.#taken--;
    this.#admitWaiting();
  }

  /** Tasks that are running keep their places. */
  resize(places: number): void {
    this.places = places;
    this.#admitWaiting();
  }

  #admitWaiting(): void {
    for (const [ticket, admit] of this.#waiting) {
      if (!this.hasPlaceFor(ticket)) continue;
      this.#waiting.delete(ticket);
      this.#seat(ticket);
      admit();
    }
  }

  #seat({ conversation, borrows }: Ticket): void {
    this.#running.add(conversation);
    if (!borrows) this.#taken++;
  }
}
