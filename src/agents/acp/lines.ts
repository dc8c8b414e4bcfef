const NEWLINE = 0x0a;
const START_BYTES = 4096;

/** Cuts a stream's chunks into lines, and never holds more than `longest` bytes. */
export class Lines {
  #pieces: Buffer[] = [];
  #size = 0;

  constructor(
    private readonly longest: number,
    /** Is given the start of a line that is too long. The rest of that line is dropped. */
    private readonly onTooLong: (start: Buffer) => void,
  ) {}

  *of(chunk: Buffer): Generator<Buffer> {
    for (let start = 0; start < chunk.length;) {
      const end = chunk.indexOf(NEWLINE, start);
      const piece = chunk.subarray(start, end < 0 ? undefined : end);
      const isDropped = this.#size > this.longest;
      this.#size += piece.length;
      if (!isDropped) this.#pieces.push(piece);
      if (!isDropped && this.#size > this.longest) this.onTooLong(Buffer.concat(this.#pieces.splice(0), START_BYTES));
      if (end < 0) return;
      const pieces = this.#pieces;
      [this.#pieces, this.#size, start] = [[], 0, end + 1];
      if (pieces.length > 0) yield pieces.length > 1 ? Buffer.concat(pieces) : piece;
    }
  }
}
