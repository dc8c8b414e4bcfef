import assert from 'node:assert/strict';
import { randomUUID } from 'node:crypto';
import {
  appendFileSync,
  existsSync,
  readdirSync,
  readFileSync,
  rmSync,
  statSync,
  symlinkSync,
  truncateSync,
  writeFileSync,
} from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { readSlotFile } from '../../src/agents/sites/slot-reader.ts';
import { script, scripted, startMesh } from '../support/nodes.ts';
import { makeProject } from '../support/project.ts';
import { perFile, tempDir, test, until } from '../support/suite.ts';

const hop = perFile(() => startMesh({ a: {}, b: { agents: { bot: scripted(), shell: { allow: ['*'] } } } }));
const IGNORE = { '.gitignore': 'out\n' };
// Twice what a stream's window and the buffers around it take, so that the executor still reads while a fetch is held.
const BIG_BYTES = 16_000_000;
const BIG = `head -c ${BIG_BYTES} /dev/urandom`;
const HOLD = `--require=${JSON.stringify(fileURLToPath(new URL('held-fetch.cjs', import.meta.url)))}`;
const under = (directory) =>
  existsSync(directory) ? readdirSync(directory, { recursive: true, encoding: 'utf8' }) : [];
const isCopyOf = (copy, original) => readFileSync(copy).equals(readFileSync(original));

/** Starts a fetch, which stands still from its first bytes until `release`. */
async function heldFetch(node, ...args) {
  const [held, go] = [node.signal(`held-${randomUUID()}`), node.signal(randomUUID())];
  const env = { ...node.env, NODE_OPTIONS: HOLD, HELD: held.path, GO: go.path };
  const run = node.launch(['fetch', ...args], { env });
  await held.raised();
  return Object.assign(run, { release: go.raise });
}

test('fetch works during a task, resumes after the executor goes away, and checks what it already had', async () => {
  const [node, executor] = await hop();
  const app = makeProject(IGNORE);
  const [made, go] = [node.signal('made'), node.signal('go')];
  const steps = script(
    { shell: `mkdir out; ${BIG} > out/big; echo 1 > out/log` },
    { mark: made.path },
    { wait: go.path },
  );
  const { id } = await node.submit('bot', steps, { workspace: app.cwd });
  await made.raised();
  await node.cli(['fetch', id, 'out/log'], app);
  assert.equal(app.read('out/log'), '1\n');
  go.raise();
  const { directory } = await node.finished(id);

  for (const spoil of [false, true]) {
    const to = join(tempDir(), 'out');
    const fetching = await heldFetch(node, id, 'out/big', '--to', join(to, '..'));
    const part = join(
      to,
      under(to).find((path) => /fetch-\d+\/\w+$/.test(path)),
    );
    await executor.kill();
    fetching.release();
    await until('the wait to be shown', () => fetching.stderr.includes('Waiting for b'));
    if (spoil) writeFileSync(part, 'not what the executor holds');
    await executor.start();
    assert.equal((await fetching.done).code, 0, fetching.stderr);
    assert.deepEqual(readdirSync(to), ['big']);
    assert.ok(isCopyOf(join(to, 'big'), join(directory, 'out/big')));
  }
});

test('fetch cannot be led outside the slot', async () => {
  const [node, executor] = await hop();
  const { id, directory } = await node.run('shell', 'mkdir out', { workspace: makeProject(IGNORE).cwd });
  symlinkSync(executor.home, join(directory, 'out/home'));
  symlinkSync(join(executor.home, 'config.yaml'), join(directory, 'out/config'));
  const to = tempDir();
  for (const glob of [
    'out/**',
    'out/home/config.yaml',
    'out/config',
    '../../state/*',
    join(executor.home, '*'),
    '.git/HEAD',
  ]) {
    assert.notEqual((await node.cli(['fetch', id, glob, '--to', to])).code, 0, glob);
  }
  assert.deepEqual(readdirSync(to), []);
  for (const path of ['out/config', 'out/home/config.yaml', '../../state/task']) {
    await assert.rejects(node.client.open(`/api/tasks/${id}/file?path=${path}&offset=0&bytes=9`), ({ code }) =>
      /forbidden|bad_request/.test(code),
    );
  }
});

