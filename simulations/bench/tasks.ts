import assert from 'node:assert/strict';
import { spawnSync } from 'node:child_process';
import { PROGRAM, startMesh, startNode } from '../../test/support/nodes.ts';
import { defer, until } from '../../test/support/suite.ts';
import { callerOf, compare, INSTANT, medianTimeOf, memoryOf, startBridges, startProduct, timeOf } from './rig.ts';

const rate = (caller, count) => async () => count / ((await timeOf(() => caller.flood(count))) / 1000);
const chunked = (caller, count) => {
  const expected = Array.from({ length: count }, (_, index) => `${index},`).join('');
  return () => caller.send(`chunks ${count}`, expected);
};
const both = async () => [(await startProduct()).map(callerOf), (await startBridges()).map(callerOf)];

export async function throughput() {
  const [[near, far], [nearBridge, farBridge]] = await both();
  await compare(
    'tasks over a hop, 32 callers',
    { target: '>= 3', unit: 'a second' },
    rate(near, 6000),
    rate(nearBridge, 2000),
  );
  await compare(
    'tasks on one node, 32 callers',
    { target: '>= 2', unit: 'a second' },
    rate(far, 8000),
    rate(farBridge, 4000),
  );
}

export async function latency() {
  const [[near], [nearBridge]] = await both();
  const one = (caller) => () => medianTimeOf(500, () => caller.send('hello'));
  await compare('one caller over a hop', { target: '<= 0.75', unit: 'ms' }, one(near), one(nearBridge));
}

export async function chunks() {
  const [[near], [nearBridge]] = await both();
  const time = (caller, count, times) => () => medianTimeOf(times, chunked(caller, count));
  await time(near, 2000, 5)();
  const once = { unit: 'ms', rounds: 3, warmUp: false };
  await compare(
    '2,000 chunks over a hop',
    { ...once, target: '<= 0.05' },
    time(near, 2000, 5),
    time(nearBridge, 2000, 1),
  );
  await compare(
    '20,000 chunks against 2,000',
    { ...once, target: '<= 12' },
    time(near, 20_000, 5),
    time(near, 2000, 5),
  );
}

export async function commands() {
  const node = await startNode('a', { agents: { bot: INSTANT } });
  const time = (args, expected) => () =>
    medianTimeOf(15, () =>
      assert.match(
        spawnSync(process.execPath, args, { env: node.env, cwd: node.userHome, encoding: 'utf8' }).stdout,
        expected,
      ),
    );
  const bare = time(['-e', '0'], /^$/);
  await compare('status', { target: '<= 2.5', unit: 'ms' }, time([PROGRAM, 'status'], /is up/), bare);
  await compare(
    'run, with no workspace',
    { target: '<= 2.5', unit: 'ms' },
    time([PROGRAM, 'run', 'bot', 'hello'], /^hello/),
    bare,
  );
}

export async function memory() {
  const idle = (start) => async () => {
    const [near, far] = await start();
    await callerOf(near).send('hello');
    return memoryOf(far);
  };
  await compare(
    'idle memory, with one peer',
    { target: '<= 1.5', unit: 'MiB', rounds: 3, warmUp: false },
    idle(startProduct),
    idle(startBridges),
  );
}

export async function history() {
  const nodes = [
    await startNode('full', { agents: { bot: INSTANT } }),
    await startNode('empty', { agents: { bot: INSTANT } }),
  ];
  const [full, empty] = nodes.map((node) => ({ node, ...callerOf(node) }));
  await full.flood(100_000);
  const early = memoryOf(full.node);
  await full.flood(100_000);
  console.log(
    `     memory after 100,000 and 200,000 tasks: ${Math.round(early)} and ${Math.round(memoryOf(full.node))} MiB`,
  );
  await empty.flood(50);
  const row = (name, measure) =>
    compare(
      `${name} with 200,000 stored tasks`,
      { target: '<= 1.5', unit: 'ms' },
      () => measure(full),
      () => measure(empty),
    );
  await row('start-up', async ({ node }) => node.kill('SIGTERM').then(() => timeOf(() => node.start())));
  await row('send', ({ send }) => medianTimeOf(100, () => send('hello')));
  await row('get', async ({ send, call }) =>
    send('hello').then(({ id }) => medianTimeOf(200, () => call('GetTask', { id }))),
  );
  await row('list', ({ node }) => medianTimeOf(100, () => node.api('/api/tasks?limit=20')));
  await row('ListTasks', ({ call }) => medianTimeOf(50, () => call('ListTasks', {})));
}

/** Twenty readers that never read, each 50 MB behind, beside a pair of nodes whose same reply nobody streams. */
export async function stalls() {
  const start = async (readers) => {
    const loud = { mode: 'command', command: 'sh', args: ['-c'] };
    const [node] = await startMesh({ near: {}, far: { agents: { bot: INSTANT, loud } } });
    const { id } = await node.submit('loud', 'seq -f %099g 500000');
    for (let count = 0; count < readers; count++) {
      const stream = await node.client.open(`/api/tasks/${id}/events`);
      defer(() => stream.destroy());
    }
    await until('the reply', async () => (await node.api('/api/tasks'))[0].state === 'completed', 60_000);
    return node;
  };
  const [stalled, calm] = [await start(20), await start(0)];
  const row = (name, unit, measure) =>
    compare(
      `${name} with 20 stalled readers`,
      { target: '<= 1.5', unit },
      () => measure(stalled),
      () => measure(calm),
    );
  await row('memory', 'MiB', memoryOf);
  await row('another task', 'ms', (node) => medianTimeOf(200, () => node.run('bot', 'hello')));
}
