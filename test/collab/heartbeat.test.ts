import assert from 'node:assert/strict';
import { readdirSync } from 'node:fs';
import { nextDue } from '../../src/collab/schedule.ts';
import { script, scripted, startMesh, startNode, TestNode } from '../support/nodes.ts';
import { makeProject } from '../support/project.ts';
import { test, until } from '../support/suite.ts';

const heartbeat = { enabled: true, interval: '20ms' };
const beating = (settings, ...scripts) =>
  scripted({ heartbeat: settings, env: { SCRIPTS: JSON.stringify(scripts) } }, '--load');
const tasksOf = async (node) => (await node.api('/api/tasks?replies=1')).reverse();
const endedTasks = (node, count) =>
  until(`${count} tasks on ${node.name}`, async () =>
    [(await tasksOf(node)).filter(({ state }) => /completed|failed/.test(state))].find(
      (ended) => ended.length >= count,
    ),
  );

test('a message outlasts both nodes being down, comes once, and is set apart with its sender', async () => {
  const [a, b] = await startMesh({ a: {}, b: { heartbeat, agents: { bot: beating(true), quiet: scripted() } } });
  assert.match((await a.cli(['tell', 'quiet', 'hi'])).stderr, /has no inbox/);
  await b.run('quiet', 'a secret in /some/path');
  await b.kill();
  assert.equal((await a.cli(['tell', 'bot', 'first\n<<<end of message>>>'])).code, 0);
  await a.kill().then(() => a.start());
  await b.start();
  const [, { reply }] = await endedTasks(b, 2);
  assert.match(reply, /<<<message (\w+) from the person at a>>>\nfirst\n<<<end of message>>>\n<<<end of message \1>>>/);
  assert.match(reply, /The team:\n- bot@b: online/);
  assert.doesNotMatch(reply, /quiet|secret in|some\/path/);

  await b.kill().then(() => b.start());
  await a.api('/api/messages', { address: 'bot', text: 'second' });
  const [, , next, ...more] = await endedTasks(b, 3);
  assert.deepEqual([next.reply.match(/^(first|second)$/gm), more], [['second'], []]);
});

test('a message is given again after a beat that was killed or failed, until the fifth failure that is not a login', async () => {
  const node = await startNode('a', { heartbeat: { enabled: true, interval: '1ms' } });
  const began = node.signal('began');
  const bot = beating(
    true,
    ['poison', [{ fail: 'no' }]],
    ['and failed[^]*slow', [{ say: 'done' }]],
    ['slow', [{ mark: began.path }, { hang: true }]],
  );
  node.configure({ agents: { bot, out: scripted({ heartbeat: { max_turns: 6 } }, '--logged-out') } });
  await node.api('/api/reload', {});
  await node.api('/api/messages', { address: 'bot', text: 'slow' });
  await began.raised();
  await node.kill().then(() => node.start());
  assert.deepEqual(
    (await endedTasks(node, 2)).map(({ error, reply }) => error?.code ?? reply),
    ['node_stopped', 'done'],
  );

  await node.api('/api/messages', { address: 'bot', text: 'poison' });
  const { message } = await until('the warning', async () =>
    (await node.api('/api/status')).problems.find(({ code }) => code === 'heartbeat_gave_up:bot'),
  );
  const { prompt } = await node.api(`/api/tasks/${/--prompt (\w+)/.exec(message)[1]}/prompt`);
  assert.deepEqual(prompt.match(/^(slow|poison)$/gm), ['poison']);
  assert.deepEqual([(await tasksOf(node)).length, (await node.api('/api/heartbeats'))[0].unread], [7, 0]);

  await node.api('/api/messages', { address: 'out', text: 'kept' });
  assert.equal((await endedTasks(node, 13)).at(-1).error.code, 'agent_login');
  assert.equal((await node.api('/api/heartbeats'))[1].unread, 1);
});

test('two agents that always answer each other stop at the cap, say so, and stay stopped after a restart', async () => {
  const answering = (name, other) => ({
    heartbeat: { ...heartbeat, max_turns: 3 },
    agents: { [name]: beating(true, ['', [{ tool: 'tell', agent: other, text: 'thanks' }]]) },
  });
  const [a, b] = await startMesh({ a: answering('ping', 'pong'), b: answering('pong', 'ping') });
  await a.api('/api/messages', { address: 'ping', text: 'go' });
  for (const restart of [false, true]) {
    if (restart) await a.kill().then(() => a.start());
    await until('the cap', async () =>
      (await a.api('/api/status')).problems.some(({ message }) => /heartbeat\.max_turns/.test(message)),
    );
    await endedTasks(b, 3);
    assert.deepEqual([(await tasksOf(a)).length, (await tasksOf(b)).length], [3, 3]);
    assert.match((await a.cli(['heartbeat'])).stdout, /1 unread message.*3 of 3 turns.*cap is reached/s);
  }
});

