// A fifth of a node's start goes on scrypt. Tests start hundreds and spare them that; simulations and benchmarks do not.
import { mkdtempSync, rmSync } from 'node:fs';
import { createRequire } from 'node:module';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';

const isTest = process.argv[1].endsWith('.test.ts');
const REMEMBERED_SCRYPT = fileURLToPath(new URL('remembered-scrypt.cjs', import.meta.url));

if (isTest) {
  process.env.SCRYPT_RESULTS = mkdtempSync(join(process.env.TEST_DIRECTORY ?? tmpdir(), 'mesh-scrypt-'));
  process.on('exit', () => rmSync(process.env.SCRYPT_RESULTS, { recursive: true, force: true }));
  createRequire(import.meta.url)(REMEMBERED_SCRYPT);
}

/** What to add to Node's own arguments, and to the environment, for a node. */
export const headStart = isTest
  ? { flags: ['--require', REMEMBERED_SCRYPT], env: { SCRYPT_RESULTS: process.env.SCRYPT_RESULTS } }
  : { flags: [], env: {} };
