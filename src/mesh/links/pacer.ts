import { FRAME_BYTES } from './frame.ts';

const SMALLEST_WINDOW = 2 * FRAME_BYTES;
const LARGEST_WINDOW = 16 * 2 ** 20;
// What stream data may add to the round trip of a call on the same link.
const TARGET_QUEUE_MS = 25;

/**
 * Limits the stream data that a link has in flight. The kernel would buffer megabytes ahead of every call and ping,
 * which is seconds on a slow line. So the window grows while the round trip stays near its best, and shrinks otherwise.
 */
export class Pacer {
  readonly #sent: { bytes: number; at: number; alone: boolean }[] = [];
  readonly #waiting = new Set<() => void>();
  #inFlight = 0;
  #window = 2 * SMALLEST_WINDOW;
  #bestRoundTrip = Number.POSITIVE_INFINITY;

  get hasRoom(): boolean {
    return this.#inFlight < this.#window;
  }

  /** Senders take turns: one that waits again goes to the back. */
  whenRoom(resume: () => void): void {
    this.#waiting.add(resume);
  }

  sent(bytes: number, now: number): void {
    this.#sent.push({ bytes, at: now, alone: this.#inFlight === 0 });
    this.#inFlight += bytes;
  }

  acknowledged(frames: number, now: number): void {
    const wasFull = !this.hasRoom;
    for (const { bytes, at, alone } of this.#sent.splice(0, frames)) {
      this.#inFlight -= bytes;
      const roundTrip = now - at;
      // With next to nothing queued, this is the path's own delay, which may have risen.
      const unqueued = alone || this.#window === SMALLEST_WINDOW;
      this.#bestRoundTrip = unqueued ? roundTrip : Math.min(this.#bestRoundTrip, roundTrip);
      if (roundTrip > this.#bestRoundTrip + TARGET_QUEUE_MS) {
        this.#window = Math.max(SMALLEST_WINDOW, this.#window - bytes / 4);
      } else if (wasFull) this.#window = Math.min(LARGEST_WINDOW, this.#window + bytes / 2);
    }
    for (const resume of this.#waiting) {
      if (!this.hasRoom) return;
      this.#waiting.delete(resume);
      resume();
    }
  }
}
