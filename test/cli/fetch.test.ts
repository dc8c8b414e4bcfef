import assert from 'node:assert/strict';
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
import { readSlotFile } from '../../src/agents/sites/slot-reader.ts';
import { script, scripted, startMesh } from '../support/nodes.ts';
import { makeProject } from '../support/project.ts';
import { perFile, tempDir, test, until } from '../support/suite.ts';

const hop = perFile(() => startMesh({ a: {}, b: { agents: { bot: scripted(), shell: { allow: ['*'] } } } }));
const IGNORE = { '.gitignore': 'out\n' };
const BIG = 'head -c 80000000 /dev/urandom';
const under = (directory) =>
  existsSync(directory) ? readdirSync(directory, { recursive: true, encoding: 'utf8' }) : [];
const isCopyOf = (copy, original) => readFileSync(copy).equals(readFileSync(original));

/** Waits for a partial file with something in it, and gives its path. */
const firstBytesIn = (directory) =>
  until('the first bytes', () =>
    under(directory)
      .map((name) => join(directory, name))
      .find((path) => /fetch-\d+\/\w+$/.test(path) && statSync(path).size > 0),
  );

test('fetch works during a task, resumes after the executor goes away, and checks what it already had', async () => {
  const [node, executor] = await hop();
  const app = makeProject(IGNORE);
  const [made, go] = [node.signal('made'), node.signal('go')];
  const steps = script(
    { shell: 'mkdir out; head -c 80000000 /dev/urandom > out/big; echo 1 > out/log' },
    { mark: made.path },
    { wait: go.path },
  );
  const { id } = await node.json(['run', 'bot', steps, '--detach'], app);
  await made.raised();
  await node.cli(['fetch', id, 'out/log'], app);
  assert.equal(app.read('out/log'), '1\n');
  go.raise();
  const { directory } = await node.finished(id);

  for (const spoil of [false, true]) {
    const to = join(tempDir(), 'out');
    const fetching = node.launch(['fetch', id, 'out/big', '--to', join(to, '..')]);
    const part = await firstBytesIn(to);
    await executor.kill();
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
  const { id, directory } = await node.json(['run', 'shell', 'mkdir out'], makeProject(IGNORE));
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
  const { id, directory } = await node.json(['run', 'shell', `${BIG} > model.pt`], app);
  const first = node.launch(['fetch', id, 'model.pt']);
  await firstBytesIn(app.cwd);
  first.child.kill('SIGINT');
  await first.done;
  assert.equal(app.git('status', '--porcelain'), '');
  assert.equal((await node.json(['run', 'shell', 'ls -A'], app)).reply, '.git\n.gitignore\nmodel.pt\n');

  const both = await Promise.all([1, 2].map(() => node.cli(['fetch', id, 'model.pt', '--json'])));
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
  await node.cli(['run', 'shell', 'node job.cjs'], app);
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
    const { id, directory } = await node.json(['run', 'shell', 'bash job.sh', '--keep'], app);
    truncateSync(join(directory, 'out/huge'), 8 * 2 ** 40);
    const to = tempDir();
    const fetching = node.launch(['fetch', id, 'out', '--to', to]);
    await firstBytesIn(to);
    appendFileSync(join(directory, 'out/log'), 'more');
    const { code, stderr } = await fetching.done;
    assert.match(stderr, /Not copied: out\/huge \(it needs 8.0 TiB and the disk has/);
    assert.match(stderr, /Not copied: out\/\ufffd \(its name is not UTF-8/);
    assert.match(stderr, /Still being written.*: out\/log$/m);
    assert.deepEqual([code, under(to), statSync(join(to, 'out/log')).size], [1, ['out', 'out/log'], 80_000_000]);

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
