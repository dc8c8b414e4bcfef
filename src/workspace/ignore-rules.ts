import { type Git, gitFailure, type Running, splitRecords } from './git.ts';

const COMMAND = ['check-ignore', '--no-index', '--stdin', '-z', '--verbose', '--non-matching'];
/** Each answer is a source, a line number, a pattern and the path. */
const FIELDS = 4;

export interface Rules {
  /** `paths` are those of one directory. */
  ignored(paths: string[]): Promise<boolean[]>;
  close(): void;
}

/** Asks one long-lived git which paths are ignored. It starts at the first question. */
export class IgnoreRules implements Rules {
  #session: { running: Running; answers: AsyncGenerator<string[]> } | undefined;

  /** A function can wait until the rules have been written. */
  constructor(private readonly git: Git | (() => Promise<Git>)) {}

  async ignored(paths: string[]): Promise<boolean[]> {
    if (!this.#session) {
      const running = (typeof this.git === 'function' ? await this.git() : this.git).start(COMMAND);
      this.#session = { running, answers: splitRecords(running.stdout) };
    }
    const { running, answers } = this.#session;
    // Without "./", a name that starts with a colon would be read as pathspec magic.
    running.child.stdin.write(paths.map((path) => `./${path}\0`).join(''), 'latin1');
    const verdicts: boolean[] = [];
    for (let field = 0; field < paths.length * FIELDS;) {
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
