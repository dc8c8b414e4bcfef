// Damage to the home that would keep a node from starting. Nothing here writes or locks.
import { accessSync, closeSync, constants, existsSync, openSync, readSync, statSync } from 'node:fs';
import { join } from 'node:path';
import * as z from 'zod';
import { errnoOf, MeshError, messageOf } from '../base/errors.ts';
import { type Problem, warning } from '../base/health.ts';
import { loadIdentity } from '../mesh/members/identity.ts';
import { MIGRATIONS } from '../store/migrations.ts';
import { readState } from '../store/state-file.ts';
import { checkLogLength } from '../store/synced-length.ts';

// Where SQLite's file format keeps each of these in its first 100 bytes.
const HEADER = { magic: 'SQLite format 3\0', pageSize: 16, pages: 28, userVersion: 60, length: 100 };

const sizeOf = (path: string): number | undefined => statSync(path, { throwIfNoEntry: false })?.size;

function headerOf(path: string): Buffer {
  const [file, header] = [openSync(path, 'r'), Buffer.alloc(HEADER.length)];
  readSync(file, header);
  closeSync(file);
  return header;
}

/** SQLite opens a read-only file without complaint, and then speaks of a disk error, or names the wrong file. */
function checkUsable(path: string): void {
  const found = statSync(path, { throwIfNoEntry: false });
  if (!found) return;
  if (!found.isFile()) throw new MeshError('damaged_state', `${path} is not a file. Move it away.`);
  try {
    accessSync(path, constants.R_OK | constants.W_OK);
  } catch (error) {
    const next = 'Make it yours with mode 600, on a disk that can be written';
    throw new MeshError('damaged_state', `Cannot read and write ${path} (${errnoOf(error)}). ${next}.`);
  }
}

/** SQLite itself takes an empty file for a new database, and then deletes the write-ahead log beside it. */
export function checkDatabase(home: string): void {
  const path = join(home, 'tasks.db');
  for (const file of [path, `${path}-wal`, `${path}-synced`]) checkUsable(file);
  const [size, logged] = [sizeOf(path), sizeOf(`${path}-wal`)];
  const damaged = (problem: string): MeshError =>
    new MeshError(
      'damaged_state',
      `${path} ${problem}. Restore it from a backup, or move it and any tasks.db-wal away to start with no tasks.`,
    );
  if (!size) {
    // The keys are made after the database, so without them this is a first start that was cut short.
    if (logged || (size === 0 && existsSync(join(home, 'identity.pem'))))
      throw damaged(size === 0 ? 'is empty' : 'is missing');
    return;
  }
  const header = headerOf(path);
  if (!header.toString().startsWith(HEADER.magic)) throw damaged('is not a database');
  if (header.readUInt32BE(HEADER.userVersion) > MIGRATIONS.length)
    throw new MeshError('damaged_state', `A newer a2a-mesh wrote ${path}. Upgrade this one.`);
  checkLogLength(path);
  // After a crash, the pages that are missing may be in the log.
  if (!logged && size < header.readUInt16BE(HEADER.pageSize) * header.readUInt32BE(HEADER.pages))
    throw damaged('has been cut short');
}

export async function checkStored(home: string): Promise<Problem[]> {
  const checkJson = (name: string): unknown => readState(join(home, name), 1, z.object({}));
  const checks: Record<string, (name: string) => unknown> = {
    'tasks.db': () => checkDatabase(home),
    'operator.json': checkJson,
    'sign-ins.json': checkJson,
    'webhook.json': checkJson,
    // Loading would make a key that is missing.
    'identity.pem': (name) => [name, 'tls.pem'].every((key) => existsSync(join(home, key))) && loadIdentity(home),
  };
  const problems: Problem[] = [];
  for (const [name, check] of Object.entries(checks)) {
    try {
      await check(name);
    } catch (error) {
      problems.push(warning(`damaged:${name}`, messageOf(error)));
    }
  }
  return problems;
}
