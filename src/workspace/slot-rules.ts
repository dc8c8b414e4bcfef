// The user's ignore rules in a slot, where submodules and nested repositories are plain directories.
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import type { Git } from './git.ts';
import { IgnoreRules, type Rules } from './ignore-rules.ts';
import type { Manifest } from './manifest.ts';
import { isWithin, parentsOf, textOf } from './paths.ts';

export type SentRules = Pick<Manifest, 'excludes' | 'nested'>;

/** The first is the top of the tree's. */
const groupsOf = ({ excludes, nested = [] }: SentRules): NonNullable<SentRules['nested']> => [
  { excludes, directories: [''] },
  ...nested,
];

const fileOf = (state: string, group: number): string => join(state, `excludes-${group}`);

export function writeRules(state: string, sent: SentRules): void {
  for (const [group, { excludes }] of groupsOf(sent).entries()) writeFileSync(fileOf(state, group), excludes, 'latin1');
}

/** As in git, a path answers to the rules of its nearest repository alone. */
export class SlotRules implements Rules {
  readonly #files: Map<string, string>;
  readonly #open = new Map<string, IgnoreRules>();

  /** `gitIn` gives a git whose work tree is that directory, once its .gitignore files have been written. */
  constructor(
    private readonly slot: { tree: string; state: string },
    sent: SentRules,
    private readonly gitIn: (directory: string) => Promise<Git>,
  ) {
    this.#files = new Map(
      groupsOf(sent).flatMap(({ directories }, group) => directories.map((each) => [each, fileOf(slot.state, group)])),
    );
  }

  ignored(paths: string[]): Promise<boolean[]> {
    const top = parentsOf(paths[0] ?? '').findLast((parent) => this.#files.has(parent)) ?? '';
    const rules = this.#open.get(top) ?? this.#enter(top);
    return rules.ignored(top ? paths.map((path) => path.slice(top.length + 1)) : paths);
  }

  close(): void {
    for (const rules of this.#open.values()) rules.close();
  }

  #enter(top: string): IgnoreRules {
    // A walk never returns to a repository that it has left.
    for (const [other, rules] of this.#open) {
      if (other === '' || isWithin(top, other)) continue;
      rules.close();
      this.#open.delete(other);
    }
    const rules = new IgnoreRules(async () =>
      (await this.gitIn(join(this.slot.tree, textOf(top)))).with({}, `core.excludesFile=${this.#files.get(top)}`),
    );
    this.#open.set(top, rules);
    return rules;
  }
}
