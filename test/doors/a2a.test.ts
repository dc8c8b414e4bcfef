import assert from 'node:assert/strict';
import { randomUUID } from 'node:crypto';
import { once } from 'node:events';
import { request } from 'node:http';
import { json } from 'node:stream/consumers';
import { MESH_TOKEN, script, scripted, startMesh, startNode } from '../support/nodes.ts';
import { perFile, test } from '../support/suite.ts';

const textOf = (holder) => (holder?.parts ?? []).map((part) => part.text ?? '').join('');
const replyOf = (task) => (task.artifacts ?? []).map(textOf).join('');

// The same scenarios run in each dialect. These say how each spells a call and where its answers are.
const DIALECTS = {
  '1.0': {
    methods: { send: 'SendMessage', stream: 'SendStreamingMessage', get: 'GetTask', cancel: 'CancelTask' },
    params: (text, { task, context } = {}) => ({
      tenant: 'bot',
      message: { messageId: 'm', role: 'ROLE_USER', parts: [{ text }], taskId: task, contextId: context },
    }),
    task: (result) => result.task,
    item: (item) => item.task ?? item.statusUpdate ?? item.artifactUpdate,
    state: (word) => `TASK_STATE_${word.toUpperCase().replace('-', '_')}`,
  },
  0.3: {
    methods: { send: 'message/send', stream: 'message/stream', get: 'tasks/get', cancel: 'tasks/cancel' },
    params: (text, { task, context } = {}) => ({
      skill: 'bot',
      message: {
        kind: 'message',
        messageId: 'm',
        role: 'user',
        parts: [{ kind: 'text', text }],
        taskId: task,
        contextId: context,
      },
    }),
  },
  0.1: {
    methods: { send: 'tasks/send', stream: 'tasks/sendSubscribe', get: 'tasks/get', cancel: 'tasks/cancel' },
    params: (text, { task = `mine-${randomUUID()}`, context } = {}) => ({
      skill: 'bot',
      id: task,
      sessionId: context,
      message: { role: 'user', parts: [{ type: 'text', text }] },
    }),
  },
};
const same = (value) => value;
const hop = perFile(() => startMesh({ a: {}, b: { agents: { bot: scripted({ max_tasks: 32 }) } } }));

for (const [version, { methods, params, task: taskIn = same, item: itemIn = same, state = same }] of Object.entries(
  DIALECTS,
)) {
  test(`${version}: send, read, follow up, fail, stream, cancel and approve, over a hop`, async () => {
    const [node] = await hop();
    const send = async (...args) => taskIn((await node.rpc(methods.send, params(...args))).result);

    const first = await send('hello');
    assert.deepEqual([first.status.state, replyOf(first)], [state('completed'), 'echo: hello']);
    assert.deepEqual((await node.rpc(methods.get, { id: first.id })).result, first);
    assert.equal((await node.rpc(methods.cancel, { id: first.id })).error.code, -32002);
    const followUp = await send(script({ whoami: true }), { context: first.contextId ?? first.sessionId });
    assert.equal(JSON.parse(replyOf(followUp)).history[0], 'hello');

    const failed = await send(script({ crash: 'out of cheese' }));
    assert.equal(failed.status.state, state('failed'));
    assert.match(textOf(failed.status.message), /out of cheese/);

    // The agent cannot finish until its first chunk has been seen.
    const go = node.signal(`go-${version}`);
    const items = [];
    for await (const item of node.stream(
      methods.stream,
      params(script({ say: 'one ' }, { wait: go.path }, { say: 'two' })),
    )) {
      items.push(itemIn(item));
      if (itemIn(item).artifact) go.raise();
    }
    const chunks = items.filter((item) => item.artifact).map((item) => ({ ...item, ...item.artifact }));
    assert.equal(chunks.map(textOf).join(''), 'one two');
    assert.deepEqual([chunks[0].append, chunks[1].append, chunks.at(-1).lastChunk], [false, true, true]);
    assert.deepEqual(
      [items.at(-1).status.state, items.at(-1).final],
      [state('completed'), version === '1.0' ? undefined : true],
    );

    let last;
    for await (const item of node.stream(
      methods.stream,
      params(script({ say: 'x' }, { wait: node.signal('never').path })),
    )) {
      last = itemIn(item);
      if (textOf(last.artifact)) await node.rpc(methods.cancel, { id: last.taskId ?? last.id });
    }
    assert.equal(last.status.state, state('canceled'));

    const asking = await send(script({ ask: 'git push --force' }));
    assert.equal(asking.status.state, state('input-required'));
    const { approval, detail } = asking.status.message.parts.find((part) => part.data).data;
    assert.equal(detail, 'git push --force');
    for (const other of ['yes', 'approve', `do not approve ${approval}`]) {
      assert.equal((await send(other, { task: asking.id })).status.state, state('input-required'));
    }
    const approved = await send(`approve ${approval}`, { task: asking.id });
    assert.deepEqual([approved.status.state, replyOf(approved)], [state('completed'), '[yes]']);
  });
}

