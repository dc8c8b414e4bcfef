// Tests start hundreds of nodes, and spare them the slow parts of a first start. Simulations and benchmarks do not.
import { copyFileSync, existsSync, mkdtempSync, readdirSync, rmSync } from 'node:fs';
import { createRequire } from 'node:module';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';

const isTest = /\.test\.(ts|mjs)$/.test(process.argv[1]);
const REMEMBERED_SCRYPT = fileURLToPath(new URL('remembered-scrypt.cjs', import.meta.url));

if (isTest) {
  process.env.SCRYPT_RESULTS = mkdtempSync(join(process.env.TEST_DIRECTORY ?? tmpdir(), 'mesh-scrypt-'));
  process.on('exit', () => rmSync(process.env.SCRYPT_RESULTS, { recursive: true, force: true }));
  createRequire(import.meta.url)(REMEMBERED_SCRYPT);
}

/** What to add to Node's own arguments, and to the environment, for a node. */
export const headStart = isTest
  ? {
      flags: ['--require', REMEMBERED_SCRYPT],
      env: { SCRYPT_RESULTS: process.env.SCRYPT_RESULTS, NODE_COMPILE_CACHE: process.env.NODE_COMPILE_CACHE },
    }
  : { flags: [], env: {} };

const { SPARE_KEYS } = process.env;
const spares = SPARE_KEYS ? readdirSync(SPARE_KEYS).map((name) => join(SPARE_KEYS, name)) : [];

/** Gives a new home keys that run.ts has made, each pair once in a file. After the last, nodes make their own. */
export function lendKeys(home) {
  const spare = existsSync(join(home, 'identity.pem')) ? undefined : spares.pop();
  for (const name of spare ? readdirSync(spare) : []) copyFileSync(join(spare, name), join(home, name));
}
