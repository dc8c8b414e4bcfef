// A member whose replies are damaged. The real node must stay up, log no error and not spin. FUZZ_RUNS makes it longer.
import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import { randomUUID } from 'node:crypto';
import { readdirSync } from 'node:fs';
import { join } from 'node:path';
import * as fc from 'fast-check';
import { z } from 'zod';
import { MeshError } from '../../src/base/errors.ts';
import { MESH_TOKEN, startNode, TestNode } from '../support/nodes.ts';
import { makeProject } from '../support/project.ts';
import { perFile, succeeds, tempDir, test, until } from '../support/suite.ts';
import { check, damaged } from './damage.ts';
import { Network } from './nodes.ts';

const MOST_CALLS = 50;
const agents = { say: { mode: 'command', command: 'echo' } };

/** A real node and a mock member, which answers each method and stream with whatever `answers` holds at the time. */
async function pair(config = {}) {
  const mock = await new Network().start('mock', { token: MESH_TOKEN });
  const answers = {};
  for (const method of ['task.start', 'task.events', 'task.cancel', 'task.files', 'task.wanted'])
    mock.mesh.handle(method, z.unknown(), (params) => answers[method](params));
  for (const name of ['task.result', 'task.file'])
    mock.mesh.handleStream(name, z.unknown(), (_, __, stream) => answers[name](stream));
  const node = await startNode('real', { agents, mesh: { seeds: [mock.address] }, ...config });
  await node.sees('mock');
  /** Runs a task that gets `pages` in turn. After the last, it gets that one for ever. */
  async function play(pages, more = {}) {
    let calls = 0;
    answers['task.start'] = answers['task.events'] = () => {
      if (++calls > MOST_CALLS) throw new MeshError('rate_limited', 'The origin spins.');
      return pages[Math.min(calls, pages.length) - 1];
    };
    const task = await node.run('echo@mock', 'x', more);
    assert.ok(calls <= MOST_CALLS, 'the origin asked again and again');
    return task;
  }
  const stillServes = async () => assert.equal((await node.run('say', 'here')).reply, 'here\n');
  return { mock, node, answers, play, stillServes };
}
const world = perFile(pair);

const numbered = (...events) => events.map((event, index) => ({ seq: index + 1, at: 1, ...event }));
const STARTED = { type: 'started', prompt: 'x', permissions: 'auto', directory: '/' };
const ENDED = { type: 'ended', state: 'completed' };
const approval = { id: 'a'.repeat(12), title: 't', detail: 'd', reason: 'r', choices: ['c'], asker: 'a@b' };
const LOG = numbered(
  STARTED,
  { type: 'text', text: 'one ' },
  { type: 'approval', approval },
  { type: 'decision', approval: approval.id, title: 't', allowed: false, reason: 'r' },
  { type: 'file', name: 'f', media_type: 'application/json', bytes: 'e30=' },
  { type: 'text', text: 'two' },
  { ...ENDED, outputs: [{ path: 'o', bytes: 1 }], usage: { tokens: 1 }, exit_code: 0, kept: false },
);

function assertBlamed({ error }) {
  assert.equal(error.code, 'bad_result');
  assert.match(error.message, /^mock sent /);
}

test('a damaged, shuffled or repeated log ends its task, with the whole reply or an error', async () => {
  const { play, stillServes } = await world();
  const whole = [LOG.slice(0, 2), LOG.slice(2, 5), LOG.slice(5)];
  const pages = fc.oneof(
    { weight: 3, arbitrary: damaged(whole).filter((value) => Array.isArray(value) && value.length > 0) },
    fc.array(fc.shuffledSubarray(LOG, { minLength: 1 }), { minLength: 1, maxLength: 3 }),
    fc.array(fc.constantFrom(...whole), { minLength: 1, maxLength: 4 }),
  );
  const holds = async (given) => {
    const task = await play(given);
    if (task.state !== 'completed') return assertBlamed(task);
    const texts = given.flat().filter((entry) => entry?.type === 'text');
    assert.equal(task.reply, [...new Set(texts)].map(({ text }) => text).join(''));
  };
  await check(pages, holds, 3);
  assert.equal((await play(whole)).reply, 'one two');
  await stillServes();
});

