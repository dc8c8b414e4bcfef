// Damage to the home that would keep a node from starting. Nothing here writes or locks.
import { closeSync, existsSync, openSync, readSync } from 'node:fs';
import { join } from 'node:path';
import * as z from 'zod';
import { MeshError, messageOf } from '../base/errors.ts';
import { type Problem, warning } from '../base/health.ts';
import { loadIdentity } from '../mesh/members/identity.ts';
import { openStateFile } from '../store/state-file.ts';

const SQLITE_HEADER = 'SQLite format 3\0';

function checkDatabase(path: string): void {
  const [file, start] = [openSync(path, 'r'), Buffer.alloc(SQLITE_HEADER.length)];
  const isEmpty = readSync(file, start) === 0;
  closeSync(file);
  if (isEmpty || start.toString() === SQLITE_HEADER) return;
  const fix = 'Restore it from a backup, or move it away to start with no tasks.';
  throw new MeshError('damaged_state', `${path} is not a database. ${fix}`);
}

const checkJson = (path: string): unknown => openStateFile(path, Infinity, z.object({}), () => ({}));

export async function checkStored(home: string): Promise<Problem[]> {
  const checks: Record<string, (path: string) => unknown> = {
    'tasks.db': checkDatabase,
    'operator.json': checkJson,
    'sign-ins.json': checkJson,
    'webhook.json': checkJson,
    // Loading would make a key that is missing.
    'identity.pem': () => existsSync(join(home, 'tls.pem')) && loadIdentity(home),
  };
  const problems: Problem[] = [];
  for (const [name, check] of Object.entries(checks)) {
    try {
      if (existsSync(join(home, name))) await check(join(home, name));
    } catch (error) {
      problems.push(warning(`damaged:${name}`, messageOf(error)));
    }
  }
  return problems;
}
