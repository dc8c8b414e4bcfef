import assert from 'node:assert/strict';
import { once } from 'node:events';
import { writeFileSync } from 'node:fs';
import { createServer } from 'node:http';
import { join } from 'node:path';
import { Client } from '@modelcontextprotocol/client';
import { StdioClientTransport } from '@modelcontextprotocol/client/stdio';
import { launch, PROGRAM, script, scripted, startMesh, startNode } from '../support/nodes.ts';
import { makeProject } from '../support/project.ts';
import { defer, perFile, succeeds, test, until } from '../support/suite.ts';

const bubblewrap = succeeds('bwrap', '--ro-bind', '/', '/', '--unshare-user', '--unshare-pid', 'true');
const delegate = (agent, ...steps) => ({ tool: 'delegate', agent, prompt: script(...steps), wait_seconds: 40 });
const resultsOf = ({ reply }) =>
  reply
    .trimEnd()
    .split('\n')
    .map((line) => JSON.parse(line));
const three = perFile(() => {
  const agents = {
    bot: scripted(),
    relayed: scripted({}, '--stdio-mcp'),
    wary: scripted({ deny: ['git push*'] }),
    trusted: scripted({ trust: 'unrestricted' }),
  };
  const helpers = {
    helper: scripted({ permissions: 'auto' }),
    shell: { allow: ['*'] },
    tool: { mode: 'command', command: 'touch' },
  };
  return startMesh({ a: {}, b: { agents }, c: { agents: helpers } });
});
const nextApproval = (node) => until('an approval', async () => (await node.api('/api/approvals'))[0]);

for (const agent of ['bot', 'relayed']) {
  test(`an agent's current files go to its subtask, and the edits come back to it and to the user (${agent})`, async () => {
    const [node] = await three();
    const app = makeProject({ file: 'user\n' });
    app.write('.env', 'hush');
    const steps = [
      { shell: 'echo parent >> file' },
      {
        tool: 'delegate',
        agent: 'helper',
        prompt: script({ shell: 'ls -A; git log --format=%s; echo child >> file' }),
      },
      { write: 'meanwhile', text: '' },
      { tool: 'wait' },
      { shell: 'echo again >> file' },
    ];
    const task = await node.json(['run', agent, script(...steps), '--include', '.env'], app);
    const [, waited] = resultsOf(task);
    assert.deepEqual(
      [waited.reply, waited.merged, waited.changed_files],
      ['.git\nfile\nFirst\n', true, ['modified file']],
    );
    assert.deepEqual([app.read('file'), app.read('meanwhile')], ['user\nparent\nchild\nagain\n', '']);
  });
}

test('on a conflict the parent gets the patch, its files stay, and nothing that it planted runs', async () => {
  const [node, executor] = await three();
  const ran = node.signal('ran');
  const steps = [
    { shell: `git config core.fsmonitor 'echo x >> ${ran.path}'` },
    { tool: 'delegate', agent: 'helper', prompt: script({ write: 'file', text: 'child\n' }) },
    { write: 'file', text: 'parent\n' },
    { tool: 'wait' },
  ];
  const app = makeProject({ file: 'user\n' });
  const [{ task: child }, waited] = resultsOf(await node.json(['run', 'bot', script(...steps)], app));
  assert.match(waited.not_merged_because, /^-user\n\+child$/m);
  assert.match((await executor.cli(['apply', child, '--markers'])).stderr, /is a subtask/);
  assert.deepEqual([waited.merged, app.read('file'), ran.count()], [false, 'parent\n', 0]);
});

test("a subtask's approval reaches the root's person, and it is held to its parent's mode and rules", async () => {
  const [node] = await three();
  const commands = ['shell', 'tool'].map((agent) => ({ tool: 'delegate', agent, prompt: 'make', wait_seconds: 40 }));
  const { id } = await node.submit(
    'wary',
    script(delegate('helper', { ask: 'npm test' }, { ask: 'git push' }), ...commands),
  );
  for (const [agent, detail, allow] of [
    ['helper', 'npm test', true],
    ['shell', 'make', false],
    ['tool', 'touch make', false],
  ]) {
    const approval = await nextApproval(node);
    assert.deepEqual([approval.task_id, approval.agent, approval.node, approval.detail], [id, agent, 'c', detail]);
    await node.api(`/api/approvals/${approval.id}`, { allow });
  }
  const task = await node.finished(id);
  assert.deepEqual(
    resultsOf(task).map(({ state, reply }) => [state, reply]),
    [
      ['completed', '[yes][no]'],
      ['failed', ''],
      ['failed', ''],
    ],
  );
  assert.deepEqual(
    task.denied.map(({ title }) => title),
    ['git push', 'make', 'make'],
  );
});

