import assert from 'node:assert/strict';
import { existsSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { launch, MESH_TOKEN, PROGRAM, script, scripted, startMesh } from '../support/nodes.ts';
import { perFile, succeeds, test, until } from '../support/suite.ts';

const RISKY = { ask: 'git push --force' };
const hop = (config = {}) =>
  startMesh({ a: {}, b: { agents: { bot: scripted({ max_permissions: 'auto' }) }, ...config } });
const shared = perFile(() =>
  hop({
    agents: {
      bot: scripted({ max_permissions: 'auto' }),
      capped: scripted({ max_permissions: 'accept-edits', deny: ['git push*'] }),
      shell: { permissions: 'ask' },
    },
  }),
);
const nextApproval = (node) => until('an approval', async () => (await node.api('/api/approvals'))[0]);

test('either end answers, the first answer wins, and the result and the audit show each decision', async () => {
  const [a, b] = await shared();
  const run = a.launch(['run', 'bot', script(RISKY, { ask: 'sudo reboot' }, { ask: 'note', edit: true }), '--json']);
  const first = await nextApproval(a);
  assert.deepEqual([first.detail, (await a.api(`/api/tasks/${first.task_id}`)).state], [RISKY.ask, 'input-required']);
  assert.equal((await a.cli(['approve', first.id.slice(0, 6)])).code, 0);
  assert.equal((await b.cli(['deny', first.id])).code, 1);
  await b.cli(['deny', (await nextApproval(b)).id]);

  const task = JSON.parse((await run.done).stdout);
  assert.deepEqual([task.reply, task.denied], ['[yes][no][yes]', [{ title: 'sudo reboot', reason: 'denied from b' }]]);
  const rows = (await b.json(['audit'])).map((row) => `${row.asked_by} ${row.action} ${row.outcome} ${row.decided_by}`);
  assert.deepEqual(rows.reverse(), [
    'operator@a task allowed policy',
    'operator@a execute allowed a',
    'operator@a execute denied b',
    'operator@a edit allowed policy',
  ]);
  const filters = {
    'outcome=denied': 1,
    'agent=nobody': 0,
    'trust_level=sandboxed&limit=2': 2,
    'since=2999-01-01': 0,
    'since=0': 4,
  };
  for (const [query, count] of Object.entries(filters))
    assert.equal((await b.api(`/admin/fs-audit?${query}`)).length, count, query);
});

test('--for-task and --rest stop questions coming back, in that task only', async () => {
  const [node] = await shared();
  const answered = async (steps, ...flags) => {
    const { id } = await node.submit('bot', script(...steps));
    assert.equal((await node.cli(['approve', (await nextApproval(node)).id, ...flags])).code, 0);
    return (await node.finished(id)).reply;
  };
  assert.equal(await answered([RISKY, RISKY], '--for-task'), '[yes][yes]');
  assert.equal(await answered([{ ask: 'npm test' }, { ask: 'npm run lint' }], '--for-task', 'npm *'), '[yes][yes]');
  assert.equal(await answered([{ ask: 'npm test' }, { ask: 'make' }], '--rest'), '[yes][yes]');
});

test('the executor caps the mode, and its deny rules and plan mode refuse without asking', async () => {
  const [node] = await shared();
  assert.match((await node.run('capped', 'hi', { permissions: 'auto' })).error.message, /max_permissions/);
  assert.equal((await node.run('capped', script(RISKY))).reply, '[no]');
  const write = { call: 'fs/write_text_file', params: { path: 'note', content: '' } };
  assert.match(
    (await node.run('capped', script({ ask: 'note', edit: true }, write), { permissions: 'plan' })).reply,
    /^\[no\]\[error/,
  );

  await node.submit('capped', script({ ask: 'npm test' }));
  const { id } = await nextApproval(node);
  assert.match((await node.cli(['approve', id, '--rest'])).stderr, /max_permissions/);
  assert.equal((await nextApproval(node)).id, id);
  await node.api(`/api/approvals/${id}`, { allow: false });
  await until('no approval', async () => (await node.api('/api/approvals')).length === 0);
});

test('a person picks among named choices, and the agent is never given "always"', async () => {
  const [node] = await shared();
  const options = ['Now', 'Later'].map((name) => ({ optionId: name, name, kind: 'allow_once' }));
  const always = [{ optionId: 'always', name: 'Always', kind: 'allow_always' }];
  const task = await node.submit('bot', script({ ask: 'ls', options: always }, { ask: 'ls', options }));
  const { id, choices } = await nextApproval(node);
  assert.deepEqual([choices, (await node.cli(['approve', id])).code], [['Now', 'Later'], 2]);
  await node.cli(['approve', id, '--choice', '2']);
  assert.equal((await node.finished(task.id)).reply, '[cancelled][Later]');
});

test('expiry, a cancel and a shutdown all deny', async () => {
  const [a, b] = await hop({ approvals: { timeout: '300ms' } });
  assert.match((await a.run('bot', script(RISKY))).denied[0].reason, /approvals\.timeout/);
  b.configure({ approvals: { timeout: '1h' } });
  await b.api('/api/reload', {});
  for (const [reason, end] of [
    [/cancelled/, (id) => a.cli(['cancel', id])],
    [/stopping/, () => b.kill('SIGTERM').then(() => b.start())],
  ]) {
    const { id } = await a.submit('bot', script(RISKY));
    await nextApproval(a);
    await end(id);
    assert.match((await a.finished(id)).denied[0].reason, reason);
  }
});

test('an approval outlives its origin, with its clock stopped, and is answered afterwards', async () => {
  const [a, b] = await hop({ approvals: { timeout: '3s' }, agents: { bot: scripted({ idle_timeout: 2 }) } });
  const go = a.signal('go');
  const task = await a.submit(
    'bot',
    script(
      { say: '>' },
      { update: { sessionUpdate: 'tool_call', toolCallId: '1', title: 'wait' } },
      { wait: go.path },
      RISKY,
    ),
  );
  await a.task(task.id, ({ reply }) => reply === '>');
  await a.kill();
  await b.sees('a', false);
  go.raise();
  const { id } = await nextApproval(b);
  // This one is the executor's own, so its clock runs: when it expires, the other would have too.
  assert.equal((await b.run('bot', script(RISKY))).reply, '[no]');
  await a.start();
  await nextApproval(a);
  await a.api(`/api/approvals/${id}`, { allow: true });
  assert.equal((await a.finished(task.id)).reply, '>[yes]');
});

test("ACP's file calls stay inside the task's directory, and unknown requests get -32601", async () => {
  const [, node] = await shared();
  const write = (path) => ({ call: 'fs/write_text_file', params: { path, content: 'text' } });
  const read = { call: 'fs/read_text_file', params: { path: join(node.home, 'config.yaml') } };
  const steps = [
    write('inside'),
    write(join(node.userHome, 'outside')),
    read,
    { call: 'made/up', params: { path: '.' } },
  ];
  const task = await node.run('bot', script(...steps));
  assert.match(task.reply, /^\[done\]\[error \S+\]\[error \S+\]\[error -32601\]$/);
  assert.deepEqual(
    [readFileSync(join(task.directory, 'inside'), 'utf8'), existsSync(join(node.userHome, 'outside'))],
    ['text', false],
  );
});

test('the shell preset asks like any agent, and the prompt is recorded with secrets masked', async () => {
  const [, node] = await shared();
  for (const [verb, state, reply] of [
    ['approve', 'completed', `${MESH_TOKEN.length}\n`],
    ['deny', 'failed', ''],
  ]) {
    const { id } = await node.submit('shell', `v=${MESH_TOKEN}; expr "$v" : '.*' | tee /dev/null`);
    await node.cli([verb, (await nextApproval(node)).id]);
    const task = await node.finished(id);
    assert.deepEqual([task.state, task.reply], [state, reply]);
    assert.match((await node.cli(['show', id, '--prompt'])).stdout, /^v=\[redacted\]; expr/);
  }
  assert.ok(!JSON.stringify(await node.json(['audit'])).includes(MESH_TOKEN));
});

test(
  'a waiting run asks at the terminal, and shows control characters for what they are',
  async () => {
    const [, node] = await shared();
    const env = { ...node.env, PROMPT: script({ ask: 'sudo rm x \r\u001b[2Kls' }) };
    const run = launch(['script', '-qec', `'${process.execPath}' '${PROGRAM}' run bot "$PROMPT"`, '/dev/null'], {
      env,
      cwd: node.userHome,
      input: null,
    });
    await until('the question', () => run.stdout.includes('Allow?'));
    run.child.stdin.write('y\n');
    assert.equal((await run.done).code, 0);
    assert.match(run.stdout, /sudo rm x \\u000d\\u001b\[2Kls.*\[yes\]/s);
  },
  { needs: { "util-linux's script": succeeds('script', '-qec', 'true', '/dev/null') } },
);

test.run();
