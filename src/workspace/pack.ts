// Moves commits between repositories as packs.
import { randomUUID } from 'node:crypto';
import { unlinkSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import type { Git } from './git.ts';
import type { Store } from './store.ts';

/** Only a thin pack looks for new deltas: against what the peer has, they turn a small edit into a few bytes. */
export function packCommand({ thin = false, partial = false }): string[] {
  return [
    'pack-objects',
    '--revs',
    '--quiet',
    '--delta-base-offset',
    // Makes git compare with every commit that the peer has, though none is a parent.
    '--shallow',
    '--no-sparse',
    thin ? '--thin' : '--window=0',
    ...(partial ? ['--missing=allow-any'] : []),
  ];
}

/** Each commit is marked shallow, so that it stands for its own files and nothing older. */
export function packInput(wanted: string[], held: string[]): string {
  const marks = [...new Set([...wanted, ...held])].map((id) => `--shallow ${id}`);
  return `${[...marks, ...wanted, ...held.map((id) => `^${id}`)].join('\n')}\n`;
}

export function packOf(git: Git, wanted: string[], held: string[], partial = false): AsyncGenerator<Buffer> {
  return git.stream([...packCommand({ thin: held.length > 0, partial }), '--stdout'], packInput(wanted, held));
}

export const INDEX_PACK = ['index-pack', '--stdin', '--fix-thin'];

/** Gives `work` a git for which history ends at `commits`. */
export function withBoundary<T>(store: Store, commits: string[], work: (git: Git) => Promise<T>): Promise<T> {
  const file = join(store.directory, `scratch-${randomUUID()}`);
  writeFileSync(file, commits.map((id) => `${id}\n`).join(''));
  return work(store.git.with({ GIT_SHALLOW_FILE: file })).finally(() => unlinkSync(file));
}

/** The commits that lead from `history` to `tip`, each before its parents. */
export async function commitsSince(git: Git, tip: string | null, history: string[]): Promise<string[]> {
  if (!tip) return [];
  return (
    (await git.run(['rev-list', '--topo-order', `${tip}^{commit}`, '--not', ...history, '--'])).match(/\w+/g) ?? []
  );
}
