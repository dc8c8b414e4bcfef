import { closeSync, fsyncSync, openSync, readFileSync, renameSync, writeFileSync } from 'node:fs';
import { dirname } from 'node:path';
import { LowSync } from 'lowdb';
import * as z from 'zod';
import { errnoOf, MeshError, messageOf } from '../base/errors.ts';
import { parse } from '../base/parse.ts';

/** After a power cut the file holds either all of the old content or all of the new. */
export function writeDurably(path: string, content: string | Buffer): void {
  const draft = `${path}.new`;
  writeFileSync(draft, content, { mode: 0o600, flush: true });
  renameSync(draft, path);
  const directory = openSync(dirname(path), 'r');
  fsyncSync(directory);
  closeSync(directory);
}

export type StateFile<T> = LowSync<T>;

/** Small state that a person may read. A damaged or newer file is reported, never replaced. */
export function openStateFile<T extends object>(
  path: string,
  version: number,
  schema: z.ZodType<T>,
  initial: () => T,
): StateFile<T> {
  const write = (data: T): void => writeDurably(path, `${JSON.stringify({ version, ...data }, null, 2)}\n`);
  const read = (): T => {
    try {
      const { version: found, ...data } = parse(
        z.looseObject({ version: z.int() }),
        JSON.parse(readFileSync(path, 'utf8')),
      );
      if (found > version) throw new Error('a newer a2a-mesh wrote it');
      return parse(schema, data);
    } catch (error) {
      if (errnoOf(error) !== 'ENOENT') {
        throw new MeshError(
          'damaged_state',
          `Cannot read ${path}: ${messageOf(error)}. Restore it from a backup, or move it away to start afresh.`,
        );
      }
      const data = initial();
      write(data);
      return data;
    }
  };
  return new LowSync({ read, write }, read());
}