test('an empty page for ever, or one longer than any node sends, fails its task at once', async () => {
  const { play } = await world();
  const files = Array(20_000).fill({ type: 'file' });
  for (const pages of [[[]], [numbered(STARTED), []], [numbered(...files, ENDED)]]) assertBlamed(await play(pages));
});

test('a very long event, and a page of thousands, are taken whole', async () => {
  const { play } = await world();
  const texts = ['x'.repeat(8 << 20), ...Array(5000).fill('y')];
  const task = await play([numbered(STARTED, ...texts.map((text) => ({ type: 'text', text })), ENDED)]);
  assert.ok(task.reply === texts.join(''));
});

/** A project, and a sound result for it with its pack. */
function makeResult() {
  const [project, other] = [makeProject({ 'a.txt': 'a' }), makeProject({ 'a.txt': 'changed' })];
  const pack = execFileSync('git', ['pack-objects', '--revs', '--stdout', '-q'], { cwd: other.cwd, input: 'HEAD\n' });
  const result = { version: 1, commit: other.git('rev-parse', 'HEAD').trim(), tip: null };
  return { project, pack, result, place: { cwd: project.cwd, workspace: true } };
}

test('a result that is empty, cut, spoilt, too long or unasked for fails its task, and changes no file', async () => {
  const { answers, play, stillServes } = await world();
  const { project, pack, result, place } = makeResult();
  const receive = (bytes, named, where = place) => {
    answers['task.result'] = (stream) => void stream.end(bytes);
    return play([numbered(STARTED, { ...ENDED, result: named })], where);
  };
  const spoilt = fc.oneof(
    fc.nat(pack.length - 1).map((length) => pack.subarray(0, length)),
    fc.nat(pack.length - 1).map((at) => Buffer.from(pack).fill(pack[at] ^ 0x55, at, at + 1)),
  );
  const refused = async (...args) => {
    const { state, changes, error } = await receive(...args);
    assert.deepEqual([state, changes], ['failed', null]);
    assert.match(error.message, /result was refused|took no tree/);
  };
  await check(spoilt, (bytes) => refused(bytes, result), 0.2);
  for (const bytes of [Buffer.alloc(0), Buffer.alloc(16 << 20)]) await refused(bytes, result);
  for (const id of ['f'.repeat(40), 'f'.repeat(64)]) {
    await refused(pack, { ...result, commit: id });
    await refused(pack, { ...result, tip: id });
  }
  await refused(pack, result, {});
  assert.equal((await receive(pack, result)).changes.status, 'waiting');
  assert.equal(project.git('status', '--porcelain'), '');
  await stillServes();
});

test('a result that breaks off each time is asked for less and less often, and still comes home', async () => {
  const { answers, play } = await world();
  const [{ pack, result, place }, asked] = [makeResult(), []];
  answers['task.result'] = (stream) => void (asked.push(performance.now()) < 6 ? stream.destroy() : stream.end(pack));
  assert.equal((await play([numbered(STARTED, { ...ENDED, result })], place)).changes.status, 'waiting');
  assert.ok(asked[5] - asked[4] > 700, `the last pause was ${asked[5] - asked[4]} ms`);
});

test('a damaged list of files is refused, or names only paths inside the tree', async () => {
  const { node, answers, play } = await world();
  const { id } = await play([numbered(STARTED, ENDED)]);
  const file = { path: 'out/a', bytes: 1, modified: 1, executable: false };
  await check(damaged([file]), async (files) => {
    answers['task.files'] = () => files;
    const listed = await node.api(`/api/tasks/${id}/files?glob=*`).catch((error) => ({ error }));
    if (listed.error) assertBlamed(listed);
    else for (const { path } of listed) assert.doesNotMatch(path, /^\/|^$|\0|(^|\/)\.\.(\/|$)/);
  });

  const to = tempDir();
  answers['task.files'] = () => [file];
  for (const bytes of ['', 'x', 'x'.repeat(33), Buffer.alloc(8 << 20)]) {
    answers['task.file'] = (stream) => void stream.end(bytes);
    assert.equal((await node.cli(['fetch', id, '*', '--to', to])).code, 1);
    assert.deepEqual(readdirSync(join(to, 'out')), []);
  }
});

