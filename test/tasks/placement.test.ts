import assert from 'node:assert/strict';
import { place } from '../../src/tasks/placement.ts';
import { script, scripted, startMesh } from '../support/nodes.ts';
import { perFile, test } from '../support/suite.ts';

const offer = (node, more = {}) => ({
  agent: 'bot',
  key: node,
  node,
  labels: [],
  projects: [],
  local: false,
  healthy: true,
  load: 0,
  max_tasks: 4,
  ...more,
});

const mesh = perFile(() =>
  startMesh({
    a: { agents: { wary: scripted({ max_permissions: 'accept-edits' }) } },
    b: { agents: { bot: scripted(), wary: scripted({ max_permissions: 'auto' }) } },
    c: { agents: { bot: scripted() } },
  }),
);

test('an address goes to the best node that matches it', () => {
  const gpu = { labels: ['gpu'] };
  const cases = [
    ['the local agent, however busy', 'bot', [offer('x'), offer('here', { local: true, load: 9 })], 'here'],
    ['the least loaded for its size', 'bot', [offer('x', { load: 2 }), offer('y', { load: 3, max_tasks: 8 })], 'y'],
    ['a busy node before one that is down', 'bot', [offer('x', { healthy: false }), offer('y', { load: 9 })], 'y'],
    ['a named node, even one that is down', 'bot@x', [offer('x', { healthy: false }), offer('y')], 'x'],
    [
      'a label by load, local or not',
      'bot@gpu',
      [offer('x'), offer('here', { ...gpu, local: true, load: 1 }), offer('y', gpu)],
      'y',
    ],
    ['a name before a label', 'bot@gpu', [offer('y', gpu), offer('gpu', { load: 9 })], 'gpu'],
    [
      'a node that lists the project',
      'bot',
      [offer('here', { local: true }), offer('y', { projects: ['app'] })],
      'y',
      { project: 'app' },
    ],
    ['a warm node with room', 'bot', [offer('x'), offer('y', { load: 1 })], 'y', { warm: 'y' }],
    ['but not a warm one that is full', 'bot', [offer('x'), offer('y', { load: 4 })], 'x', { warm: 'y' }],
    ['nowhere', 'bot@z', [offer('x')], undefined],
  ];
  for (const [name, address, offers, expected, preferences] of cases)
    assert.equal(place(address, offers, preferences)?.node, expected, name);
});

test('a burst is spread over the nodes, counting work just sent', async () => {
  const [node] = await mesh();
  const go = node.signal('go');
  const tasks = await Promise.all(Array.from({ length: 8 }, () => node.submit('bot', script({ wait: go.path }))));
  const onB = tasks.filter((task) => task.node === 'b').length;
  assert.ok(onB >= 3 && onB <= 5, `${onB} of 8 went to one node`);
  go.raise();
  for (const { id } of tasks) await node.finished(id);
});

test('a task that one node refuses moves to another', async () => {
  const [node] = await mesh();
  const task = await node.run('wary', 'hi', { permissions: 'auto' });
  assert.deepEqual([task.node, task.reply], ['b', 'echo: hi']);
});

test('a task for nodes that are all down waits, says so, can be cancelled, and goes to the first one back', async () => {
  const [a, b, c] = await mesh();
  for (const node of [b, c]) await node.kill().then(() => a.sees(node.name, false));
  const [task, unwanted] = [await a.submit('bot', 'hi'), await a.submit('bot', 'never mind')];
  await a.task(task.id, ({ waiting_for }) => waiting_for === `${task.node} to come back`);
  assert.equal((await a.api(`/api/tasks/${unwanted.id}/cancel`, {})).state, 'canceled');
  await a.kill().then(() => a.start());
  const other = await (task.node === 'b' ? c : b).start();
  const { node, reply } = await a.finished(task.id);
  assert.deepEqual([node, reply], [other.name, 'echo: hi']);
});

test.run();
