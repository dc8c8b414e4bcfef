// Each door is sent valid requests with one thing spoilt. FUZZ_RUNS=all tries every such request, which takes minutes.
import assert from 'node:assert/strict';
import { once } from 'node:events';
import { inspect } from 'node:util';
import * as fc from 'fast-check';
import { Pool } from 'undici';
import { script, scripted, startNode } from '../support/nodes.ts';
import { makeProject } from '../support/project.ts';
import { defer, perFile, test } from '../support/suite.ts';
import { spoilers, validEditorCalls, validRequests, validToolCalls } from './requests.ts';
import { startReceiver } from './webhook-receiver.ts';

const IS_LONG = process.env.FUZZ_RUNS === 'all';
const patience = IS_LONG ? { timeout: 1_800_000 } : {};
const BODY_LIMIT = 1 << 20;

const sample = (arbitrary, numRuns) => fc.sample(arbitrary, { seed: 11, numRuns, plugins: [fc.unbiased()] });
const some = async (cases, count) => (IS_LONG ? cases : sample(fc.constantFrom(...cases), count));
const brief = (value) =>
  inspect(value, { depth: 5, maxArrayLength: 5 })
    .replace(/x{99,}/g, '…')
    .slice(0, 1000);
const escaped = (value) =>
  encodeURIComponent((typeof value === 'string' ? value : `${JSON.stringify(value)}`).toWellFormed());

/** The query's `:` stands for the path's. Node itself refuses a URL of over 16 KiB, with no body. */
function targetOf(path, query) {
  const { ':': param, ...rest } = typeof query === 'object' ? (query ?? {}) : {};
  const pairs = Object.entries(rest).map((pair) => pair.map(escaped).join('='));
  return `${path.replace(':', () => escaped(param))}?${pairs.join('&')}`.slice(0, 8000);
}

const edits = fc.tuple(fc.nat(), fc.nat(4), fc.uint8Array({ maxLength: 3 }));
function edited(value, [place, cut, added]) {
  const bytes = Buffer.from(JSON.stringify(value));
  const at = place % bytes.length;
  return Buffer.concat([bytes.subarray(0, at), added, bytes.subarray(at + cut)]);
}