test('an executor keeps a task while its origin answers task.wanted with nonsense or not at all, and no longer', async () => {
  const { mock, node, answers } = await pair({ limits: { retention: '20ms' } });
  const id = randomUUID();
  const replies = [
    new Promise(() => {}),
    undefined,
    null,
    'x',
    {},
    [1],
    [[id]],
    [id, null],
    [id],
    [...Array(100_000).fill('x'), id],
  ];
  answers['task.wanted'] = () => (replies.length > 0 ? replies.shift() : []);
  const spec = { id, context: 'c', door: 'operator', agent: 'say', title: 't', can_ask: true, keep: false };
  await mock.mesh.request(node.key, 'task.start', { spec, prompt: 'x' });
  await until('the task to be forgotten', async () => (await node.api('/api/tasks')).length === 0);
  assert.deepEqual(replies, []);
});

test('a log that never ends fails its task, and the executor is told to stop', async () => {
  const { node, answers } = await pair({ limits: { task_output: '64KiB' } });
  const kinds = [{ type: 'text', text: 'x'.repeat(1000) }, { type: 'log', text: '' }, STARTED];
  for (const event of kinds) {
    let cancelled = false;
    answers['task.cancel'] = () => (cancelled = true);
    answers['task.start'] = answers['task.events'] = ({ after = 0 }) => {
      if (after > 30_000) throw new MeshError('rate_limited', 'The origin stores it all.');
      return Array.from({ length: 1000 }, (_, index) => ({ seq: after + index + 1, at: 1, ...event }));
    };
    const { error } = await node.run('echo@mock', 'x');
    assert.match(error.message, /^mock sent .*limits\.task_output/);
    await until('the cancel', () => cancelled);
  }
});

const OWN_MOUNTS = ['unshare', '--mount', ...(process.getuid() === 0 ? [] : ['--map-root-user'])];
test(
  "a peer's tasks are refused before they fill the disk",
  async () => {
    const mock = await new Network().start('mock', { token: MESH_TOKEN });
    // The shell stays in the directory that the mount covers.
    const onSmallDisk = `cd "$A2A_MESH_HOME" && mount -t tmpfs -o size=280m,mode=700 none "$PWD" && cp config.yaml "$PWD" &&
      cd / && exec "$@"`;
    const prefix = [...OWN_MOUNTS, 'sh', '-c', onSmallDisk, 'sh'];
    const node = await new TestNode('real', { mesh: { seeds: [mock.address] } }, { prefix }).start();
    await until('the link', () => mock.mesh.isUp(node.key));
    const spec = { context: 'c', door: 'operator', agent: 'none', title: 't', can_ask: true };
    const start = (id) =>
      mock.mesh.request(node.key, 'task.start', { spec: { ...spec, id }, prompt: 'x'.repeat(4 << 20) });
    const first = randomUUID();
    await start(first);
    const flood = async () => {
      for (let count = 0; count < 10; count++) await start(randomUUID());
    };
    await assert.rejects(flood, { code: 'queue_full', message: /real has under 256 MiB free/ });
    // One that it has taken is still answered for.
    assert.equal((await start(first))[0].state, 'rejected');
  },
  { needs: { 'mount namespaces': succeeds(...OWN_MOUNTS, 'true') } },
);

test('a message for an agent with no inbox is refused, so that its sender keeps it', async () => {
  const { mock, node } = await world();
  for (const agent of ['say', 'nobody']) {
    const letter = { id: randomUUID(), agent, author: null, text: 'hello' };
    await assert.rejects(mock.mesh.request(node.key, 'inbox.deliver', letter), { message: /has no inbox/ });
  }
});

test.run();