test("--rest cannot lift a subtask over its parent's cap, and its clock stops while the root's person is away", async () => {
  const [node, , far] = await startMesh({
    a: {},
    b: { agents: { bot: scripted({ max_permissions: 'accept-edits' }) } },
    c: { agents: { helper: scripted({ max_permissions: 'auto' }) }, approvals: { timeout: '2s' } },
  });
  const [began, go] = ['began', 'go'].map((name) => node.signal(name));
  const { id } = await node.submit(
    'bot',
    script(delegate('helper', { mark: began.path }, { wait: go.path }, { ask: 'make' })),
  );
  await began.raised();
  await node.kill();
  await far.sees('a', false);
  go.raise();
  const approval = await nextApproval(far);
  // One that was asked later, and whose person is here, runs out first.
  assert.equal((await far.run('helper', script({ ask: 'make' }))).reply, '[no]');
  const answer = (more) => far.api(`/api/approvals/${approval.id}`, { allow: true, ...more });
  await assert.rejects(answer({ rest: true }), /at most accept-edits mode/);
  await answer({});
  await node.start();
  assert.equal(resultsOf(await node.finished(id))[0].reply, '[yes]');
});

test('the edits of a subtask that nobody waited for are named, and can be applied and undone', async () => {
  const [, node] = await three();
  const [app, wrote] = [makeProject({ file: 'user' }), node.signal('wrote')];
  const prompt = script({ write: 'file', text: 'child' }, { mark: wrote.path });
  const steps = script({ tool: 'delegate', agent: 'wary', prompt }, { wait: wrote.path });
  const { notices } = await node.run('bot', steps, { workspace: app.cwd });
  const [, child] = /a2a-mesh apply (\w+)/.exec(notices.at(-1));
  await node.api(`/api/tasks/${child}/apply`, {});
  assert.equal(app.read('file'), 'child');
  await node.api(`/api/tasks/${child}/undo`, {});
  assert.equal(app.read('file'), 'user');
});

test(
  "a subtask is held to its parent's trust",
  async () => {
    const [, node] = await three();
    writeFileSync(join(node.userHome, 'diary'), 'private');
    const read = { shell: `cat ${node.userHome}/diary` };
    assert.equal((await node.run('trusted', script(read))).reply, 'private');
    assert.match(resultsOf(await node.run('bot', script(delegate('trusted', read))))[0].reply, /No such file/);
  },
  { needs: { bubblewrap } },
);

test('cancelling a task cancels its subtasks, and a credential sees only its own and ends with its task', async () => {
  const [node, executor, far] = await three();
  const began = node.signal('began');
  const parent = await node.submit(
    'bot',
    script({ whoami: true }, delegate('helper', { mark: began.path }, { wait: node.signal('never').path })),
  );
  await began.raised();
  const [child] = await far.api('/api/tasks');
  const nosy = await node.run('bot', script({ tool: 'wait', task: child.id }, { tool: 'cancel', task: parent.id }));
  assert.deepEqual(
    resultsOf(nosy).map(({ refused }) => /did not delegate/.test(refused)),
    [true, true],
  );

  const [{ url, headers }] = JSON.parse((await node.task(parent.id, ({ reply }) => reply)).reply).servers;
  const statusAt = async (address) => (await fetch(address, { headers: { authorization: headers[0].value } })).status;
  assert.deepEqual([await statusAt(url), await statusAt(`${executor.url}/api/approvals`)], [405, 401]);
  const fromPage = { authorization: headers[0].value, origin: 'https://page.invalid' };
  assert.equal((await fetch(url, { method: 'POST', headers: fromPage, body: '{}' })).status, 403);
  await node.api(`/api/tasks/${parent.id}/cancel`, {});
  assert.deepEqual([(await far.finished(child.id)).state, await statusAt(url)], ['canceled', 401]);
});

test('the stdio relay outlives a bad line, keeps U+2028, passes a refusal on, and hangs up on a cancelled wait', async () => {
  const [node] = await three();
  const parent = await node.submit('bot', script({ whoami: true }, { wait: node.signal('never').path }));
  const [{ url, headers }] = JSON.parse((await node.task(parent.id, ({ reply }) => reply)).reply).servers;
  const env = { MESH_AUTHORIZATION: headers[0].value };
  const relay = launch([process.execPath, join(PROGRAM, '../mcp-relay.mjs'), url], { env, input: null });
  const write = (message) => relay.child.stdin.write(`${JSON.stringify({ jsonrpc: '2.0', ...message })}\n`);
  const call = (id, name, input) => write({ id, method: 'tools/call', params: { name, arguments: input } });
  const replies = () =>
    relay.stdout
      .split('\n')
      .slice(0, -1)
      .map((line) => JSON.parse(line));
  const replyTo = (id) => until(`reply ${id}`, () => replies().find((reply) => reply.id === id));

  relay.child.stdin.write('{\nnull\n');
  assert.equal((await replyTo(null)).error.code, -32700);
  call(1, 'delegate', { agent: 'helper', prompt: 'a\u2028b', wait_seconds: 60 });
  assert.equal(JSON.parse((await replyTo(1)).result.content[0].text).reply, 'echo: a\u2028b');
  call(2, 'wait', { task: JSON.parse('['.repeat(200) + ']'.repeat(200)) });
  assert.match((await replyTo(2)).error.message, /limits\.nesting/);
  call(2 ** 53, 'wait', {});
  await until('its refusal', () => /"id":null.*id as a string/.test(relay.stdout), 10_000);
  call(3, 'delegate', { agent: 'helper', prompt: script({ wait: node.signal('never').path }) });
  await replyTo(3);
  call(4, 'wait', { seconds: 3600 });
  write({ method: 'notifications/cancelled', params: { requestId: 4 } });
  relay.child.stdin.end();
  assert.deepEqual([(await relay.done).code, replies().map(({ id }) => id)], [0, [null, 1, 2, null, 3]]);
  await node.api(`/api/tasks/${parent.id}/cancel`, {});
});