const start = perFile(async () => {
  const receiver = await startReceiver();
  const node = await startNode('a', {
    agents: { bot: scripted({ heartbeat: true }, '--models', '--close') },
    security: { allowed_private_targets: [receiver.host] },
    limits: { request_body: BODY_LIMIT, subtasks: 1000 },
  });
  const message = { messageId: 'm', contextId: 'c', role: 'ROLE_USER', parts: [{ text: 'hi' }] };
  const { task } = (await node.rpc('SendMessage', { message })).result;
  const holder = await node.submit('bot', script({ whoami: true }, { wait: node.signal('never').path }));
  const [{ headers }] = JSON.parse((await node.task(holder.id, ({ reply }) => reply)).reply).servers;
  const toolsToken = headers[0].value.replace('Bearer ', '');
  const { cwd } = makeProject({ a: '' });
  const pool = new Pool(node.url);
  defer(() => pool.destroy());

  /** Fails on an internal error, or on a refusal that gives no reason. */
  async function send({ path, token, query }, given) {
    const accept = 'application/json, text/event-stream';
    const { statusCode, body } = await pool.request({
      ...(query ? { method: 'GET', path: targetOf(path, given) } : { method: 'POST', path, body: given }),
      headers: { authorization: `Bearer ${token}`, 'content-type': 'application/json', accept },
    });
    const reply = await body.text();
    const isRefusal = statusCode >= 400 || /^[^{]*\{[^{]*"error":\{/.test(reply);
    if (
      statusCode >= 500 ||
      /-32603|"internal"/.test(reply) ||
      (isRefusal && !/"(message|error)":"[^"]{2}/.test(reply))
    )
      assert.fail(`${path} answered ${brief(reply)} to ${brief(query ? given : String(given))}`);
    return reply;
  }
  return { node, cwd, send, requests: validRequests({ task: task.id, hook: receiver.url, cwd, toolsToken }) };
});

async function assertServes(node) {
  assert.equal((await node.run('bot', 'still here')).reply, 'echo: still here');
  const tasks = await node.api('/api/tasks?limit=10000');
  assert.deepEqual([...new Set(tasks.flatMap(({ error }) => (error?.code === 'internal' ? brief(error) : [])))], []);
}

test('every door takes a body and a nesting at their limits, and names the key for one past them', async () => {
  const { send, requests } = await start();
  const nested = (depth) => '['.repeat(depth) + ']'.repeat(depth);
  const posts = new Map(requests.filter(({ body }) => body).map((request) => [request.path, request]));
  for (const request of posts.values()) {
    const refusals = [];
    for (const body of [...[0, 1].map((over) => '{}'.padEnd(BODY_LIMIT + over)), ...[100, 101, 500_000].map(nested)])
      refusals.push(/limits\.(\w+)/.exec(await send(request, body))?.[1]);
    assert.deepEqual(refusals, [undefined, 'request_body', undefined, 'nesting', 'nesting'], request.path);
  }
});

test(
  'no spoilt request over HTTP gets an internal error or a refusal without a reason',
  async () => {
    const { node, send, requests } = await start();
    const cases = requests.flatMap((request) =>
      spoilers(request.query ?? request.body).map((spoil) => [request, spoil]),
    );
    for (const [request, spoil] of await some(cases, 250))
      await send(request, request.query ? spoil() : JSON.stringify(spoil()));
    // A changed byte in a URL or a path could name something else.
    const plain = requests.filter(({ body }) => body && !/http:|image_url|"cwd"/.test(JSON.stringify(body)));
    for (const [request, edit] of await sample(fc.tuple(fc.constantFrom(...plain), edits), IS_LONG ? 5000 : 100))
      await send(request, edited(request.body, edit));
    await assertServes(node);
  },
  patience,
);

/** `call` resolves to the reply, and fails on an internal error. */
function overStdio(node, ...args) {
  const { child } = node.launch([...args, '--no-workspace'], { input: null });
  const waiting = new Map();
  let [partial, count] = ['', 0];
  child.stdout.removeAllListeners('data').on('data', (text) => {
    const lines = (partial + text).split('\n');
    partial = lines.pop();
    for (const message of lines.map((line) => JSON.parse(line))) waiting.get(message.id)?.(message);
  });
  const died = once(child, 'exit').then(([code]) => ({ error: { code: -32603, message: `it exited with ${code}` } }));
  async function call(method, params) {
    const id = `call ${++count}`;
    child.stdin.write(`${JSON.stringify({ jsonrpc: '2.0', id, method, params })}\n`);
    const reply = await Promise.race([new Promise((resolve) => waiting.set(id, resolve)), died]);
    if (reply.error?.code === -32603 && (reply.error.data?.code ?? 'internal') === 'internal')
      assert.fail(`${method} answered ${brief(reply)} to ${brief(params)}`);
    return reply;
  }
  return { call, write: (bytes) => child.stdin.write(Buffer.concat([bytes, Buffer.from('\n')])) };
}

/** Params that are no object, or hold a wrong `_meta`, make no JSON-RPC request of it, so they may go unanswered. */
async function spoilCalls({ call, write }, valid) {
  const cases = valid.flatMap(({ method, params }) => spoilers(params).map((spoil) => [method, spoil]));
  for (const [method, spoil] of await some(cases, 60)) {
    const params = spoil();
    if (params?.constructor === Object && !('_meta' in params)) await call(method, params);
    else write(Buffer.from(JSON.stringify({ jsonrpc: '2.0', id: 1, method, params })));
  }
  for (const edit of await sample(edits, IS_LONG ? 2000 : 40))
    write(edited({ jsonrpc: '2.0', id: 1, ...valid[0] }, edit));
}

test("the editor's door outlasts spoilt calls, and then still takes a turn", async () => {
  const { node, cwd } = await start();
  const editor = overStdio(node, 'acp', 'bot');
  await editor.call('initialize', { protocolVersion: 1 });
  const { sessionId } = (await editor.call('session/new', { cwd, mcpServers: [] })).result;
  await spoilCalls(editor, validEditorCalls({ sessionId, cwd }));
  const { result } = await editor.call('session/prompt', { sessionId, prompt: [{ type: 'text', text: 'hi' }] });
  assert.deepEqual(result, { stopReason: 'end_turn' });
  await assertServes(node);
});

test('`a2a-mesh mcp` outlasts spoilt calls, and then still delegates', async () => {
  const { node } = await start();
  const tools = overStdio(node, 'mcp');
  const clientInfo = { name: 'test', version: '1' };
  await tools.call('initialize', { protocolVersion: '2025-06-18', capabilities: {}, clientInfo });
  await spoilCalls(tools, validToolCalls);
  const input = { agent: 'bot', prompt: 'hi', wait_seconds: 60 };
  const { result } = await tools.call('tools/call', { name: 'delegate', arguments: input });
  assert.equal(JSON.parse(result.content[0].text).reply, 'echo: hi');
  await assertServes(node);
});

test.run();
