import assert from 'node:assert/strict';
import { MESH_TOKEN, script, scripted, startMesh, startNode } from '../support/nodes.ts';
import { perFile, test, until } from '../support/suite.ts';
import { needsCurl, runExample } from './doc-example.ts';

const send = (text, ids = {}, more = {}) => ({
  message: { messageId: 'm', role: 'ROLE_USER', parts: [{ text }], ...ids },
  ...more,
});
const sendAs01 = (id, text) => ({ id, message: { role: 'user', parts: [{ type: 'text', text }] } });
const start = (config = {}) => startNode('a', { agents: { bot: scripted() }, ...config });
const shared = perFile(() =>
  start({ agents: { bot: scripted(), claude: scripted() }, mesh: { default_agent: 'bot' } }),
);
const sent = async (node, ...args) => (await node.rpc('SendMessage', send(...args))).result.task;
const approvalOf = (task) => task.status.message.parts.find((part) => part.data).data.approval;

test("a node's own cards are public, and a peer's agent is the same 401 as one that does not exist", async () => {
  const [a] = await startMesh({ a: { agents: { mine: scripted() } }, b: { agents: { theirs: scripted() } } });
  const get = (path, headers = {}) => fetch(`${a.url}${path}/.well-known/agent-card.json`, { headers });
  for (const headers of [{}, { 'a2a-version': '1.0' }]) {
    const card = await (await get('', headers)).json();
    assert.deepEqual([card.skills.map(({ id }) => id), card.supportedInterfaces[0].url], [['mine'], `${a.url}/a2a`]);
  }
  const own = await get('/agents/mine');
  assert.equal((await own.json()).url, `${a.url}/agents/mine/a2a`);
  assert.equal((await get('/agents/mine', { 'if-none-match': own.headers.get('etag') })).status, 304);
  assert.match((await (await get('/agents/mine', { 'x-forwarded-proto': 'https' })).json()).url, /^https:/);
  assert.equal((await (await fetch(`${a.url}/agents/mine/.well-known/agent.json`)).json()).name, 'mine');

  const refusals = [];
  for (const name of ['theirs', 'theirs@b', 'nobody']) {
    const response = await get(`/agents/${name}`);
    refusals.push(`${response.status} ${await response.text()}`);
  }
  assert.deepEqual([new Set(refusals).size, refusals[0].slice(0, 3)], [1, '401']);
  const signedIn = { authorization: `Bearer ${MESH_TOKEN}` };
  assert.equal((await (await get('/agents/theirs', signedIn)).json()).url, `${a.url}/agents/theirs/a2a`);
  assert.equal((await get('/agents/nobody', signedIn)).status, 404);
  for (const method of ['GetExtendedAgentCard', 'agent/getAuthenticatedExtendedCard'])
    assert.deepEqual(
      (await a.rpc(method)).result.skills.map(({ id }) => id),
      ['mine', 'theirs@b'],
    );

  a.configure({ agents: { mine: undefined, added: scripted() } });
  await a.cli(['reload']);
  const { skills } = await (await get('')).json();
  assert.deepEqual(
    skills.map(({ id }) => id),
    ['added'],
  );
  assert.deepEqual([(await get('/agents/added')).status, (await get('/agents/mine')).status], [200, 401]);
});

test('ListTasks filters and pages, with the last changed first', async () => {
  const node = await start({ agents: { bot: scripted(), other: scripted() }, mesh: { default_agent: 'bot' } });
  const list = async (params, options) => (await node.rpc('ListTasks', params, options)).result;
  const idsIn = async (...args) => (await list(...args)).tasks.map(({ id }) => id);
  await node.run('bot', "the operator's");
  const early = await sent(node, script({ ask: 'git push --force' }));
  const first = await sent(node, 'one', { contextId: 'c' });
  const waiting = await sent(node, script({ ask: 'git push --force' }));
  const other = await sent(node, 'two', {}, { tenant: 'other' });
  await node.rpc('CancelTask', { id: early.id });
  const all = [early.id, other.id, waiting.id, first.id];

  const paged = [];
  for (let page = { nextPageToken: undefined }; page.nextPageToken !== '';) {
    page = await list({ page_size: 1, pageToken: page.nextPageToken });
    assert.deepEqual([page.totalSize, page.pageSize, 'artifacts' in page.tasks[0]], [4, 1, false]);
    paged.push(page.tasks[0].id);
  }
  assert.deepEqual([paged, await idsIn(undefined)], [all, all]);
  assert.deepEqual(await idsIn({ status: 'TASK_STATE_COMPLETED' }), [other.id, first.id]);
  assert.deepEqual(await idsIn({ status: 'TASK_STATE_INPUT_REQUIRED' }), [waiting.id]);
  assert.deepEqual(await idsIn({ statusTimestampAfter: other.status.timestamp }), [early.id, other.id]);
  assert.deepEqual(await idsIn({}, { path: '/agents/other@a/a2a' }), [other.id]);
  const [whole] = (await list({ contextId: 'c', includeArtifacts: true, historyLength: 1 })).tasks;
  assert.deepEqual([whole.artifacts, whole.history[0].parts], [first.artifacts, [{ text: 'one' }]]);
  for (const bad of [
    { pageSize: 0 },
    { pageSize: 101 },
    { pageToken: 'x' },
    { status: 'done' },
    { statusTimestampAfter: 'now' },
    { historyLength: -1 },
  ])
    assert.equal((await node.rpc('ListTasks', bad)).error.code, -32602, JSON.stringify(bad));
});

