// Each door against a plain A2A send, and work of ten times the size against a tenth of it. All go over a hop.
import assert from 'node:assert/strict';
import { once } from 'node:events';
import { createServer } from 'node:http';
import { createInterface } from 'node:readline';
import { text as textOf } from 'node:stream/consumers';
import { Pool } from 'undici';
import { MESH_TOKEN, OPERATOR_TOKEN, script, scripted, startMesh } from '../../test/support/nodes.ts';
import { defer, until } from '../../test/support/suite.ts';
import { callerOf, compare, INSTANT, medianTimeOf, timeOf } from './rig.ts';

const MOST_WAITING = 1000;
const user = (content) => ({ role: 'user', content });
const messageOf = (text, role = 'ROLE_USER') => ({ messageId: 'm', role, parts: [{ text }] });

async function startHook() {
  const server = createServer(async (request, response) => {
    server.emit('heard', await textOf(request));
    response.end();
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  defer(() => server.close().closeAllConnections());
  const host = `127.0.0.1:${server.address().port}`;
  const after = async (work) => (await Promise.all([once(server, 'heard'), work()]))[0][0];
  return { host, url: `http://${host}/`, after };
}

/** Each function sends a prompt through one door, and returns what came back. */
async function doorsOf(node, hook) {
  const pool = new Pool(node.url);
  defer(() => pool.destroy());
  async function post(path, token, value) {
    const accept = 'application/json, text/event-stream';
    const headers = { authorization: `Bearer ${token}`, 'content-type': 'application/json', accept };
    return (await pool.request({ path, method: 'POST', headers, body: JSON.stringify(value) })).body.text();
  }
  const rpc = (method, params) => ({ jsonrpc: '2.0', id: 1, method, params });
  const a2a = (method, role) => (text) =>
    post('/a2a', MESH_TOKEN, rpc(method, { skill: 'bot', message: messageOf(text, role) }));
  const chat = (messages, stream) => post('/v1/chat/completions', OPERATOR_TOKEN, { model: 'bot', messages, stream });

  const holder = await node.submit('holder', script({ whoami: true }, { hang: true }));
  const [{ headers }] = JSON.parse((await node.task(holder.id, ({ reply }) => reply)).reply).servers;
  const delegation = (prompt) => ({ name: 'delegate', arguments: { agent: 'bot', prompt, wait_seconds: 30 } });

  function overStdio(...args) {
    const { child } = node.launch(args, { input: null });
    const lines = createInterface({ input: child.stdout.removeAllListeners('data') })[Symbol.asyncIterator]();
    return async (method, params) => {
      child.stdin.write(`${JSON.stringify(rpc(method, params))}\n`);
      const said = [];
      do said.push((await lines.next()).value);
      while (JSON.parse(said.at(-1)).id !== 1);
      return said.join('');
    };
  }
  const [mcp, editor] = [overStdio('mcp', '--no-workspace'), overStdio('acp', 'bot', '--no-workspace')];
  await mcp('initialize', { protocolVersion: '2025-06-18', capabilities: {}, clientInfo: { name: 'a', version: '1' } });
  await editor('initialize', { protocolVersion: 1 });
  const { sessionId } = JSON.parse(await editor('session/new', { cwd: node.userHome, mcpServers: [] })).result;

  return {
    chat,
    plain: a2a('SendMessage'),
    others: {
      'A2A 1.0, streamed': a2a('SendStreamingMessage'),
      'A2A 0.3': a2a('message/send', 'user'),
      'A2A 0.1, streamed': a2a('tasks/sendSubscribe'),
      OpenAI: (text) => chat([user(text)], false),
      'OpenAI, streamed': (text) => chat([user(text)], true),
      'a job and its webhook': (prompt) =>
        hook.after(() => post('/jobs', OPERATOR_TOKEN, { agent_name: 'bot', prompt, callback_url: hook.url })),
      'MCP in a task': (text) => post('/mcp', headers[0].value.slice(7), rpc('tools/call', delegation(text))),
      'MCP over stdio': (text) => mcp('tools/call', delegation(text)),
      'an editor': (text) => editor('session/prompt', { sessionId, prompt: [{ type: 'text', text }] }),
    },
  };
}

const row = (name, bound, ours, theirs, rounds = 3) =>
  compare(name, { target: `<= ${bound}`, unit: 'ms', rounds, warmUp: rounds > 1 }, ours, theirs);
const measured = (name, bound, ours, theirs) =>
  row(
    name,
    bound,
    () => ours,
    () => theirs,
    1,
  );
const tenfold = (name, size, timeAt, rounds) =>
  row(
    `${name}, against a tenth`,
    12,
    () => timeAt(size),
    () => timeAt(size / 10),
    rounds,
  );

async function prompts({ plain, others, chat }) {
  const time = (send, text, count) => () =>
    medianTimeOf(count, async () => assert.ok((await send(text)).includes('the end'), 'a reply was wrong'));
  const [short, long] = ['the end', `${'x'.repeat(10_000_000)} the end`];
  for (const [name, send] of Object.entries(others))
    await row(`${name}, against a plain send`, 4, time(send, short, 15), time(plain, short, 15));
  const plainly = await time(plain, long, 3)();
  await measured('a plain send of 10 MB, against 1 MB', 12, plainly, await time(plain, long.slice(-1e6), 3)());
  // The older dialects share their code with 1.0, and each of these takes a second.
  for (const [name, send] of Object.entries(others).filter(([name]) => !/^A2A 0|^OpenAI$/.test(name)))
    await measured(`${name}, 10 MB`, 2.5, await time(send, long, 1)(), plainly);
  const turn = [user('x'.repeat(500)), { role: 'assistant', content: 'y'.repeat(500) }];
  await tenfold('a chat of 2,000 turns', 2000, (turns) =>
    time((text) => chat([...Array(turns).fill(turn).flat(), user(text)], false), short, 1)(),
  );
}

async function pipelines(node) {
  for (const kind of ['sequence', 'parallel']) {
    const time = (count) =>
      timeOf(async () => {
        const text = JSON.stringify({ [kind]: Array(count).fill({ agent: 'bot', prompt: 'hello' }) });
        const { reply } = await node.finished((await node.api('/api/pipelines', { text })).id);
        assert.equal(reply.match(/^hello$/gm).length, count);
      });
    await time(30);
    await tenfold(`a ${kind} of 300 steps`, 300, time, 1);
  }
}

async function approvals(node, plain) {
  const ask = () => node.submit('asker', script({ ask: 'make' }));
  async function roundTrip() {
    const params = { skill: 'asker', message: messageOf(script({ ask: 'make' })) };
    const { task } = (await node.rpc('SendMessage', params)).result;
    await node.api(`/api/approvals/${task.status.message.parts[1].data.approval}`, { allow: true });
    assert.equal((await node.finished(task.id)).reply, '[yes]');
  }
  const trips = () => medianTimeOf(15, roundTrip);
  await row('a task with an approval, against a plain send', 8, trips, () => medianTimeOf(15, () => plain('hello')));

  const feed = async () => {
    const lines = await node.client.open('/api/feed');
    await once(createInterface({ input: lines }), 'line');
    lines.destroy();
  };
  await asItGrows(
    '1,000 waiting approvals',
    MOST_WAITING,
    ask,
    {
      'the list of approvals': [12, () => node.api('/api/approvals')],
      "the dashboard's feed": [12, feed],
      'one more approval': [3, roundTrip],
    },
    (count) => until('the questions', async () => (await node.api('/api/status')).tasks.approvals === count),
  );
}

/** Times each of `reads` after a tenth of `size` calls of `add`, and again after all of them. */
async function asItGrows(what, size, add, reads, settle = undefined) {
  const times = [];
  let made = 0;
  for (const count of [size / 10, size]) {
    for (; made < count; made += 25) await Promise.all(Array.from({ length: 25 }, add));
    await settle?.(count);
    for (const [, read] of Object.values(reads)) times.push(await medianTimeOf(9, read));
  }
  for (const [index, [name, [bound]]] of Object.entries(reads).entries())
    await measured(`${name}, with ${what}, against a tenth`, bound, times[index + times.length / 2], times[index]);
}

async function history(node) {
  const { call, send } = callerOf(node);
  const turn = () => call('SendMessage', { skill: 'bot', message: { ...messageOf('hello'), contextId: 'long' } });
  const { id } = (await turn()).task;
  await asItGrows('a conversation of 500 turns', 500, turn, {
    'one more turn': [2, turn],
    "the dashboard's outline": [3, () => node.api(`/api/tasks/${id}/outline`)],
  });
  await asItGrows('2,500 more tasks', 2500, () => send('hello'), {
    "the dashboard's list": [2, () => node.api('/api/search')],
    'a search that finds nothing': [12, () => node.api('/api/search?q=nowhere')],
  });
}

export async function doors() {
  const hook = await startHook();
  const [node] = await startMesh({
    near: {
      mesh: { default_agent: 'bot' },
      agents: { holder: scripted() },
      security: { allowed_private_targets: [hook.host] },
      limits: { subtasks: 1000 },
    },
    far: { agents: { bot: INSTANT, asker: scripted({ permissions: 'ask', max_tasks: MOST_WAITING + 1 }) } },
  });
  const all = await doorsOf(node, hook);
  await prompts(all);
  await pipelines(node);
  await history(node);
  await approvals(node, all.plain);
}
