import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import { randomUUID } from 'node:crypto';
import { existsSync, readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { text } from 'node:stream/consumers';
import { processesIn, script, scripted, startMesh, startNode } from '../support/nodes.ts';
import { makeProject } from '../support/project.ts';
import { perFile, tempDir, test, until } from '../support/suite.ts';

const LINES = 'one\ntwo\nthree\nfour\nfive\n';
const agents = { bot: scripted({}, '--load') };
const hop = perFile(() => startMesh({ a: {}, b: { agents } }));
const newSignal = (node) => node.signal(randomUUID());
const filesOf = (task) => task.changes.files.map(({ change, path }) => `${change} ${path}`);

for (const [where, asked] of Object.entries({ 'over a hop': 0, 'on one node': 1 })) {
  test(`a dirty tree goes out, comes home merged with edits made meanwhile, and can be undone, ${where}`, async () => {
    const node = (await hop())[asked];
    const app = makeProject({ 'lib/list': LINES, old: 'x', '.gitignore': 'build\n' });
    app.write('lib/new', 'untracked');
    app.write('.env', 'KEY=hush');
    app.write('build', 'ignored');
    const [began, go] = [newSignal(node), newSignal(node)];
    const look = { shell: 'ls; ls -A ..; git status --short; git branch --show-current' };
    const edit = { shell: 'printf "ONE\\ntwo\\nthree\\nfour\\nfive\\n" > list; rm ../old' };
    const run = node.launch(['run', 'bot', script(look, edit, { mark: began.path }, { wait: go.path })], {
      cwd: join(app.cwd, 'lib'),
    });
    await began.raised();
    app.write('lib/list', LINES.replace('five', 'FIVE'));
    go.raise();

    const { code, stdout, stderr } = await run.done;
    assert.equal(code, 0, stderr);
    assert.deepEqual(stdout.trimEnd().split('\n').sort(), [
      '.git',
      '.gitignore',
      '?? new',
      'lib',
      'list',
      'main',
      'new',
      'old',
    ]);
    assert.match(stderr, /Held back.*\.env/);
    assert.deepEqual([app.read('lib/list'), app.read('old')], ['ONE\ntwo\nthree\nfour\nFIVE\n', undefined]);
    const [listed] = await node.json(['tasks']);
    assert.deepEqual(
      [listed.project, listed.changes.status, filesOf(listed)],
      ['app', 'applied', ['modified lib/list', 'deleted old']],
    );
    assert.match((await node.cli(['diff', 'last'], app)).stdout, /^-one\n\+ONE$/m);

    assert.equal((await node.json(['undo', 'last'], app)).changes.status, 'undone');
    assert.deepEqual([app.read('lib/list'), app.read('old')], [LINES.replace('five', 'FIVE'), 'x']);
  });
}

test('a piped diff is a patch with the binary files in it, which the dashboard is spared', async () => {
  const [node] = await hop();
  const app = makeProject({ image: '\0old' });
  const { id } = await node.run('bot', script({ write: 'image', text: '\0new' }), { workspace: app.cwd });
  assert.match(await text(await node.client.open(`/api/tasks/${id}/diff`)), /^Binary files/m);
  for (const name of [id, 'last']) {
    app.git('checkout', '.');
    app.write('../patch', (await node.cli(['diff', name], app)).stdout);
    app.git('apply', '../patch');
    assert.equal(app.read('image'), '\0new');
  }
});

test('a conflict touches nothing and exits 3, until markers, a branch or a discard is asked for', async () => {
  const [node] = await hop();
  const app = makeProject({ file: 'base\n', other: 'base\n' });
  const [began, go] = [newSignal(node), newSignal(node)];
  const steps = script(
    { write: 'file', text: 'theirs\n' },
    { write: 'other', text: 'theirs\n' },
    { mark: began.path },
    { wait: go.path },
  );
  const run = node.launch(['run', 'bot', steps, '--json'], app);
  await began.raised();
  app.write('file', 'mine\n');
  go.raise();
  const { code, stdout } = await run.done;
  assert.deepEqual(
    [code, JSON.parse(stdout).changes.status, app.read('file'), app.read('other')],
    [3, 'conflict', 'mine\n', 'base\n'],
  );
  assert.equal((await node.cli(['apply', 'last'], app)).code, 3);

  assert.equal((await node.cli(['apply', 'last', '--branch', 'agent'], app)).code, 0);
  assert.deepEqual([app.git('show', 'agent:file'), app.read('file')], ['theirs\n', 'mine\n']);
  await node.cli(['apply', 'last', '--markers'], app);
  assert.match(app.read('file'), /^<{7}.*\nmine\n={7}\ntheirs\n>{7}/);

  await node.cli(['run', 'bot', script({ write: 'extra', text: '' }), '--no-apply'], app);
  assert.equal((await node.json(['apply', 'last', '--discard'], app)).changes.status, 'discarded');
  assert.deepEqual([(await node.cli(['apply', 'last'], app)).code, app.read('extra')], [2, undefined]);
});

test('a result that changes what tools run unasked waits with exit 3 until it is applied by name', async () => {
  const [node] = await hop();
  const app = makeProject({ file: '' });
  const { code, stderr } = await node.cli(['run', 'bot', script({ write: '.envrc', text: 'echo hi' })], app);
  assert.deepEqual([code, app.read('.envrc')], [3, undefined]);
  assert.match(stderr, /\.envrc/);
  assert.equal((await node.cli(['apply', 'last'], app)).code, 0);
  assert.equal(app.read('.envrc'), 'echo hi');
});

test('two tasks from one tree run in separate slots and both come home, and ignored files stay in a slot', async () => {
  const [node] = await hop();
  const app = makeProject({ '.gitignore': 'cache\n' });
  const [began, go] = [newSignal(node), newSignal(node)];
  const runs = ['x', 'y'].map((name) =>
    node.launch(
      [
        'run',
        'bot',
        script(
          { write: name, text: name },
          { write: 'cache', text: 'warm' },
          { mark: began.path },
          { wait: go.path },
          { shell: 'ls' },
        ),
      ],
      app,
    ),
  );
  await began.raised(2);
  go.raise();
  const done = await Promise.all(runs.map((run) => run.done));
  assert.deepEqual(
    done.map(({ code, stdout }) => [code, stdout]),
    [
      [0, 'cache\nx\n'],
      [0, 'cache\ny\n'],
    ],
  );
  assert.deepEqual([app.read('x'), app.read('y'), app.read('cache')], ['x', 'y', undefined]);
  assert.equal((await node.cli(['run', 'bot', script({ shell: 'cat cache' })], app)).stdout, 'warm\n');
});

test('the edits of a task that fails, is cancelled or dies with its node wait to be applied', async () => {
  const [node, executor] = await hop();
  const app = makeProject({ file: '' });
  const began = newSignal(node);
  const endings = {
    failed: () => undefined,
    canceled: (run) => run.child.kill('SIGINT'),
    killed: () => executor.kill().then(() => executor.start()),
  };
  for (const [index, [name, end]] of Object.entries(endings).entries()) {
    const run = node.launch(
      [
        'run',
        'bot',
        script(
          { write: name, text: 'kept' },
          { mark: began.path },
          name === 'failed' ? { crash: 'oh' } : { hang: true },
        ),
      ],
      app,
    );
    await began.raised(index + 1);
    await end(run);
    assert.deepEqual([(await run.done).code, app.read(name)], [name === 'canceled' ? 130 : 1, undefined], run.stderr);
    await node.cli(['apply', 'last'], app);
    assert.equal(app.read(name), 'kept');
  }
});

test('a follow-up sees the result that is still waiting, and applying it brings both', async () => {
  const [node] = await hop();
  const app = makeProject({ file: '' });
  const go = newSignal(node);
  const first = await node.submit('bot', script({ wait: go.path }, { write: 'first', text: '1' }), {
    workspace: app.cwd,
  });
  const steps = script({ shell: 'cat first mine > second' }, { whoami: true });
  const second = await node.json(['run', 'bot', steps, '--continue', first.id, '--detach'], app);
  app.write('mine', '2');
  go.raise();
  assert.equal(JSON.parse((await node.finished(second.id)).reply).history.length, 2);
  assert.equal(app.read('first'), undefined);

  const third = await node.json(['run', 'bot', 'change nothing', '--continue', 'last'], app);
  assert.deepEqual([third.changes.status, app.read('first'), app.read('second')], ['applied', '1', '12']);
  assert.equal((await node.api(`/api/tasks/${first.id}`)).changes.status, 'applied');
});

test('a follow-up that takes back the waiting result leaves nothing of it to return', async () => {
  const [node] = await hop();
  const app = makeProject({ file: '' });
  const first = await node.run('bot', script({ write: 'mistake', text: '' }), { workspace: app.cwd });
  await node.run('bot', script({ shell: 'rm mistake' }), { workspace: app.cwd, continue: first.id });
  const third = await node.json(['run', 'bot', script({ shell: 'ls' }), '--continue', 'last'], app);
  assert.deepEqual([third.reply, app.read('mistake')], ['file\n', undefined]);
});

test('a detached task comes home by itself after its origin restarts', async () => {
  const [node] = await hop();
  const app = makeProject({ file: '' });
  const [began, go] = [newSignal(node), newSignal(node)];
  const { id } = await node.json(
    ['run', 'bot', script({ mark: began.path }, { wait: go.path }, { write: 'file', text: 'done' }), '--detach'],
    app,
  );
  await began.raised();
  await node.kill();
  go.raise();
  await node.start();
  assert.deepEqual([(await node.finished(id)).changes.status, app.read('file'), began.count()], ['waiting', '', 1]);
  await node.cli(['apply', id.slice(0, 6)]);
  assert.equal(app.read('file'), 'done');
});

test('--include sends a secret for one task, and --workspace takes a plain directory', async () => {
  const [node, executor] = await hop();
  const directory = tempDir();
  writeFileSync(join(directory, '.env'), 'KEY=hush');
  const steps = script({ shell: 'cat .env' }, { write: 'made', text: '' });
  const task = await node.json(['run', 'bot', steps, '--workspace', directory, '--include', '.env']);
  assert.deepEqual(
    [task.reply, filesOf(task), existsSync(join(directory, 'made'))],
    ['KEY=hush', ['added made'], true],
  );
  assert.deepEqual(
    readdirSync(executor.home, { recursive: true }).filter((path) => path.endsWith('.env')),
    [],
  );
  assert.equal((await node.cli(['run', 'bot', 'hi', '--workspace', node.userHome])).code, 2);
});

test('edits that cannot be stored on their own node are moved out of the reach of the next task', async () => {
  const bin = tempDir();
  const realGit = execFileSync('sh', ['-c', 'command -v git'], { encoding: 'utf8' }).trim();
  const fullDisk = `case "$GIT_DIR $*" in */sent/*index-pack*) echo 'fatal: No space left on device' >&2; exit 128 ;; esac`;
  writeFileSync(join(bin, 'git'), `#!/bin/sh\n${fullDisk}\nexec ${realGit} "$@"`, { mode: 0o755 });
  const node = await startNode('a', { agents }, { env: { PATH: `${bin}:${process.env.PATH}` } });
  const app = makeProject({ file: 'old' });
  const { state, error } = await node.run('bot', script({ write: 'file', text: 'work' }), { workspace: app.cwd });
  assert.equal(state, 'failed');
  const [, place] = /No space left.* kept on a in (.*)$/s.exec(error.message) ?? assert.fail(error.message);
  assert.equal((await node.run('bot', script({ shell: 'cat file' }), { workspace: app.cwd })).reply, 'old');
  assert.equal(readFileSync(join(place, 'file'), 'utf8'), 'work');
});

test('what a task leaves running in its slot is ended before its edits are read', async () => {
  const [, node] = await hop();
  const app = makeProject({ file: '' });
  const { directory } = await node.run('bot', 'warm up', { workspace: app.cwd });
  const warm = processesIn(directory);
  await node.run('bot', script({ daemon: 'while :; do date >> late; done' }), { workspace: app.cwd });
  assert.deepEqual(processesIn(directory), warm);
});

test('old tasks and slots are collected on both nodes, but never changes that are still waiting', async () => {
  const limits = { retention: '300ms', slot_disk: 1 };
  const [node, executor] = await startMesh({ a: { limits }, b: { agents, limits } });
  const [app, other] = [makeProject({ file: '' }), makeProject({ file: '' })];
  const waiting = await node.run('bot', script({ write: 'file', text: 'kept' }), { workspace: app.cwd });
  await node.submit('bot', 'hello', { workspace: other.cwd });
  await until('the origin to forget', async () => (await node.api('/api/tasks')).length === 1);
  await until('the executor to forget', async () => (await executor.api('/api/tasks')).length === 0);
  await until('a slot to be collected', () => readdirSync(join(executor.home, 'slots')).length === 1);
  await node.cli(['apply', waiting.id]);
  assert.equal(app.read('file'), 'kept');
});

test('`last` is a task whose --workspace lies below, unless that is a repository of its own', async () => {
  const [node] = await hop();
  const app = makeProject({ 'lib/list': LINES, '.gitignore': 'nested\n' });
  execFileSync('git', ['init', '-q', 'nested'], { cwd: app.cwd });
  const run = async (...options) => (await node.json(['run', ...options, 'bot', 'hello'], app)).id;
  const last = async () => (await node.json(['show', 'last'], app)).id;
  for (const options of [['--workspace', 'lib'], [], ['--workspace', 'lib']])
    assert.equal(await run(...options), await last());
  const before = await last();
  await run('--workspace', 'nested');
  assert.equal(await last(), before);
});

test.run();
