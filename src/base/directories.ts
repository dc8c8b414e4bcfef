import { mkdirSync, statSync } from 'node:fs';
import { dirname } from 'node:path';
import { errnoOf } from './errors.ts';

/** `mkdir -p` for a path that a user names. Node 26.1's never returns where the answer is ENOENT, as in /proc. */
export function makeDirectories(path: string, mode?: number): void {
  const parent = dirname(path);
  if (parent !== path && !statSync(parent, { throwIfNoEntry: false })) makeDirectories(parent, mode);
  try {
    mkdirSync(path, { mode });
  } catch (error) {
    if (errnoOf(error) === 'ENOENT') throw new Error(`no directory can be made in ${parent}`, { cause: error });
    if (!statSync(path, { throwIfNoEntry: false })?.isDirectory()) throw error;
  }
}