test('a task that its origin ends while the executor is away is listed as changed then', async () => {
  const [a, b] = await startMesh({ a: { agents: { mine: scripted() } }, b: { agents: { bot: scripted() } } });
  await b.kill();
  await a.sees('b', false);
  const unsent = await sent(a, 'wait', {}, { tenant: 'bot', configuration: { returnImmediately: true } });
  const later = await sent(a, 'hello', {}, { tenant: 'mine' });
  await a.rpc('CancelTask', { id: unsent.id });
  const { tasks } = (await a.rpc('ListTasks', { statusTimestampAfter: later.status.timestamp })).result;
  assert.equal(tasks.find(({ id }) => id === unsent.id)?.status.state, 'TASK_STATE_CANCELED');
});

test('a send with an Idempotency-Key runs once: at the same time, after a crash, and as an answer', async () => {
  const node = await start();
  const keyed = (key, params, method = 'SendMessage') =>
    node.rpc(method, params, { headers: { 'idempotency-key': key } });
  const ran = node.signal('ran');
  const params = send(script({ mark: ran.path }, { say: 'once' }));
  const replies = await Promise.all([1, 2, 3, 4].map(() => keyed('k', params)));
  await node.kill();
  await node.start();
  for (const reply of [...replies, await keyed('k', params)]) assert.deepEqual(reply, replies[0]);
  assert.deepEqual([ran.count(), replies[0].result.task.artifacts[0].parts], [1, [{ text: 'once' }]]);
  assert.match((await keyed('k', send('something else'))).error.message, /different request/);

  const asking = sendAs01('mine', script({ ask: 'git push --force' }));
  const { result: task } = await keyed('ask', asking, 'tasks/send');
  assert.deepEqual((await keyed('ask', asking, 'tasks/send')).result, task);
  for (const _ of [1, 2]) {
    const { result } = await keyed('answer', sendAs01('mine', `approve ${approvalOf(task)}`), 'tasks/send');
    assert.equal(result.artifacts[0].parts[0].text, '[yes]');
  }
  const changed = await keyed('answer', sendAs01('mine', `deny ${approvalOf(task)}`), 'tasks/send');
  assert.match(changed.error.message, /different answer/);
  assert.equal((await node.api('/api/tasks')).length, 2);
});

test('a 1.0 subscriber stays through an approval, and the answer joins the history', async () => {
  const node = await shared();
  const task = await sent(node, script({ ask: 'git push --force' }));
  const answer = `approve ${approvalOf(task)}`;
  const states = [];
  for await (const item of node.stream('SubscribeToTask', { id: task.id })) {
    if (!item.artifactUpdate) states.push((item.task ?? item.statusUpdate).status.state.slice('TASK_STATE_'.length));
    if (item.task) await sent(node, answer, { taskId: task.id, messageId: 'second' });
  }
  assert.deepEqual(states, ['INPUT_REQUIRED', 'WORKING', 'COMPLETED']);
  const history = async (historyLength) =>
    (await node.rpc('GetTask', { id: task.id, historyLength })).result.history?.map(({ messageId }) => messageId);
  assert.deepEqual([await history(0), await history(1), await history(9)], [undefined, ['second'], ['m', 'second']]);
});

test('0.3 and 0.1 reattach, each in its own words, to the reply from its start', async () => {
  const node = await shared();
  for (const [method, kind] of [
    ['message/stream', 'status-update'],
    ['tasks/sendSubscribe', undefined],
  ]) {
    const go = node.signal(`go-${kind}`);
    const { message } = sendAs01('mine', script({ say: 'one ' }, { wait: go.path }, { say: 'two' }));
    let id;
    for await (const item of node.stream(method, { id: 'mine', message: { ...message, messageId: 'm' } })) {
      id = item.taskId ?? item.id;
      if (item.artifact) break;
    }
    const items = [];
    for await (const item of node.stream('tasks/resubscribe', { id })) {
      items.push(item);
      go.raise();
    }
    assert.equal(items.map(({ artifact }) => artifact?.parts[0].text ?? '').join(''), 'one two');
    assert.deepEqual([items.at(-1).kind, items.at(-1).status.state, items.at(-1).final], [kind, 'completed', true]);
  }
});

