// Asks git which indexed files have changed on disk. It runs beside the walk, which needs about as long.
import { type Git, gitFailure, type Running, splitRecords } from './git.ts';
import { Spool } from './listing.ts';

const COMMAND = ['diff-files', '-z', '--name-only'];

export class Touched {
  readonly #running: Running;
  readonly #paths: Spool;
  readonly #read: Promise<{ error: unknown } | undefined>;
  #stopped = false;

  constructor(
    private readonly git: Git,
    private readonly file: string,
  ) {
    this.#paths = new Spool(file);
    this.#running = git.start(COMMAND);
    this.#running.child.stdin.end();
    this.#read = this.#spool().then(
      () => undefined,
      (error: unknown) => ({ error }),
    );
  }

  /** For when the index or the tree has been changed under git. `batches` then asks again. */
  async stop(): Promise<void> {
    this.#stopped = true;
    this.#running.child.kill('SIGKILL');
    await this.#read;
  }

  async batches(): Promise<AsyncIterable<string[]>> {
    // Git passes over a file that it may not look at with only a complaint. The walk has since unlocked it.
    const isStale = this.#stopped || (await this.#running.ended).complaint !== '';
    const answer = isStale ? new Touched(this.git, `${this.file}-again`) : this;
    const [failure, { code, complaint }] = await Promise.all([answer.#read, answer.#running.ended]);
    if (failure) throw failure.error;
    if (code !== 0) throw gitFailure(COMMAND, complaint);
    return answer.#paths.batches();
  }

  async #spool(): Promise<void> {
    for await (const paths of splitRecords(this.#running.stdout)) for (const path of paths) this.#paths.add(path);
  }
}
