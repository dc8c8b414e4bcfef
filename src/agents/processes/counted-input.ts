import { Socket } from 'node:net';
import { finished } from 'node:stream/promises';

// Only a process that escaped its tree could keep the pipe from ending.
const DRAIN_MS = 1000;

/** A process's input. The node holds the reading end of the pipe too, to count what the process never took from it. */
export class CountedInput {
  readonly stdin: Socket;

  constructor(
    private readonly readingEnd: number,
    writingEnd: number,
  ) {
    this.stdin = new Socket({ fd: writingEnd, readable: false, writable: true }).on('error', () => {});
  }

  /** Call it once, when the process has gone. Gives the most bytes that it can have read. */
  async close(): Promise<number> {
    const written = this.stdin.bytesWritten;
    // Nothing is added from here on, and what is still queued follows as the pipe drains.
    this.stdin.end();
    const unread = new Socket({ fd: this.readingEnd, readable: true, writable: false });
    await finished(unread.resume(), { signal: AbortSignal.timeout(DRAIN_MS) }).catch(() => undefined);
    const read = written - unread.bytesRead;
    for (const end of [this.stdin, unread]) end.destroy();
    return read;
  }
}