test("a 0.1 id that is another task's real id does not hide that task", async () => {
  const node = await shared();
  const task = await sent(node, 'the first');
  assert.equal((await node.rpc('tasks/send', sendAs01(task.id, 'usurper'))).error.code, -32009);
  assert.deepEqual((await node.rpc('GetTask', { id: task.id })).result, task);
});

test('an agent reads a file that came with a prompt unasked, but not the rest of its HOME through a link there', async () => {
  const node = await shared();
  const params = send('hi');
  params.message.parts.push({ raw: 'aGk=', filename: 'a.txt' });
  const folder = `~/attachments/${(await node.rpc('SendMessage', params)).result.task.id}`;
  const read = await sent(
    node,
    script({ ask: `cat ${folder}/a.txt` }, { shell: `cat ${folder}/a.txt; ln -s ~/.gitconfig ${folder}/link` }),
  );
  assert.deepEqual(read.artifacts?.[0].parts, [{ text: '[yes]hi' }]);
  assert.equal((await sent(node, script({ ask: `cat ${folder}/link` }))).status.state, 'TASK_STATE_INPUT_REQUIRED');
});

test('a send to a node that is stopping is a 503 that says when to try again', async () => {
  const node = await start({ server: { shutdown_timeout: '1m' } });
  const [running, go] = [node.signal('running'), node.signal('go')];
  const last = sent(node, script({ mark: running.path }, { wait: go.path }));
  await running.raised();
  process.kill(node.pid, 'SIGTERM');
  const refusal = await until('a refusal', async () =>
    [await node.post('SendMessage', send('hi'))].find(({ ok }) => !ok),
  );
  const { error } = await refusal.json();
  assert.deepEqual(
    [refusal.status, refusal.headers.get('retry-after'), error.data[0].reason],
    [503, '5', 'NODE_STOPPING'],
  );
  go.raise();
  assert.equal((await last).status.state, 'TASK_STATE_COMPLETED');
  await node.exited;
});

test(
  'the example in docs/a2a.md gets a reply',
  async () => {
    const { result } = await runExample('a2a.md', await shared());
    assert.deepEqual(result.task.artifacts[0].parts, [{ text: 'echo: Hello' }]);
  },
  needsCurl,
);

test('a part with two contents is refused, and an empty text hides no file beside it', async () => {
  const node = await shared();
  const withPart = (part) =>
    node.rpc('SendMessage', send('', { parts: [part] }, { configuration: { historyLength: 1 } }));
  for (const part of [
    { text: 'a', raw: 'aGk=' },
    { text: 'a', data: 0 },
    { data: {}, raw: 'aGk=' },
    { file: { bytes: 'aGk=', uri: 'http://127.0.0.1:1/' } },
  ])
    assert.match((await withPart(part)).error?.message, /expected one content/);
  const { history } = (await withPart({ text: '', raw: 'aGk=', data: null })).result.task;
  assert.equal(history[0].parts[1].raw, 'aGk=');
});

test("what protobuf's JSON allows is taken, and a field of the wrong type is refused though it is not used", async () => {
  const node = await shared();
  const task = await sent(node, '', { parts: [{ data: null }] }, { configuration: { historyLength: '1' } });
  assert.deepEqual([task.artifacts[0].parts[0].text, task.history.length], ['echo: null', 1]);
  assert.equal((await node.rpc('ListTasks', { pageSize: '1' })).result.pageSize, 1);
  for (const params of [
    send('x', { metadata: 5 }),
    send('x', { referenceTaskIds: 'one' }),
    send('x', { extensions: [1] }),
    send('x', {}, { metadata: [] }),
    send('x', {}, { configuration: { acceptedOutputModes: 'text/plain' } }),
  ])
    assert.equal((await node.rpc('SendMessage', params)).error?.code, -32602, JSON.stringify(params));
});

test('a stream gives text and files in the order that the agent did', async () => {
  const node = await shared();
  const content = { type: 'image', data: 'aGk=', mimeType: 'image/png' };
  const { id } = await sent(
    node,
    script({ say: 'a' }, { update: { sessionUpdate: 'agent_message_chunk', content } }, { say: 'b' }),
  );
  const chunks = [];
  for await (const { artifact, append, lastChunk } of node.stream('tasks/resubscribe', { id }))
    if (artifact) chunks.push([artifact.parts[0].text ?? 'file', append, lastChunk]);
  assert.deepEqual(chunks, [
    ['a', false, false],
    ['file', false, true],
    ['b', true, true],
  ]);
});

test.run();