test("the stdio relay never sends a task's credential to the agent's proxy", async () => {
  const serve = async (result) => {
    const server = createServer((_, response) => response.end(JSON.stringify({ id: 1, result })));
    await once(server.listen(0, '127.0.0.1'), 'listening');
    defer(() => server.close());
    return `http://127.0.0.1:${server.address().port}`;
  };
  const env = { MESH_AUTHORIZATION: 'Bearer secret', NODE_USE_ENV_PROXY: '1', HTTP_PROXY: await serve('proxy') };
  const command = [process.execPath, join(PROGRAM, '../mcp-relay.mjs'), await serve('node')];
  const { stdout } = await launch(command, { env, input: '{"id":1}\n' }).done;
  assert.equal(JSON.parse(stdout).result, 'node');
});

test('an agent that always delegates to itself stops at the depth limit, with one place and one process to its name', async () => {
  const node = await startNode('a', { agents: { bot: scripted({ max_tasks: 1 }) }, pool: { max_processes: 1 } });
  const again = script({ tool: 'delegate', agent: 'bot', prompt: '$prompt', wait_seconds: 50 });
  for (const more of [{}, { workspace: makeProject({ file: '' }).cwd }]) {
    const task = await node.run('bot', again, more);
    assert.match(task.reply, /limits\.delegation_depth/);
    assert.equal((await node.events(task.id)).at(-1).subtasks.count, 3);
  }
});

test("a task's allowance bounds all that runs under it", async () => {
  const node = await startNode('a', { agents: { bot: scripted() }, limits: { subtasks: 3 } });
  const task = await node.run(
    'bot',
    script(
      delegate('bot', delegate('bot', { say: 'hi' })),
      delegate('bot', { say: 'hi' }),
      delegate('bot', { say: 'hi' }),
    ),
  );
  assert.deepEqual(
    resultsOf(task).map(({ state, refused }) => state ?? /limits\.subtasks/.test(refused)),
    ['completed', 'completed', true],
  );
  assert.equal((await node.api('/api/tasks')).length, 4);
});

test('the official client drives `a2a-mesh mcp` through a delegation that outlasts a call and a restart of the server', async () => {
  const [node] = await three();
  const app = makeProject({ file: 'mine' });
  async function connect() {
    const client = new Client({ name: 'test', version: '1' });
    await client.connect(
      new StdioClientTransport({ command: process.execPath, args: [PROGRAM, 'mcp'], env: node.env, cwd: app.cwd }),
    );
    defer(() => client.close());
    return client;
  }
  let client = await connect();
  const progress = [];
  const call = async (name, input) =>
    (await client.callTool({ name, arguments: input }, { onprogress: ({ message }) => progress.push(message) }))
      .content[0].text;
  assert.deepEqual(
    (await client.listTools()).tools.map(({ name }) => name),
    ['list_agents', 'delegate', 'wait', 'cancel', 'tell'],
  );
  assert.ok(JSON.parse(await call('list_agents', {})).agents.some(({ address }) => address === 'bot@b'));

  const { task } = JSON.parse(
    await call('delegate', { agent: 'bot', prompt: script({ ask: 'make' }, { shell: 'printf " theirs" >> file' }) }),
  );
  const { id } = await nextApproval(node);
  assert.match(JSON.parse(await call('wait', { seconds: 0.2 })).status, new RegExp(`a2a-mesh approve ${id}`));
  assert.match(progress[0], /waiting for a person/);
  await client.close();
  await node.api(`/api/approvals/${id}`, { allow: true });
  client = await connect();
  const { reply, merged } = JSON.parse(await call('wait', { task }));
  assert.deepEqual([reply, merged, app.read('file')], ['[yes]', true, 'mine theirs']);
  assert.match(
    await call('wait', { task: (await node.run('bot', 'the person')).id }),
    /not delegated with these tools/,
  );
});

test('`a2a-mesh mcp` refuses a request whose id would come back rounded, and answers the next', async () => {
  const [node] = await three();
  const run = node.launch(['mcp'], { input: null });
  for (const id of ['9007199254740993', '2']) run.child.stdin.write(`{"jsonrpc":"2.0","id":${id},"method":"ping"}\n`);
  await until('the second reply', () => run.stdout.includes('"id":2'));
  assert.match(run.stdout, /"id":null.*id as a string/);
  run.child.stdin.end();
  assert.equal((await run.done).code, 0);
});

test.run();
