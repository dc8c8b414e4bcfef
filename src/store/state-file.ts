import { closeSync, fsyncSync, openSync, readFileSync, renameSync, rmSync, writeFileSync } from 'node:fs';
import { dirname } from 'node:path';
import { LowSync } from 'lowdb';
import * as z from 'zod';
import { errnoOf, MeshError, messageOf } from '../base/errors.ts';
import { parse } from '../base/parse.ts';
import { utf8 } from '../base/text.ts';

/** After a power cut the file holds either all of the old content or all of the new. */
export function writeDurably(path: string, content: string | Buffer): void {
  const draft = `${path}.new`;
  try {
    writeFileSync(draft, content, { mode: 0o600, flush: true });
    renameSync(draft, path);
  } catch (error) {
    rmSync(draft, { force: true });
    const fix = "Check the disk's free space and the folder's permissions";
    throw new MeshError('internal', `Cannot write ${path}: ${messageOf(error)}. ${fix}.`, { cause: error });
  }
  const directory = openSync(dirname(path), 'r');
  fsyncSync(directory);
  closeSync(directory);
}

export type StateFile<T> = LowSync<T>;

const versioned = z.looseObject({ version: z.int() });

/** Gives nothing if there is no such file. */
export function readState<T>(path: string, version: number, schema: z.ZodType<T>): T | undefined {
  let problem: string;
  try {
    const { version: found, ...data } = parse(versioned, JSON.parse(utf8(readFileSync(path), 'it')));
    if (found <= version) return parse(schema, data);
    problem = 'a newer a2a-mesh wrote it. Upgrade this one';
  } catch (error) {
    if (errnoOf(error) === 'ENOENT') return undefined;
    // The words of JSON.parse would quote the file, which may hold a token.
    const cause = error instanceof SyntaxError ? 'it is not JSON' : messageOf(error).replace(/\.$/, '');
    const fix =
      'syscall' in Object(error)
        ? 'Check its owner and permissions'
        : 'Restore it from a backup, or move it away to start afresh';
    problem = `${cause}. ${fix}`;
  }
  throw new MeshError('damaged_state', `Cannot read ${path}: ${problem}.`);
}

/** Small state that a person may read. A damaged or newer file is reported, never replaced. */
export function openStateFile<T extends object>(
  path: string,
  version: number,
  schema: z.ZodType<T>,
  initial: () => T,
): StateFile<T> {
  const write = (data: T): void => writeDurably(path, `${JSON.stringify({ version, ...data }, null, 2)}\n`);
  const read = (): T | null => readState(path, version, schema) ?? null;
  const stored = read();
  const file = new LowSync({ read, write }, stored ?? initial());
  if (!stored) file.write();
  return file;
}
