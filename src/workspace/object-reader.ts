import { closeSync, openSync, writeFileSync } from 'node:fs';
import { ByteReader } from './byte-reader.ts';
import { pacer } from './disk.ts';
import { type Git, gitFailure, type Running } from './git.ts';

const COMMAND = ['cat-file', '--batch'];

interface Session {
  running: Running;
  answers: ByteReader;
  /** Settles once every answer that was asked for has been read. */
  turn: Promise<unknown>;
}

/** Reads any number of objects through one git, which starts at the first question. Questions may overlap. */
export class ObjectReader {
  #session: Session | undefined;
  readonly #pace = pacer();

  constructor(private readonly git: Git) {}

  /** Undefined if the object is larger than `most`. */
  bytes(name: string, most: number): Promise<Buffer | undefined> {
    return this.read(name, async (size, pieces) => {
      if (size > most) return undefined;
      const whole: Buffer[] = [];
      for await (const piece of pieces) whole.push(piece);
      return Buffer.concat(whole);
    });
  }

  /** Makes `file`, unless the object is larger than `most`. Says whether it did. */
  copy(name: string, file: string, { mode = 0o600, most = Number.POSITIVE_INFINITY }): Promise<boolean> {
    return this.read(name, async (size, pieces) => {
      if (size > most) return false;
      const descriptor = openSync(file, 'wx', mode);
      try {
        for await (const piece of pieces) writeFileSync(descriptor, piece);
      } finally {
        closeSync(descriptor);
      }
      return true;
    });
  }

  close(): void {
    this.#session?.running.child.kill();
    this.#session?.running.stdout.destroy();
    this.#session = undefined;
  }

  /** Gives `use` the object in pieces, of which it takes as many as it likes. */
  read<T>(name: string, use: (size: number, pieces: AsyncIterable<Buffer>) => Promise<T>): Promise<T> {
    this.#session ??= this.#start();
    const { running, answers, turn } = this.#session;
    running.child.stdin.write(`${name}\n`);
    const outcome = turn.then(async () => {
      await this.#pace();
      const header = await answers.line();
      let left = Number(header.split(' ')[2]);
      if (Number.isNaN(left)) throw gitFailure(COMMAND, header.trim());
      async function* pieces(): AsyncGenerator<Buffer> {
        while (left > 0) {
          const piece = await answers.readUpTo(left);
          left -= piece.length;
          yield piece;
        }
      }
      try {
        return await use(left, pieces());
      } finally {
        // The next answer starts after whatever was not wanted, and a newline.
        for (left += 1; left > 0;) left -= (await answers.readUpTo(left)).length;
      }
    });
    this.#session.turn = outcome.catch(() => {});
    return outcome;
  }

  #start(): Session {
    const running = this.git.start(COMMAND);
    const answers = new ByteReader(running.stdout[Symbol.asyncIterator](), async () => {
      if (this.#session?.running === running) this.#session = undefined;
      return gitFailure(COMMAND, (await running.ended).complaint);
    });
    return { running, answers, turn: Promise.resolve() };
  }
}
