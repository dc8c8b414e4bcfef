import { type Git, gitFailure, type Running, splitRecords } from './git.ts';

const COMMAND = ['check-ignore', '--no-index', '--stdin', '-z', '--verbose', '--non-matching'];
/** Each answer is a source, a line number, a pattern and the path. */
const FIELDS = 4;

/** Asks one long-lived git which paths are ignored. It starts at the first question. */
export class IgnoreRules {
  #session: { running: Running; answers: AsyncGenerator<string[]> } | undefined;

  /** The rules are not read until `written`. */
  constructor(
    private readonly git: Git,
    private readonly written?: Promise<unknown>,
  ) {}

  async ignored(paths: string[]): Promise<boolean[]> {
    if (!this.#session) {
      await this.written;
      const running = this.git.start(COMMAND);
      this.#session = { running, answers: splitRecords(running.stdout) };
    }
    const { running, answers } = this.#session;
    // Without "./", a name that starts with a colon would be read as pathspec magic.
    running.child.stdin.write(paths.map((path) => `./${path}\0`).join(''), 'latin1');
    const verdicts: boolean[] = [];
    for (let field = 0; field < paths.length * FIELDS; ) {
      const { value, done } = await answers.next();
      if (done) throw gitFailure(COMMAND, (await running.ended).complaint);
      for (const text of value) if (field++ % FIELDS === 2) verdicts.push(text !== '' && !text.startsWith('!'));
    }
    return verdicts;
  }

  close(): void {
    this.#session?.running.child.kill();
    this.#session?.running.stdout.destroy();
  }
}
