import assert from 'node:assert/strict';
import { mkdirSync, readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { processesIn, script, scripted, startNode } from '../support/nodes.ts';
import { makeProject } from '../support/project.ts';
import { perFile, tempDir, test, until } from '../support/suite.ts';
import { confined } from './launching.ts';

const ME = script({ whoami: true });
const whoami = async (node, agent = 'bot', more = {}) => JSON.parse((await node.run(agent, ME, more)).reply);

const shared = perFile(async () => {
  const [directory, geminis] = [tempDir(), tempDir()];
  const agents = {
    bot: scripted(),
    gemini: scripted({ preset: 'gemini', working_dir: geminis }),
    shielded: scripted({ preset: 'gemini' }),
    closing: scripted({}, '--load', '--close'),
    hasty: scripted({ idle_timeout: 2, max_duration: 5 }),
    homely: scripted({ working_dir: directory }),
    lost: scripted({ working_dir: join(directory, 'no') }),
    choosy: scripted({}, '--models', '--load'),
    single: scripted({ working_dir: tempDir() }, '--one-id'),
  };
  return { node: await startNode('a', { agents }), directory, geminis };
});
const crowded = perFile(() =>
  startNode('a', { agents: { bot: scripted(), other: scripted() }, pool: { max_processes: 1 } }),
);
let signals = 0;
const newSignals = (node) => [1, 2, 3].map(() => node.signal(`signal-${signals++}`));

test('an idle process is shut down, and a conversation that cannot be loaded says so', async () => {
  const node = await startNode('a', { agents: { bot: scripted() }, pool: { idle_shutdown: '200ms' } });
  const first = await node.run('bot', 'hello');
  await until('the idle agent to go', () => readdirSync(join(node.home, 'scratch/bot')).length === 0);
  assert.deepEqual(processesIn(join(node.home, 'scratch')), []);
  const second = await node.run('bot', 'again', { continue: first.id });
  assert.equal(second.reply, 'echo: again');
  assert.match(
    (await node.events(second.id)).find(({ type }) => type === 'notice').text,
    /could not load the earlier conversation/,
  );
});

test('at pool.max_processes an idle process makes room, and a busy one is waited for', async () => {
  const node = await crowded();
  const [began, go] = newSignals(node);
  const before = await whoami(node);
  const busy = await node.submit('bot', script({ mark: began.path }, { wait: go.path }));
  await began.raised();
  const waiting = await node.submit('other', 'hello');
  go.raise();
  assert.equal((await node.finished(busy.id)).state, 'completed');
  assert.equal((await node.finished(waiting.id)).reply, 'echo: hello');
  assert.notEqual((await whoami(node)).instance, before.instance);
});

test('a cancel retires a shared process without disturbing its other tasks', async () => {
  const { node } = await shared();
  const [began, go] = newSignals(node);
  const spared = await node.submit('bot', script({ mark: began.path }, { wait: go.path }, { whoami: true }));
  const doomed = await node.submit('bot', script({ mark: began.path }, { wait: go.path }));
  await began.raised(2);
  await node.api(`/api/tasks/${doomed.id}/cancel`, {});
  const fresh = await whoami(node);
  go.raise();
  const { state, reply } = await node.finished(spared.id);
  assert.equal(state, 'completed');
  assert.notEqual(JSON.parse(reply).instance, fresh.instance);
});

test('a shared process is replaced when settings appear, but not under a running task', async () => {
  const { node, geminis: directory } = await shared();
  const [began, go] = newSignals(node);
  const trust = script({ shell: 'echo $GEMINI_CLI_TRUST_WORKSPACE' });
  const busy = await node.submit('gemini', script({ mark: began.path }, { wait: go.path }, ...JSON.parse(trust)));
  await began.raised();
  writeFileSync(join(directory, '.env'), '');
  assert.match((await node.run('gemini', trust)).error.message, /\.env appeared .* Run the task again/);
  assert.equal((await node.run('gemini', trust)).reply, 'false\n');
  go.raise();
  assert.equal((await node.finished(busy.id)).reply, 'true\n');

  const { instance } = await whoami(node, 'gemini');
  assert.equal((await whoami(node, 'gemini')).instance, instance);
  mkdirSync(join(directory, '.gemini'));
  assert.notEqual((await whoami(node, 'gemini')).instance, instance);
});

test(
  "settings that are hidden cost no restart, and each task's git passes over them",
  async () => {
    const { node } = await shared();
    const workspace = makeProject({ '.gemini/settings.json': '{}', 'a.txt': '' }).cwd;
    const look = async () =>
      (
        await node.run('shielded', script({ shell: 'ls -A .gemini; git status --short' }, { whoami: true }), {
          workspace,
        })
      ).reply;
    const [first, second] = [JSON.parse(await look()), JSON.parse(await look())];
    assert.equal(second.instance, first.instance);
  },
  confined,
);

test('prompts in one conversation take turns', async () => {
  const { node } = await shared();
  const [go] = newSignals(node);
  const first = await node.submit('bot', script({ wait: go.path }));
  const second = await node.submit('bot', ME, { continue: first.id });
  await node.run('bot', 'another conversation is not held up');
  assert.equal((await node.api(`/api/tasks/${second.id}`)).state, 'submitted');
  go.raise();
  assert.equal(JSON.parse((await node.finished(second.id)).reply).history.length, 2);
});

test('idle sessions are closed when the agent can load them again', async () => {
  const { node } = await shared();
  const first = await node.run('closing', 'first');
  for (let count = 0; count < 20; count++) await node.run('closing', 'filler');
  const { sessions, history } = await whoami(node, 'closing', { continue: first.id });
  assert.deepEqual([sessions, history[0]], [9, 'first']);
});

test('an open tool call stops the silence clock', async () => {
  const { node } = await shared();
  const call = { sessionUpdate: 'tool_call', toolCallId: '1', title: 'train', status: 'in_progress' };
  assert.match(
    (await node.run('hasty', script({ update: call }, { hang: true }))).error.message,
    /agents\.hasty\.max_duration/,
  );
});

test('an agent runs in its working_dir, and a missing one is named', async () => {
  const { node, directory } = await shared();
  await node.run('homely', script({ write: 'note', text: 'hi' }));
  assert.equal(readFileSync(join(directory, 'note'), 'utf8'), 'hi');
  assert.match((await node.run('lost', 'hi')).error.message, /agents\.lost\.working_dir/);
});

test('the model is set again after a load, and an unknown one fails before the prompt', async () => {
  const { node } = await shared();
  const first = await node.run('choosy', 'hello', { model: 'Large' });
  assert.equal(first.model, 'large');
  await node.run('choosy', script({ crash: 'gone' }));
  assert.equal((await whoami(node, 'choosy', { continue: first.id })).model, 'large');
  const unknown = await node.run('choosy', 'hello', { model: 'huge' });
  assert.deepEqual([unknown.reply, unknown.error.message], ['', 'choosy has no model huge. Choose from small, large.']);
});

test('a process whose tasks always overlap still makes room for another agent', async () => {
  const node = await crowded();
  const [began, first, second] = newSignals(node);
  await node.submit('bot', script({ mark: began.path }, { wait: first.path }));
  await began.raised();
  const { id } = await node.submit('other', 'hello');
  await node.task(id, ({ notices }) => /pool\.max_processes/.test(notices[0]));
  await node.submit('bot', script({ wait: second.path }));
  first.raise();
  assert.equal((await node.finished(id)).reply, 'echo: hello');
});

test("a session id that comes round again never leads into another conversation's session", async () => {
  const { node } = await shared();
  const alice = await node.run('single', 'alice');
  await node.run('single', script({ crash: 'gone' }));
  await node.run('single', "bob's secret");
  const again = await node.run('single', ME, { continue: alice.id });
  assert.deepEqual([JSON.parse(again.reply).history, again.notices.length], [[ME], 1]);

  const [began, go] = newSignals(node);
  await node.submit('single', script({ mark: began.path }, { wait: go.path }));
  await began.raised();
  assert.match((await node.run('single', 'at the same time')).error.message, /one session id/);
});

test.run();