const { params } = DIALECTS['1.0'];

test('200 tasks from 32 callers at once, over a hop, each get their own reply', async () => {
  const [node] = await hop();
  const numbers = Array(200).keys();
  const answered = [];
  const caller = async () => {
    for (const number of numbers) {
      const { result } = await node.rpc(
        'SendMessage',
        params(script({ say: `<${number}` }, { chunks: 3 }, { say: `${number}>` })),
      );
      answered[number] = replyOf(result.task);
    }
  };
  await Promise.all(Array.from({ length: 32 }, caller));
  assert.deepEqual(
    answered,
    Array.from({ length: 200 }, (_, number) => `<${number}0,1,2,${number}>`),
  );
});

test('a caller who does not wait, or who hangs up, can come back to the task', async () => {
  const [, node] = await hop();
  const go = node.signal('go');
  const request = {
    ...params(script({ say: 'one ' }, { wait: go.path }, { say: 'two' })),
    configuration: { return_immediately: true },
  };
  const { id } = (await node.rpc('SendMessage', request)).result.task;
  for await (const item of node.stream('SubscribeToTask', { id })) if (item.artifactUpdate) break;
  assert.equal((await node.rpc('SendMessage', params('more', { task: id }))).error.code, -32004);

  let reply = '';
  for await (const item of node.stream('SubscribeToTask', { id })) {
    go.raise();
    reply += textOf(item.artifactUpdate?.artifact);
  }
  assert.equal(reply, 'one two');
  assert.equal((await node.rpc('SubscribeToTask', { id })).error.code, -32004);
  assert.equal((await node.rpc('SendMessage', params('more', { task: id }))).error.code, -32004);
});

test("callers see only tasks made through this node's /a2a", async () => {
  const [a, b] = await hop();
  const operators = await a.run('bot', 'private');
  const { task } = (await a.rpc('SendMessage', params(script({ whoami: true }), { context: operators.context_id })))
    .result;
  assert.equal(JSON.parse(replyOf(task)).history.length, 1);
  for (const method of ['GetTask', 'CancelTask']) {
    assert.equal((await a.rpc(method, { id: operators.id })).error.code, -32001);
    assert.equal((await b.rpc(method, { id: task.id })).error.code, -32001);
  }
});

test('the agent is named by the path, skill or tenant, or else is the default or the only one', async () => {
  const agents = { bot: scripted(), other: scripted() };
  const [a, b] = await Promise.all([{}, { default_agent: 'other' }].map((mesh) => startNode('n', { agents, mesh })));
  const [c] = await hop();
  const unnamed = { ...params('hi'), tenant: undefined };
  const agentOf = async (...call) => (await call[0].rpc('SendMessage', ...call.slice(1))).result.task.metadata.agent;
  assert.equal(await agentOf(a, unnamed, { path: '/agents/other%40n/a2a' }), 'other');
  assert.equal(await agentOf(a, { ...unnamed, skill: 'other' }), 'other');
  assert.equal(await agentOf(b, unnamed), 'other');
  assert.equal(await agentOf(c, unnamed), 'bot');
  assert.match((await a.rpc('SendMessage', unnamed)).error.message, /No agent was named\. The mesh has bot@n, other@n/);
});

test('a caller that names no task, as acp-bridge does, is never asked and hears of failure as an error', async () => {
  const [, node] = await hop();
  const send = (text) => node.rpc('tasks/send', { skill: 'bot', message: { parts: [{ type: 'text', text }] } });
  assert.equal(replyOf((await send(script({ ask: 'sudo reboot' }))).result), '[no]');
  assert.equal((await send(script({ crash: 'oh' }))).error.code, -32000);
});

