// Merges the lines of files that both sides changed.
import { readFileSync, writeFileSync } from 'node:fs';
import { basename, join } from 'node:path';
import { ByteReader } from './byte-reader.ts';
import type { Entry } from './changes.ts';
import { withScratch } from './disk.ts';
import { gitFailure, type Running } from './git.ts';
import { bytesIn } from './local-file.ts';
import { Queues, together } from './queues.ts';
import type { Store } from './store.ts';

/** `merge-file` holds all three versions in memory, several times over. */
const LARGEST_MERGE = 64 << 20;
/** Above this size, files are merged one at a time. */
const LARGE_FILE = 1 << 20;
/** Its exit code is the number of conflicts, up to this; above, it could not merge. */
const MOST_CONFLICTS = 127;
/** It takes one file at a time, and a shell starts it several times faster than the node can. Each answer is a line. */
const LOOP = `set -f; while read -r at; do
  said=$(git merge-file -L yours -L base -L agent $at/yours $at/base $at/agent 2>&1 </dev/null); echo $? $said
done`;

export interface Merged {
  id: string;
  /** The id of what was on disk, which is stored too. */
  ours: string;
  clean: boolean;
}

export class ContentMerger {
  #session: { running: Running; answers: ByteReader } | undefined;
  readonly #turns = new Queues();

  constructor(
    private readonly store: Store,
    private readonly root: string,
  ) {}

  /** Undefined if the content cannot be merged at all, or conflicts while no markers are wanted. */
  async merge(
    { path, size }: { path: string; size: number },
    base: Entry | null,
    theirs: Entry,
    markers: boolean,
  ): Promise<Merged | undefined> {
    const { store, root } = this;
    const inScratch = async (scratch: string): Promise<Merged | undefined> => {
      const copy = async (entry: Entry | null, name: string): Promise<unknown> =>
        entry
          ? store.reader.copy(entry.id, join(scratch, name), { most: LARGEST_MERGE })
          : writeFileSync(join(scratch, name), '');
      if ((await together(copy(base, 'base'), copy(theirs, 'agent'))).includes(false)) return undefined;
      const [ours, yours] = [await bytesIn(root, path), join(scratch, 'yours')];
      writeFileSync(yours, ours);
      const conflicts = await this.#mergeIn(scratch);
      if (conflicts > (markers ? MOST_CONFLICTS : 0)) return undefined;
      const ids = await together(store.write('blob', readFileSync(yours)), store.write('blob', ours));
      return { id: ids[0], ours: ids[1], clean: conflicts === 0 };
    };
    if (size > LARGEST_MERGE) return undefined;
    const work = (): Promise<Merged | undefined> => withScratch(store.directory, inScratch);
    return size > LARGE_FILE ? this.#turns.run('large', work) : work();
  }

  close(): void {
    this.#session?.running.child.stdin.end();
  }

  async #mergeIn(scratch: string): Promise<number> {
    if (!this.#session) {
      const running = this.store.git.with({}, `alias.merge-files=!${LOOP}`).start(['merge-files']);
      const died = async (): Promise<Error> => gitFailure(['merge-file'], (await running.ended).complaint);
      this.#session = { running, answers: new ByteReader(running.stdout[Symbol.asyncIterator](), died) };
    }
    const { running, answers } = this.#session;
    running.child.stdin.write(`${basename(scratch)}\n`);
    const answer = await this.#turns.run('answers', () => answers.line());
    const code = Number.parseInt(answer, 10);
    // A full disk is no conflict. A shell's own failures have a code below the mark, but they say something.
    if (answer === `${code}\n` ? code <= MOST_CONFLICTS : answer.includes('Cannot merge binary')) return code;
    throw gitFailure(['merge-file'], answer.trim());
  }
}