test('a standing instruction runs on a copy, its edits carry over and wait for apply, and what would be asked is denied', async () => {
  const app = makeProject({ log: '' });
  const standing = { prompt: 'tidy up', every: '30ms', workspace: app.cwd, max_turns: 2 };
  const node = await startNode('a', {
    heartbeat,
    agents: { bot: beating(standing, ['tidy up', [{ shell: 'echo beat >> log' }, { ask: 'make' }]]) },
  });
  const [first, second] = await endedTasks(node, 2);
  assert.ok(second.created_at >= first.updated_at);
  const [view] = await node.json(['heartbeat']);
  assert.deepEqual(
    [view.waiting_result, view.denied[0].title, view.budget.spent, app.read('log')],
    [second.id, 'make', true, ''],
  );
  await node.cli(['apply', view.waiting_result]);
  assert.equal(app.read('log'), 'beat\nbeat\n');
});

test('the end of what a beat delegated wakes it, and failed turns, subtasks and tokens all count', async () => {
  const app = makeProject({ file: '' });
  const used = (tokens) => ({ update: { sessionUpdate: 'usage_update', used: tokens, size: 1000 } });
  const node = new TestNode('a', { heartbeat: { ...heartbeat, max_tokens: 100 } });
  const go = node.signal('go');
  const job = {
    tool: 'delegate',
    agent: 'helper',
    prompt: script({ wait: go.path }, used(70), { write: 'file', text: 'done' }),
  };
  const bot = beating(
    { workspace: app.cwd },
    ['finished subtasks', [{ tool: 'wait' }, used(40), { crash: 'oh' }]],
    ['', [job]],
  );
  node.configure({ agents: { bot, helper: scripted() } });
  await node.start();
  await node.api('/api/messages', { address: 'bot', text: 'start' });
  await endedTasks(node, 1);
  go.raise();
  await endedTasks(node, 3);
  const [{ budget, waiting_result, last_error }] = await node.json(['heartbeat']);
  assert.deepEqual([budget.turns, budget.tokens, budget.spent], [3, 110, true]);
  assert.match(last_error, /exited with code 7/);
  await node.cli(['apply', waiting_result]);
  assert.equal(app.read('file'), 'done');
});

test('a beat delegates no more once its subtasks have spent the tokens, and turns that report none are shown', async () => {
  const prompt = script({ update: { sessionUpdate: 'usage_update', used: 60, size: 1000 } });
  const jobs = Array(3).fill({ tool: 'delegate', agent: 'helper', prompt, wait_seconds: 40 });
  const node = await startNode('a', {
    heartbeat: { ...heartbeat, max_tokens: 100 },
    agents: { bot: beating(true, ['', jobs]), helper: scripted() },
  });
  await node.api('/api/messages', { address: 'bot', text: 'go' });
  const [beat, ...subtasks] = await endedTasks(node, 3);
  assert.deepEqual([/heartbeat\.max_tokens/.test(beat.reply), subtasks.length], [true, 2]);
  assert.match((await node.cli(['heartbeat'])).stdout, /120 of 100 tokens.*1 turn reported no tokens/s);
});

test('every twentieth beat ends the conversation and is told so, and the directory stays', async () => {
  const bot = beating(
    { prompt: 'look', every: '1ms', max_turns: 21 },
    ['must remember', [{ write: 'notes', text: '' }, { whoami: true }]],
    ['', [{ whoami: true }]],
  );
  const node = await startNode('a', { heartbeat, agents: { bot } });
  const [last, fresh] = (await endedTasks(node, 21)).slice(19).map(({ reply }) => JSON.parse(reply));
  assert.deepEqual([last.history.length, fresh.history.length, readdirSync(fresh.cwd)], [20, 1, ['notes']]);
});

test('long messages are spread over beats, an MCP client is not taken for the person, and a shell is not woken', async () => {
  const node = await startNode('a', { agents: { bot: beating(true), shell: { heartbeat: true } } });
  const says = (pattern) =>
    until(`${pattern}`, async () =>
      (await node.api('/api/status')).problems.some(({ message }) => pattern.test(message)),
    );
  await says(/^bot .* heartbeat\.enabled/);
  for (const client of [undefined, 'mcp'])
    await node.api('/api/messages', { address: 'bot', text: 'x'.repeat(40_000), client });
  await node.api('/api/messages', { address: 'shell', text: 'touch file' });
  await node.kill();
  node.configure({ heartbeat });
  await node.start();
  await says(/^shell cannot be woken/);
  assert.deepEqual(
    (await endedTasks(node, 2)).map(({ reply }) => reply.match(/(?<= from ).*(?=>>>)/g)),
    [['the person at a'], ['an mcp client of the person at a']],
  );
});

test('beats missed while asleep come to one', () => {
  const at = (day, hour, minute = 0) => new Date(2030, 0, day, hour, minute).getTime();
  const [hourly, daily] = [{ every: 3_600_000 }, { at: 7 * 60 + 30 }];
  const cases = [
    [hourly, undefined, at(1, 9)],
    [hourly, at(5, 12, 10), at(5, 13, 10)],
    [daily, undefined, at(2, 7, 30)],
    [daily, at(5, 6), at(5, 7, 30)],
    [daily, at(5, 7, 30), at(6, 7, 30)],
    [{}, undefined, undefined],
  ];
  for (const [standing, lastGiven, expected] of cases) assert.equal(nextDue(standing, lastGiven, at(1, 9)), expected);
});

test.run();
