import assert from 'node:assert/strict';
import { once } from 'node:events';
import { readFileSync, writeFileSync } from 'node:fs';
import { createServer } from 'node:http';
import { join } from 'node:path';
import { buffer } from 'node:stream/consumers';
import * as tar from 'tar';
import { parseConfig } from '../../src/config/load.ts';
import { createLan, namespaces } from '../support/namespaces.ts';
import { launch, MESH_TOKEN, OPERATOR_TOKEN, script, scripted, startMesh, startNode } from '../support/nodes.ts';
import { defer, perFile, tempDir, test, until } from '../support/suite.ts';
import { needsCurl, runExample } from './doc-example.ts';
import { startReceiver } from './webhook-receiver.ts';

const call = (url, token, body = undefined, headers = {}) =>
  fetch(url, {
    method: body ? 'POST' : 'GET',
    headers: { authorization: `Bearer ${token}`, 'content-type': 'application/json', ...headers },
    body: JSON.stringify(body),
  });

/** A stand-in for an acp-bridge node, with the bucket that it relays directories through. */
async function startBridge(post = call) {
  const [bucket, dialled, peers] = [new Map(), [], new Map()];
  const server = createServer(async (request, response) => {
    if (!request.url.startsWith('/bucket/')) dialled.push(request.url);
    if (request.method === 'PUT') bucket.set(request.url, await buffer(request));
    response.end(request.method === 'GET' ? bucket.get(request.url) : '');
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  defer(() => server.close().closeAllConnections());
  const host = `127.0.0.1:${server.address().port}`;
  const url = `http://${host}`;

  async function announce(seed) {
    const agent_card = { name: 'acp-bridge@old', url, skills: [{ id: 'kiro' }], extensions: { mesh_mode: 'public' } };
    const body = { agent_card, peers: [`${url}/another`], timestamp: Date.now() / 1000 };
    const reply = await (await post(`${seed}/a2a/announce`, MESH_TOKEN, body)).json();
    if (reply.error) throw new Error(JSON.stringify(reply.error));
    peers.set(
      reply.agent_card.url,
      reply.agent_card.skills.map(({ id }) => id),
    );
    return reply;
  }

  async function delegate(skill, text, directory = undefined) {
    const [peer] = [...peers].find(([, skills]) => skills.includes(skill));
    const params = { skill, message: { parts: [{ type: 'text', text }] } };
    if (directory) {
      bucket.set('/bucket/in', Buffer.concat([...tar.createSync({ cwd: directory, gzip: true }, ['.'])]));
      Object.assign(params, { workspace_in_url: `${url}/bucket/in`, workspace_out_url: `${url}/bucket/out` });
    }
    const body = { jsonrpc: '2.0', id: 1, method: 'tasks/send', params };
    const { result, error } = await (await post(`${peer}/a2a`, MESH_TOKEN, body, { 'x-a2a-hop': '1' })).json();
    if (error) throw Object.assign(new Error(error.message), error);
    if (directory) tar.extractSync({ cwd: directory, input: bucket.get('/bucket/out') });
    return (result.artifacts ?? []).flatMap(({ parts }) => parts.map((part) => part.text ?? '')).join('');
  }
  return { host, dialled, peers, announce, delegate };
}

const shared = perFile(async () => {
  const [bridge, receiver] = [await startBridge(), await startReceiver()];
  const silent = { command: process.execPath, acp_args: [join(process.cwd(), 'test/doors/parts-agent.mjs')] };
  const [a] = await startMesh({
    a: {
      agents: { bot: scripted(), claude: scripted(), silent },
      security: { allowed_private_targets: [receiver.host] },
    },
    b: { agents: { bot: scripted(), far: scripted() }, security: { allowed_private_targets: [bridge.host] } },
  });
  return { a, bridge, receiver };
});

test("a bridge announces, sees the mesh's agents, delegates with and without an archive, and is never dialled", async () => {
  const { a, bridge } = await shared();
  assert.deepEqual((await bridge.announce(a.url)).peers, []);
  assert.deepEqual([...bridge.peers], [[a.url, ['bot', 'claude', 'silent', 'far']]]);
  assert.equal(await bridge.delegate('bot', 'hello'), 'echo: hello');

  const directory = tempDir();
  writeFileSync(join(directory, 'notes'), 'from the bridge');
  assert.equal(
    await bridge.delegate('far', script({ shell: 'cat notes' }, { write: 'new', text: 'back' }), directory),
    'from the bridge',
  );
  assert.equal(readFileSync(join(directory, 'new'), 'utf8'), 'back');

  await assert.rejects(bridge.delegate('far', script({ say: 'half' }, { crash: 'out of cheese' })), {
    code: -32000,
    message: /cheese/,
  });
  bridge.peers.get(a.url).push('gone');
  await assert.rejects(bridge.delegate('gone', 'hello'), { code: -32601 });

  assert.equal((await call(`${a.url}/a2a/announce`, MESH_TOKEN, { agent_card: {} })).status, 400);
  assert.equal((await call(`${a.url}/a2a/announce`, OPERATOR_TOKEN, { agent_card: { url: 'x' } })).status, 401);
  assert.deepEqual([bridge.dialled, (await a.api('/a2a/peers')).peers.map(({ name }) => name)], [[], ['b']]);
});

// Runs on the bridge's host: posts its arguments there, and prints the status and the reply.
const POST = `const [url, token, body] = process.argv.slice(1);
const reply = await fetch(url, { method: 'POST', headers: { authorization: 'Bearer ' + token }, body });
console.log(JSON.stringify({ status: reply.status, body: await reply.json() }));`;

test(
  'a bridge on the LAN is served in the clear only if security.plaintext_from lists it, and never as the operator',
  async () => {
    const lan = await createLan();
    const [home, listed, unlisted] = [await lan.addHost(), await lan.addHost(), await lan.addHost()];
    const config = { server: { host: '0.0.0.0' }, security: { plaintext_from: [listed.address] } };
    const node = await startNode('a', { ...config, agents: { bot: scripted() } }, { prefix: home.prefix });
    const url = `http://${home.address}:${node.port}`;
    const from = (host) => async (to, token, body) => {
      const command = [process.execPath, '--input-type=module', '-e', POST, to, token, JSON.stringify(body)];
      const reply = JSON.parse((await launch([...host.prefix, ...command]).done).stdout);
      return Response.json(reply.body, { status: reply.status });
    };

    const bridge = await startBridge(from(listed));
    await bridge.announce(url);
    assert.deepEqual([...bridge.peers], [[url, ['bot']]]);
    assert.equal(await bridge.delegate('bot', 'hello'), 'echo: hello');
    assert.equal((await from(listed)(`${url}/jobs`, OPERATOR_TOKEN, { agent_name: 'bot', prompt: 'x' })).status, 403);
    await assert.rejects((await startBridge(from(unlisted))).announce(url), /security\.plaintext_from/);
    assert.equal((await from(unlisted)(`${url}/a2a`, MESH_TOKEN, {})).status, 403);
  },
  { needs: { namespaces } },
);

test('a bridge hears an error when the agent was refused and then said nothing', async () => {
  const { a, bridge } = await shared();
  await bridge.announce(a.url);
  await assert.rejects(bridge.delegate('silent', 'ask in silence'), {
    code: -32000,
    message: /no reply after "sudo reboot" was refused/,
  });
});

test('a job runs over a hop, can be read, and calls back with its result or in parts', async () => {
  const [{ a, receiver }, unlisted] = [await shared(), await startReceiver()];
  const before = (await a.api('/api/tasks')).length;
  const post = (prompt, more = {}) =>
    call(`${a.url}/jobs`, OPERATOR_TOKEN, { agent_name: 'far', prompt, callback_url: receiver.url, ...more });
  const read = async (id) => (await call(`${a.url}/jobs/${id}`, OPERATOR_TOKEN)).json();

  const go = a.signal('go');
  const tool = { sessionUpdate: 'tool_call', toolCallId: '1', title: 'Read a file', status: 'completed' };
  const started = await post(script({ update: tool }, { wait: go.path }, { say: 'done' }), {
    session_id: 's',
    cwd: '',
    callback_meta: { chat: 7 },
  });
  const { job_id, status, ...rest } = await started.json();
  assert.deepEqual(rest, { agent: 'far', session_id: 's' });
  await until('the job to run', async () => (await read(job_id)).status === 'running');
  assert.equal((await read(job_id)).result, undefined);
  go.raise();
  const [{ body }] = await receiver.heard(1);
  assert.deepEqual(body, { ...(await read(job_id)), chat: 7 });
  assert.deepEqual([body.status, body.result, body.error, body.tools], ['completed', 'done', '', ['Read a file']]);
  assert.ok(Math.abs(body.created_at - Date.now() / 1000) < 600 && body.duration >= 0);

  await post(script({ say: 'a🙂', times: 1000 }, { fail: 'on fire' }), { callback_meta: { format: 'generic' } });
  const parts = (await receiver.heard(3)).slice(1).map((each) => each.body);
  assert.deepEqual(
    parts.map(({ part, total_parts, status, message }) => [part, total_parts, status, message]),
    [
      [1, 2, 'failed', 'a🙂'.repeat(900)],
      [2, 2, 'failed', 'a🙂'.repeat(100)],
    ],
  );
  assert.match(parts[0].error, /on fire/);

  const unsafe = await post('hi', { callback_url: unlisted.url });
  assert.equal(unsafe.status, 400);
  assert.match((await unsafe.json()).error, /^unsafe callback_url: /);
  assert.equal((await call(`${a.url}/jobs/nothing`, OPERATOR_TOKEN)).status, 404);
  assert.equal((await a.api('/api/tasks')).length, before + 2);
});

test("a job's cwd travels, and its edits wait for `apply`", async () => {
  const { a: node } = await shared();
  const cwd = tempDir();
  writeFileSync(join(cwd, 'notes'), 'old');
  const body = { agent_name: 'bot', cwd, prompt: script({ shell: 'cat notes' }, { write: 'notes', text: 'new' }) };
  const { job_id } = await (await call(`${node.url}/jobs`, OPERATOR_TOKEN, body)).json();
  await node.finished(job_id);
  const { result, changes } = await (await call(`${node.url}/jobs/${job_id}`, OPERATOR_TOKEN)).json();
  assert.deepEqual([result, changes.status], ['old', 'waiting']);
  await node.cli(['apply', job_id]);
  assert.equal(readFileSync(join(cwd, 'notes'), 'utf8'), 'new');
});

test("a bridge's config loads, and the keys that mean something here take effect", () => {
  const text = `
server: { shutdown_timeout: 5, session_ttl_hours: 24, workspace_ttl_hours: 72 }
pool: { max_per_agent: 7, memory_limit_percent: 80, acquire_timeout: 60 }
sandbox: { blacklist: [/srv/private] }
webhook: { url: "http://gateway:18789/hook", token: "\${HOOK}", secret: "", format: openclaw, account_id: default, target: "channel:1" }
mesh: { enabled: true, mode: dual, seeds: ["http://old:18010"], pricing: { model: free } }
s3: { bucket: files }
agents:
  off: { enabled: false, command: x }
  cli: { enabled: true, mode: pty, command: x, args: [exec], idle_timeout: 90, max_duration: 600, metadata: { tags: [a] } }`;
  const { server, sandbox, webhook, mesh, agents, notices } = parseConfig(text, 'config.yaml', { HOOK: 'hook-token' });
  assert.deepEqual([server.shutdown_timeout, sandbox.blacklist, mesh.seeds], [5000, ['/srv/private'], ['old:18010']]);
  assert.deepEqual(webhook, { url: 'http://gateway:18789/hook', token: 'hook-token', secret: undefined });
  assert.deepEqual(
    agents.map((agent) => [agent.name, agent.mode, agent.max_tasks, agent.idle_timeout, agent.max_duration]),
    [['cli', 'command', 7, 90_000, 600_000]],
  );
  assert.equal(notices.filter((notice) => notice.includes('acp-bridge')).length, 1);
});

test(
  'the example in docs/acp-bridge.md starts a job',
  async () => {
    const { a: node } = await shared();
    const { job_id } = await runExample('acp-bridge.md', node);
    assert.equal((await node.finished(job_id)).reply, 'echo: Hello');
  },
  needsCurl,
);

test.run();