test("a stream holds no character at which a client's line reader would break an event", async () => {
  const [node] = await hop();
  const text = 'a\x85b\u2028c\u2029d';
  const message = { messageId: randomUUID(), role: 'ROLE_USER', parts: [{ text }] };
  const events = await (await node.post('SendStreamingMessage', { message })).text();
  const { id } = await node.run('bot', text);
  const log = await (await node.client.open(`/api/tasks/${id}/events`)).setEncoding('utf8').toArray();
  for (const sent of [events, log.join('')]) {
    assert.ok(sent.includes('echo: a\\u0085b\\u2028c\\u2029d'), sent);
    assert.doesNotMatch(sent, /[\x85\u2028\u2029]/);
  }
});

test('a client that offers to upgrade to h2c is answered as usual', async () => {
  const [, node] = await hop();
  const headers = { authorization: `Bearer ${MESH_TOKEN}`, connection: 'upgrade', upgrade: 'h2c' };
  const sent = request(`${node.url}/a2a`, { method: 'POST', headers });
  const [response] = await once(
    sent.end(JSON.stringify({ jsonrpc: '2.0', id: 1, method: 'SendMessage', params: params('hi') })),
    'response',
  );
  assert.equal(replyOf((await json(response)).result.task), 'echo: hi');
});

test('bad calls get the error that A2A names for them', async () => {
  const node = await startNode('a', { agents: { bot: scripted() }, limits: { request_body: '64KiB' } });
  const call = (method, given) => JSON.stringify({ jsonrpc: '2.0', id: 1, method, params: given });
  const withPart = (part) => call('SendMessage', { message: { ...params('').message, parts: [part] } });
  const cases = [
    ['{', -32700],
    [Buffer.from([0x22, 0xff, 0x22]), -32700],
    ['[null]', -32600],
    ['{"jsonrpc":"2.0","id":{},"method":"GetTask"}', -32600],
    [call('SendMessage', params('hi')).replace('"id":1', '"id":9007199254740993'), -32600, /id as a string/],
    [call('SendMessage', params('hi')).replace('"id":1', '"id":-1e999'), -32600, /id as a string/],
    [`${'['.repeat(101)}${']'.repeat(101)}`, -32600, /limits\.nesting/],
    [call('SendMessage', params('x'.repeat(70_000))), -32600, /limits\.request_body/],
    [call('SendMessage', { message: { parts: Array(11_000).fill(0) } }), -32600, /over 10000 values/],
    [call('SendMessage', { message: { parts: Array(9000).fill(0) } }), -32602, /parts\.0/],
    [call('constructor', {}), -32601],
    [call('message/send', {}), -32601, /1\.0/, { 'a2a-version': '1.0' }],
    [call('GetTask', { id: 'x' }), -32009, /1\.0/, { 'a2a-version': '7.0' }],
    [call('SendMessage', 'text'), -32602],
    [call('SendMessage', { message: { parts: [] } }), -32602, /message\.parts/],
    [call('SendMessage', params(' ')), -32602, /empty/],
    [call('SendMessage', params('hi', { context: 'a\u0000b' })), -32602, /contextId/],
    [call('SendMessage', { ...params('hi'), tenant: 'nobody' }), -32602, /bot@a/],
    [call('SendMessage', { message: { role: 'ROLE_USER', parts: [{ text: 'hi' }] } }), -32602, /messageId/],
    [call('message/send', { message: { messageId: 'm', role: 'boss', parts: [{ text: 'hi' }] } }), -32602, /role/],
    [withPart({ raw: 'AA==', mediaType: 'application/x-unheard-of' }), -32005],
    [withPart({ raw: 'not base64!' }), -32602, /base64/],
    [withPart({ text: null, data: null }), -32602, /expected text, data/],
    ["{'jsonrpc': '2.0'}", -32005, /application\/json/, { 'content-type': 'text/plain' }],
    [call('SendMessage', params('hi', { task: 'unknown' })), -32001],
    [call('CreateTaskPushNotificationConfig', { taskId: 'unknown', url: 'x' }), -32001],
  ];
  for (const [body, code, message = /./, headers = {}] of cases) {
    const response = await fetch(`${node.url}/a2a`, {
      method: 'POST',
      body,
      headers: { authorization: `Bearer ${MESH_TOKEN}`, ...headers },
    });
    const { id, error } = await response.json();
    assert.ok(id === 1 || id === null, `nobody sent the id ${id}`);
    assert.equal(error.code, code, String(body).slice(0, 100));
    assert.match(error.message, message);
  }
  assert.deepEqual(await node.api('/api/tasks'), []);
});

test.run();
