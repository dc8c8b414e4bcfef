import assert from 'node:assert/strict';
import { execFileSync, spawn } from 'node:child_process';
import { once } from 'node:events';
import { linkSync, mkdirSync, readdirSync, readFileSync, renameSync, symlinkSync, writeFileSync } from 'node:fs';
import { readTextFile, writeTextFile } from '../../src/agents/acp/client-files.ts';
import { defer, tempDir, test } from '../support/suite.ts';

function setUp() {
  const top = tempDir();
  const [root, outside] = [`${top}/app`, `${top}/app-other`];
  for (const directory of [root, outside]) mkdirSync(directory);
  writeFileSync(`${outside}/secret`, 'secret');
  return {
    root,
    outside,
    read: async (path, rest = {}, limit = 1000) =>
      (await readTextFile(root, { sessionId: 's', path, ...rest }, limit)).content,
    write: (path, content = 'new') => writeTextFile(root, { sessionId: 's', path, content }),
    assertUntouched: () =>
      assert.deepEqual([readdirSync(outside), readFileSync(`${outside}/secret`, 'utf8')], [['secret'], 'secret']),
  };
}

test('a write makes missing directories and replaces longer text, and a read can take some lines', async () => {
  const { root, read, write } = setUp();
  const path = `${root}/a/b/c.txt`;
  await write(path, 'a much longer first version');
  await write(path, 'één\ntwo\nthree');
  assert.equal(await read(path), 'één\ntwo\nthree');
  assert.equal(await read(path, { line: 2, limit: 1 }), 'two\n');
  assert.equal(await read(path, { line: 9 }), '');
  await assert.rejects(read(path, {}, 5), { code: 'too_large', message: /limits.agent_frame/ });
  await assert.rejects(read(`${root}/missing/a`), { code: 'not_found' });
  assert.deepEqual(readdirSync(root), ['a']);
});

test('a link that stays inside is followed', async () => {
  const { root, write } = setUp();
  symlinkSync('AGENTS.md', `${root}/CLAUDE.md`);
  await write(`${root}/CLAUDE.md`);
  assert.equal(readFileSync(`${root}/AGENTS.md`, 'utf8'), 'new');
});

test('every way out of the root is forbidden, and nothing is made there', async () => {
  const { root, outside, read, write, assertUntouched } = setUp();
  symlinkSync(outside, `${root}/out`);
  symlinkSync(`${outside}/fresh`, `${root}/dangling`);
  symlinkSync('loop', `${root}/loop`);
  const inside = ['../app-other/secret', 'out/secret', 'out/new/a', 'out/../a', 'dangling', 'loop', 'a\0b', ''];
  for (const path of [`${outside}/secret`, 'relative', ...inside.map((name) => `${root}/${name}`)]) {
    await assert.rejects(read(path), { code: 'forbidden' }, path);
    await assert.rejects(write(path), { code: 'forbidden' }, path);
  }
  linkSync(`${outside}/secret`, `${root}/hard`);
  await assert.rejects(write(`${root}/hard`), { code: 'forbidden' });
  assertUntouched();
});

test('a root that was swapped for a link is refused', async () => {
  const { root, outside, read } = setUp();
  renameSync(root, `${root}-old`);
  symlinkSync(outside, root);
  await assert.rejects(read(`${root}/secret`), { code: 'forbidden' });
});

test('a FIFO is refused without waiting for its other end', async () => {
  const { root, read, write } = setUp();
  execFileSync('mkfifo', [`${root}/pipe`]);
  await assert.rejects(read(`${root}/pipe`), { code: 'forbidden' });
  await assert.rejects(write(`${root}/pipe`), { code: 'forbidden' });
});

test('while a directory is swapped with a link, nothing outside is read, made or changed', async () => {
  const { root, outside, read, write, assertUntouched } = setUp();
  mkdirSync(`${root}/real`);
  symlinkSync(outside, `${root}/link`);
  const swapping = `const fs = require('fs'); console.log('ready');
    for (const end = Date.now() + 50000; Date.now() < end; ) for (const name of ['real', 'link']) {
      try { fs.renameSync(name, 'dir'); fs.renameSync('dir', name); }
      catch { try { fs.renameSync('dir', 'stray' + Math.random()); } catch {} }
    }`;
  const swapper = spawn(process.execPath, ['-e', swapping], { cwd: root });
  defer(() => swapper.kill() && once(swapper, 'exit'));
  await once(swapper.stdout, 'data');
  const outcomes = new Set();
  for (let round = 0; round < 300 || (!outcomes.has('forbidden') && round < 20_000); round++) {
    const calls = [read(`${root}/dir/secret`), write(`${root}/dir/secret`), write(`${root}/dir/made/a`)];
    for (const outcome of await Promise.all(calls.map((call) => call.catch((error) => error.code))))
      outcomes.add(outcome);
  }
  assert.ok(outcomes.has('forbidden'), 'the link was never met');
  assert.ok(!outcomes.has('secret'));
  assertUntouched();
});

test.run();
