// uvu, plus what it lacks: a time-out, clean-up after each test, and skipping by name.
import { AsyncLocalStorage } from 'node:async_hooks';
import { spawnSync } from 'node:child_process';
import { mkdtempSync, realpathSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { setTimeout as pause } from 'node:timers/promises';
import { suite } from 'uvu';
import './head-start.ts';

// Only a test that is going to fail waits this long, so they allow for a machine that is many times too busy.
const TEST_MS = 240_000;
const CONDITION_MS = 60_000;

const tests = suite();
const cleanUps = [];
const sharing = new AsyncLocalStorage();
let fileCleanUps;

/** Runs `cleanUp` when the current test ends, latest first. */
export function defer(cleanUp) {
  (sharing.getStore() ?? cleanUps).push(cleanUp);
}

/** Gives a function that runs `make` on its first call, for all the file's tests. What that defers runs after the last. */
export function perFile(make) {
  fileCleanUps ??= [];
  let made;
  return () => (made ??= sharing.run(fileCleanUps, make));
}

/** Runs `body`, then everything that it deferred. */
export async function withCleanUp(body) {
  const errors = [];
  await Promise.resolve()
    .then(body)
    .catch((error) => errors.push(error));
  while (cleanUps.length > 0) {
    await Promise.resolve()
      .then(cleanUps.pop())
      .catch((error) => errors.push(error));
  }
  if (errors.length > 0) throw errors[0] instanceof Error ? errors[0] : new Error(String(errors[0]));
}

/** `needs` maps the name of an extra to whether it is here. A missing one skips the test, or fails it in CI. */
export function test(name, body, { needs = {}, timeout = TEST_MS } = {}) {
  const missing = Object.keys(needs).filter((extra) => !needs[extra]);
  if (missing.length > 0 && process.env.CI !== 'true') return console.log(`SKIP ${name}: needs ${missing.join(', ')}`);
  if (process.env.ONLY && !name.includes(process.env.ONLY)) return;
  tests(name, () =>
    withCleanUp(() => {
      if (missing.length > 0) throw new Error(`needs ${missing.join(', ')}`);
      return new Promise((resolve, reject) => {
        const timer = setTimeout(() => reject(new Error(`timed out after ${timeout} ms`)), timeout);
        defer(() => clearTimeout(timer));
        Promise.resolve().then(body).then(resolve, reject);
      });
    }),
  );
}
test.run = () => {
  // Not a hook, whose failure uvu would not count.
  if (fileCleanUps)
    tests('what the tests shared ends cleanly', () => withCleanUp(() => cleanUps.push(...fileCleanUps)));
  tests.run();
};

export function tempDir() {
  const directory = realpathSync(mkdtempSync(join(process.env.TEST_DIRECTORY ?? tmpdir(), 'mesh-')));
  defer(() => rmSync(directory, { recursive: true, force: true }));
  return directory;
}

/** Polls until `condition` gives something truthy, and returns that. */
export async function until(what, condition, timeout = CONDITION_MS) {
  const began = performance.now();
  for (;;) {
    const value = await condition();
    if (value) return value;
    const waited = performance.now() - began;
    if (waited > timeout) throw new Error(`gave up waiting for ${what}`);
    // Each look costs the node too, so a long wait looks less often.
    await pause(Math.min(10 + waited / 10, 100));
  }
}

export const succeeds = (command, ...args) => spawnSync(command, args, { stdio: 'ignore' }).status === 0;
