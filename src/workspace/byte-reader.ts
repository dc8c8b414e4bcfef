/** Takes exact numbers of bytes from a stream of chunks. */
export class ByteReader {
  #unread: Buffer = Buffer.alloc(0);

  /** `cutShort` makes the error for a stream that ends too soon. */
  constructor(
    private readonly chunks: AsyncIterator<Buffer>,
    private readonly cutShort: () => Error | Promise<Error>,
  ) {}

  async read(size: number): Promise<Buffer> {
    const whole = Buffer.allocUnsafe(size);
    for (let filled = 0; filled < size;) filled += (await this.readUpTo(size - filled)).copy(whole, filled);
    return whole;
  }

  async readUpTo(size: number): Promise<Buffer> {
    if (!(await this.hasMore())) throw await this.cutShort();
    const piece = this.#unread.subarray(0, size);
    this.#unread = this.#unread.subarray(size);
    return piece;
  }

  /** With its newline. */
  async line(): Promise<string> {
    let line = '';
    while (!line.endsWith('\n')) {
      await this.hasMore();
      line += await this.readUpTo(this.#unread.indexOf('\n') + 1 || this.#unread.length);
    }
    return line;
  }

  async hasMore(): Promise<boolean> {
    if (this.#unread.length === 0) this.#unread = (await this.chunks.next()).value ?? this.#unread;
    return this.#unread.length > 0;
  }
}
