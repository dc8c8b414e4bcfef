interface Waiter {
  conversation: string;
  admit(): void;
}

/** One agent's places, first come first served. A conversation holds at most one, since a second prompt cuts the first. */
export class Queue {
  readonly #running = new Set<string>();
  readonly #waiting = new Set<Waiter>();

  constructor(private readonly places: number) {}

  hasPlaceFor(conversation: string): boolean {
    return this.#running.size < this.places && !this.#running.has(conversation);
  }

  async enter(conversation: string, signal: AbortSignal): Promise<void> {
    signal.throwIfAborted();
    if (this.hasPlaceFor(conversation)) return void this.#running.add(conversation);
    await new Promise<void>((admit, reject) => {
      const waiter = { conversation, admit };
      this.#waiting.add(waiter);
      signal.addEventListener('abort', () => this.#waiting.delete(waiter) && reject(signal.reason));
    });
  }

  leave(conversation: string): void {
    this.#running.delete(conversation);
    for (const waiter of this.#waiting) {
      if (!this.hasPlaceFor(waiter.conversation)) continue;
      this.#waiting.delete(waiter);
      this.#running.add(waiter.conversation);
      waiter.admit();
      return;
    }
  }
}
