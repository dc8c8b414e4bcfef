// uvu, plus what it lacks: a time-out, clean-up after each test, and skipping by name.
import { spawnSync } from 'node:child_process';
import { mkdtempSync, realpathSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { setTimeout as pause } from 'node:timers/promises';
import { suite } from 'uvu';

const tests = suite();
const cleanUps = [];

/** Runs `cleanUp` when the current test ends, latest first. */
export function defer(cleanUp) {
  cleanUps.push(cleanUp);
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
export function test(name, body, { needs = {}, timeout = 60_000 } = {}) {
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
test.run = () => tests.run();

export function tempDir() {
  const directory = realpathSync(mkdtempSync(join(tmpdir(), 'mesh-')));
  defer(() => rmSync(directory, { recursive: true, force: true }));
  return directory;
}

/** Polls until `condition` gives something truthy, and returns that. */
export async function until(what, condition, timeout = 20_000) {
  const deadline = performance.now() + timeout;
  for (;;) {
    const value = await condition();
    if (value) return value;
    if (performance.now() > deadline) throw new Error(`gave up waiting for ${what}`);
    await pause(15);
  }
}

export const succeeds = (command, ...args) => spawnSync(command, args, { stdio: 'ignore' }).status === 0;
