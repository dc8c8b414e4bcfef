// Runs each test file in a process of its own. Arguments narrow the run to paths that contain one of them.
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdtempSync, readdirSync, realpathSync, rmSync, statSync } from 'node:fs';
import { availableParallelism, tmpdir } from 'node:os';
import { join } from 'node:path';
import { text } from 'node:stream/consumers';
import { loadIdentity } from '../src/mesh/members/identity.ts';
import { compile } from './support/compile.ts';
import { processesIn } from './support/processes.ts';

const FILE_TIMEOUT_MS = 900_000;
// A file spends about half of its time waiting, on a disk, a timer or another process.
const AT_ONCE = Math.min(2 * availableParallelism(), 12);
// The longest go first, so that the run does not end on one of them alone. These are slow for their size.
const HEAVY = /real-agents|dependencies|scale|clients|mdns/;
const weightOf = (file) => statSync(file).size * (HEAVY.test(file) ? 10 : 1);

const filters = process.argv.slice(2);
const files = readdirSync('test', { recursive: true, encoding: 'utf8' })
  .filter((path) => path.endsWith('.test.ts') && !path.includes('node_modules'))
  .map((path) => `test/${path}`)
  .filter((path) => filters.length === 0 || filters.some((filter) => path.includes(filter)))
  .sort((a, b) => weightOf(b) - weightOf(a));
const totals = { passed: 0, failed: 0, skipped: 0 };

/** Each running file's temporary directory, by the id of its process group. */
const running = new Map();

/** A node started with `--detach` leaves the file's group, but works in its directory. */
function clearUpAfter(group) {
  const directory = running.get(group);
  running.delete(group);
  for (const id of [-group, ...processesIn(directory)]) {
    try {
      process.kill(Number(id), 'SIGKILL');
    } catch {
      // It has ended.
    }
  }
  try {
    rmSync(directory, { recursive: true, force: true, maxRetries: 3 });
  } catch (error) {
    console.log(`     ${directory} is left behind: ${error.message}`);
  }
}
// The terminal's signals do not reach other groups.
for (const signal of ['SIGINT', 'SIGTERM', 'SIGHUP']) process.on(signal, () => process.exit(130));
process.on('exit', () => [...running.keys()].forEach(clearUpAfter));

const [BUILT, SPARE_KEYS] = ['built', 'keys'].map((name) => mkdtempSync(join(tmpdir(), `mesh-${name}-`)));
process.on('exit', () => [BUILT, SPARE_KEYS].map((directory) => rmSync(directory, { recursive: true })));
process.env.NODE_COMPILE_CACHE = join(BUILT, 'code-cache');
const builtFrom = await compile(files, BUILT);
// See support/head-start.ts.
for (let count = 0; count < 32; count++) await loadIdentity(mkdtempSync(join(SPARE_KEYS, 'home-')));

async function runFile(file) {
  const began = Date.now();
  const directory = realpathSync(mkdtempSync(join(tmpdir(), 'mesh-')));
  const child = spawn(process.execPath, ['--enable-source-maps', builtFrom(file)], {
    stdio: ['ignore', 'pipe', 'pipe'],
    env: { ...process.env, NO_COLOR: '1', TEST_DIRECTORY: directory, SPARE_KEYS },
    detached: true,
    timeout: FILE_TIMEOUT_MS,
    killSignal: 'SIGKILL',
  });
  running.set(child.pid, directory);
  child.once('exit', () => clearUpAfter(child.pid));
  const [stdout, stderr, [code]] = await Promise.all([text(child.stdout), text(child.stderr), once(child, 'exit')]);
  const count = (label) => Number(stdout.match(new RegExp(`^ +${label}: +(\\d+)`, 'm'))?.[1] ?? 0);
  const [total, passed] = [count('Total'), count('Passed')];
  const skips = stdout.match(/^SKIP .*/gm) ?? [];
  // uvu exits 0 when a hook throws or run() is missing, so the counts decide.
  const ok = code === 0 && passed === total && total + skips.length > 0;
  totals.passed += passed;
  totals.skipped += skips.length;
  if (!ok) totals.failed += Math.max(1, total - passed);
  console.log(`${ok ? 'ok  ' : 'FAIL'} ${file} (${passed}/${total}, ${((Date.now() - began) / 1000).toFixed(1)} s)`);
  for (const line of ok ? skips : [stdout, stderr]) console.log(`     ${line}`);
}

const queue = files.values();
await Promise.all(
  Array.from({ length: AT_ONCE }, async () => {
    for (const file of queue) await runFile(file);
  }),
);
console.log(`${totals.passed} passed, ${totals.failed} failed${totals.skipped ? `, ${totals.skipped} skipped` : ''}`);
process.exitCode = totals.failed > 0 || totals.passed === 0 ? 1 : 0;
