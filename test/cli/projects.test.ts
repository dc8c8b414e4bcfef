import assert from 'node:assert/strict';
import { existsSync, readdirSync, readFileSync, statSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { processesIn, script, scripted, startMesh, startNode } from '../support/nodes.ts';
import { makeProject } from '../support/project.ts';
import { perFile, succeeds, tempDir, test, until } from '../support/suite.ts';

const bubblewrap = succeeds('bwrap', '--ro-bind', '/', '/', '--unshare-user', '--unshare-pid', 'true');
const agents = { bot: scripted({}, '--load'), shell: { allow: ['*'] } };
const projects = {
  locked: {
    setup: 'echo "installing $(cat lib/uv.lock) for $WHO"; cp lib/uv.lock deps; test "$(cat deps)" != bad',
    env: { WHO: 'me' },
  },
  copying: { setup: 'mkdir -p deps; cp .env deps/env' },
};
const hop = perFile(() =>
  startMesh({ a: { projects: { including: { include: ['.env'] } } }, b: { agents, projects } }),
);
/** Runs a task in the project's tree, and leaves its changes waiting. */
const runIn = (node, { cwd }, agent, prompt, more = {}) => node.run(agent, prompt, { workspace: cwd, ...more });
const IGNORE = { '.gitignore': 'out\ndeps\n' };

test('setup runs in a new slot and when a lockfile changes, with its output shown and the project env set', async () => {
  const [node] = await hop();
  const app = makeProject({ ...IGNORE, 'lib/uv.lock': '1' }, 'locked');
  const run = async (...steps) => {
    const { code, stdout, stderr } = await node.cli(['run', 'bot', script({ shell: 'cat deps' }, ...steps)], app);
    return [code, stdout.trim(), /^installing.*/m.exec(stderr)?.[0]];
  };
  assert.deepEqual(await run(), [0, '1', 'installing 1 for me']);
  app.write('other', 'not a lockfile');
  assert.deepEqual(await run(), [0, '1', undefined]);
  app.write('lib/uv.lock', 'bad');
  assert.deepEqual(await run(), [1, '', 'installing bad for me']);
  app.write('lib/uv.lock', '1');
  assert.deepEqual(await run({ shell: 'printf 2 | tee deps > lib/uv.lock' }), [0, '1', 'installing 1 for me']);
  await node.api('/api/tasks/last/undo', {});
  assert.deepEqual(await run({ shell: 'rm deps' }), [0, '1', 'installing 1 for me']);
  assert.deepEqual(await run(), [0, '1', 'installing 1 for me']);
});

test(
  'no reset, collection, leave or rm -rf changes a read-only mount, and the node deletes nothing from a writable one',
  async () => {
    const [data, results] = [tempDir(), tempDir()];
    writeFileSync(join(data, 'set'), 'x'.repeat(5000));
    const mounts = { data, 'var/results': { path: results, rw: true } };
    const limits = { workspace_size: 4000, slot_disk: 1, retention: '300ms' };
    const [node, executor] = await startMesh({ a: {}, b: { agents, projects: { app: { mounts } }, limits } });
    const app = makeProject({ 'data/README': 'kept at home' });
    const steps = script({ shell: 'wc -c < data/set; rm -rf data 2>/dev/null; echo done > var/results/log' });
    for (let round = 0; round < 2; round++) {
      const task = await runIn(node, app, 'bot', steps);
      assert.deepEqual([task.reply, task.changes, task.outputs], ['5000\n', null, []]);
    }
    const [slot] = readdirSync(join(executor.home, 'slots'));
    await runIn(node, makeProject({ file: '' }, 'other'), 'bot', 'a newer slot');
    await until('the slot to be collected', () => !existsSync(join(executor.home, 'slots', slot)));
    await executor.cli(['leave']);
    assert.deepEqual(
      [statSync(join(data, 'set')).size, readdirSync(results), app.read('data/README')],
      [5000, ['log'], 'kept at home'],
    );
  },
  { needs: { bubblewrap } },
);

test("a project's standing include is sent from the origin", async () => {
  const [node] = await hop();
  const app = makeProject({ file: '' }, 'including');
  app.write('.env', 'KEY=1');
  assert.equal((await runIn(node, app, 'shell', 'cat .env')).reply, 'KEY=1');
});

test('show lists the ignored files that a task wrote, and fetch copies them home, never over a local file', async () => {
  const [node] = await hop();
  const app = makeProject(IGNORE);
  await runIn(node, app, 'shell', 'mkdir deps; cd deps; for i in 1 2 3 4 5 6 7 8 9 10 11; do echo > $i; done');
  assert.deepEqual((await node.json(['show', 'last'], app)).outputs, [{ path: 'deps/', bytes: 11, files: 11 }]);
  const task = await node.json(
    ['run', 'shell', 'mkdir out; printf model > out/a.pt; printf "" > "out/b é.pt"; chmod +x out/a.pt'],
    app,
  );
  assert.deepEqual(task.outputs, [
    { path: 'out/a.pt', bytes: 5 },
    { path: 'out/b é.pt', bytes: 0 },
  ]);
  assert.match((await node.cli(['show', 'last'], app)).stdout, /out\/a\.pt \(5 B\)/);

  app.write('out/b é.pt', 'mine');
  const fetch = async (...more) => {
    const { code, stdout } = await node.cli(['fetch', task.id, ...more, '--json'], app);
    return [
      code,
      JSON.parse(stdout)
        .files?.map(({ path, outcome }) => `${path}: ${outcome}`)
        .sort(),
    ];
  };
  assert.deepEqual(await fetch('**/*.pt'), [1, ['out/a.pt: copied', 'out/b é.pt: in the way']]);
  assert.deepEqual(
    [app.read('out/a.pt'), app.read('out/b é.pt'), statSync(join(app.cwd, 'out/a.pt')).mode & 0o100],
    ['model', 'mine', 0o100],
  );
  assert.deepEqual(await fetch('out/a.pt'), [0, ['out/a.pt: already here']]);

  // A later task in the same slot replaces one of them, which is then no longer this task's to fetch.
  await runIn(node, app, 'shell', 'printf later > out/a.pt; touch -t 200001010000 out/a.pt');
  assert.deepEqual(await fetch('out', '--to', tempDir()), [0, ['out/b é.pt: copied']]);
});

for (const [agent, prompt] of Object.entries({
  shell: 'sleep 600 & echo up; exit 3',
  bot: script({ daemon: 'sleep 600' }, { say: 'up\n' }),
})) {
  test(
    `--keep holds the slot and what runs in it until cancel, for ${agent}`,
    async () => {
      const [node] = await hop();
      const app = makeProject(IGNORE);
      const sleepers = (directory) =>
        processesIn(directory).filter((pid) => readFileSync(`/proc/${pid}/cmdline`, 'utf8') === 'sleep\u0000600\u0000');
      const kept = await node.json(['run', agent, prompt, '--keep'], app);
      assert.deepEqual([kept.kept, kept.reply, kept.exit_code], [true, 'up\n', agent === 'shell' ? 3 : null]);
      assert.notEqual((await runIn(node, app, agent, 'true')).directory, kept.directory);
      assert.equal((await runIn(node, app, agent, 'true', { continue: kept.id })).directory, kept.directory);
      assert.equal(sleepers(kept.directory).length, 1);

      assert.equal((await node.json(['cancel', kept.id])).kept, false);
      assert.deepEqual(processesIn(kept.directory), []);
      assert.equal((await runIn(node, app, agent, 'true')).directory, kept.directory);
    },
    { needs: { '/proc': existsSync('/proc/self') } },
  );
}

test('a kept command that leaves nothing running takes no place in the pool', async () => {
  const node = await startNode('a', { agents, pool: { max_processes: 1 } });
  const app = makeProject(IGNORE);
  const first = await runIn(node, app, 'shell', 'cat; echo one', { keep: true });
  const second = await runIn(node, app, 'shell', 'echo two', { keep: true, continue: first.id });
  assert.deepEqual([first.reply, second.reply, second.kept], ['one\n', 'two\n', true]);
  assert.deepEqual(processesIn(first.directory), []);
});

test('a command that is given a model fails before it runs', async () => {
  const [node] = await hop();
  const { state, reply, error } = await node.json(['run', 'shell', 'echo ran', '--model', 'big']);
  assert.deepEqual([state, reply], ['failed', '']);
  assert.match(error.message, /has no model/);
});

test('ignored files that cannot be looked at do not cost a task its result', async () => {
  const [node] = await hop();
  const app = makeProject(IGNORE);
  // A path too long for the system stops root too, unlike a locked directory.
  const deep = `for i in $(seq 24); do mkdir ${'d'.repeat(200)}; cd d*; done`;
  app.write('job.sh', `echo made > file; mkdir -p out/locked; cd out; touch seen locked/a; chmod 644 locked; ${deep}`);
  const task = await node.json(['run', 'shell', 'bash job.sh'], app);
  await runIn(node, app, 'shell', 'chmod 755 out/locked; rm -r out');
  assert.deepEqual([task.error, app.read('file')], [null, 'made\n']);
  assert.ok(task.outputs.some(({ path }) => path === 'out/seen'));
});

test('--continue --now interrupts the turn and keeps its edits', async () => {
  const [node] = await hop();
  const app = makeProject({ file: '' });
  const began = node.signal('began');
  const steps = script({ write: 'file', text: 'half' }, { mark: began.path }, { wait: node.signal('never').path });
  const first = await node.submit('bot', steps, { workspace: app.cwd });
  await began.raised();
  const second = await node.json(
    ['run', 'bot', script({ shell: 'printf " done" >> file' }, { whoami: true }), '--continue', 'last', '--now'],
    app,
  );
  assert.deepEqual(
    [(await node.finished(first.id)).state, JSON.parse(second.reply).history.length, app.read('file')],
    ['canceled', 2, 'half done'],
  );
});

test('a follow-up that rewrites the same line applies cleanly after the result that it was built on', async () => {
  const [node] = await hop();
  const app = makeProject({ file: '0' });
  const run = (text, earlier = undefined) =>
    runIn(node, app, 'bot', script({ write: 'file', text }), { continue: earlier });
  const [first, second] = [await run('1'), await run('2', 'last')];
  const after = async (...args) => [(await node.cli(args)).code, app.read('file')];
  assert.deepEqual(
    [await after('apply', second.id), await after('undo', first.id), await after('undo', second.id)],
    [
      [0, '2'],
      [2, '2'],
      [0, '0'],
    ],
  );
  assert.deepEqual(
    [await after('apply', first.id), await after('apply', second.id), await after('undo', second.id)],
    [
      [0, '1'],
      [0, '2'],
      [0, '1'],
    ],
  );
  assert.equal((await node.api(`/api/tasks/${first.id}`)).changes.status, 'applied');

  const [third, fourth] = [await run('3'), await run('4', 'last')];
  await after('apply', third.id);
  assert.deepEqual(await after('apply', (await run('5', fourth.id)).id), [0, '5']);
});

test("setup's copy of an included credential lasts until that file changes", async () => {
  const [node] = await hop();
  const app = makeProject(IGNORE, 'copying');
  for (const [port, isSetUp] of [
    [1, true],
    [1, false],
    [2, true],
  ]) {
    app.write('.env', `KEY=hush\nPORT=${port}`);
    const { stdout, stderr } = await node.cli(['run', '--include', '.env', 'shell', 'cat deps/env'], app);
    assert.deepEqual([stdout.trim(), stderr.includes('Setting up')], [app.read('.env'), isSetUp]);
  }
});

test('what a task left beside a secret is out of reach of tasks without it, and can still be fetched', async () => {
  const [node] = await hop();
  const app = makeProject(IGNORE);
  app.write('.env', 'PORT=1\nKEY=open-sesame\n');
  const run = (command, more = {}) => runIn(node, app, 'shell', command, more);
  const [look, secret] = ['cat out/* || true', { include: ['.env'] }];
  const plain = await run('mkdir out; echo plain > out/p');
  const first = await run('mkdir -p out; grep KEY .env > out/x', secret);
  assert.equal((await run(look)).reply, 'plain\n');
  assert.equal((await run(look, { continue: plain.id })).reply, 'plain\n');
  const moved = await node.cli(['run', 'shell', look, '--continue', first.id], app);
  assert.doesNotMatch(moved.stdout, /sesame/);
  assert.match(moved.stderr, /another slot.*"\.env"/);

  const kept = await run(look, { keep: true, ...secret });
  assert.equal(kept.reply, 'KEY=open-sesame\n');
  assert.match((await run(look, { continue: kept.id })).error.message, /kept slot.*"\.env".*--include/);
  await node.api(`/api/tasks/${kept.id}/cancel`, {});
  assert.equal((await node.cli(['fetch', first.id, 'out/x'], app)).code, 0);

  // A follow-up that is given a secret stays where it was, and that slot is then closed to others.
  assert.equal((await run(`cp .env out; ${look}`, { continue: plain.id, ...secret })).reply, 'plain\n');
  assert.equal((await run('ls -A out || true')).reply, '');

  // A slot whose note is damaged may have held anything.
  writeFileSync(join(first.directory, '../../state/exposure'), '[{"pa');
  const passing = await node.cli(['run', 'shell', look, '--continue', kept.id, '--include', '.env'], app);
  assert.deepEqual([passing.code, /sesame/.test(passing.stdout)], [0, false]);
  assert.match(passing.stderr, /another slot.*damaged/);
  assert.equal((await run(look, secret)).reply, '');
});

test.run();