test('what Ctrl-C leaves of a fetch stays out of the tree, and two fetches at once then make one exact copy', async () => {
  const [node] = await hop();
  const app = makeProject({ '.gitignore': '*.pt\n' });
  const { id, directory } = await node.run('shell', `${BIG} > model.pt`, { workspace: app.cwd });
  const first = await heldFetch(node, id, 'model.pt');
  first.child.kill('SIGINT');
  await first.done;
  assert.equal(app.git('status', '--porcelain'), '');
  assert.equal((await node.run('shell', 'ls -A', { workspace: app.cwd })).reply, '.git\n.gitignore\nmodel.pt\n');

  const both = await Promise.all([1, 2].map(() => heldFetch(node, id, 'model.pt', '--json')));
  for (const run of both) run.release();
  await Promise.all(both.map((run) => run.done));
  assert.deepEqual(both.map((run) => JSON.parse(run.stdout).files[0].outcome).sort(), ['already here', 'copied']);
  assert.ok(isCopyOf(join(app.cwd, 'model.pt'), join(directory, 'model.pt')));
  assert.deepEqual(readdirSync(app.cwd).sort(), ['.git', '.gitignore', 'model.pt']);
});

test('a directory is fetched whole whatever the names in it, and an equal local file is not in the way', async () => {
  const [node] = await hop();
  const app = makeProject(IGNORE);
  const names = ['.hydra', 'a\nb', '[x].pt', '-rf', 'a\\b', 'x'.repeat(255), 'same'];
  app.write(
    'job.cjs',
    `const fs = require('fs'); fs.mkdirSync('out/run(1)', { recursive: true });
    for (const name of ${JSON.stringify(names)}) fs.writeFileSync('out/run(1)/' + name, name)`,
  );
  await node.run('shell', 'node job.cjs', { workspace: app.cwd });
  app.write('out/run(1)/same', 'same');
  assert.equal((await node.cli(['fetch', 'last', 'out/run(1)'], app)).code, 0);
  assert.deepEqual(readdirSync(join(app.cwd, 'out/run(1)')).sort(), names.toSorted());
  for (const name of names) assert.equal(app.read(`out/run(1)/${name}`), name);
});

test(
  'a file that cannot be had is named with its reason, the rest are copied, and one that grew meanwhile is pointed out',
  async () => {
    const [node] = await hop();
    const job = `mkdir out; cd out; ${BIG} > log; touch huge "$(printf '\\377')"`;
    const app = makeProject({ ...IGNORE, 'job.sh': job });
    const { id, directory } = await node.run('shell', 'bash job.sh', { workspace: app.cwd, keep: true });
    truncateSync(join(directory, 'out/huge'), 8 * 2 ** 40);
    const to = tempDir();
    const fetching = await heldFetch(node, id, 'out', '--to', to);
    appendFileSync(join(directory, 'out/log'), 'more');
    fetching.release();
    const { code, stderr } = await fetching.done;
    assert.match(stderr, /Not copied: out\/huge \(it needs 8.0 TiB and the disk has/);
    assert.match(stderr, /Not copied: out\/\ufffd \(its name is not UTF-8/);
    assert.match(stderr, /Still being written.*: out\/log$/m);
    assert.deepEqual([code, under(to), statSync(join(to, 'out/log')).size], [1, ['out', 'out/log'], BIG_BYTES]);

    const refused = await node.cli(['fetch', id, 'out', '--to', join(app.cwd, 'job.sh')]);
    assert.deepEqual([refused.code, /Cannot copy into .*job.sh/.test(refused.stderr)], [2, true]);
  },
  { needs: { 'names that are not UTF-8': process.platform === 'linux' } },
);

test('a listed file that has since been replaced or deleted is refused', async () => {
  const tree = tempDir();
  const range = { path: 'model', offset: 0, bytes: 5 };
  writeFileSync(join(tree, 'model'), 'later');
  await assert.rejects(readSlotFile(tree, range, Date.now() - 1000), /a later task has changed it/);
  rmSync(join(tree, 'model'));
  await assert.rejects(readSlotFile(tree, range, Infinity), /deleted/);
});

test.run();
