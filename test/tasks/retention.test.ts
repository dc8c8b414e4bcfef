// What outlasts a task's end: the slot that `--keep` holds, and the records that the sweep must leave alone.
import assert from 'node:assert/strict';
import { mkdirSync, readdirSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { startMesh } from '../support/nodes.ts';
import { makeProject } from '../support/project.ts';
import { perFile, test, until } from '../support/suite.ts';

const agents = { sh: { mode: 'command', command: 'sh', args: ['-c'] } };
const mesh = perFile(() => startMesh({ a: { agents, limits: { retention: '2s' } }, b: { agents } }));
const listed = async (node) => (await node.api('/api/tasks')).map(({ id }) => id);

test('a cancel of a kept task is stored while its executor is away, and outlasts a restart', async () => {
  const [origin, executor] = await mesh();
  const { id } = await origin.run('sh@b', 'true', { workspace: makeProject({ file: '' }).cwd, keep: true });
  await executor.kill();
  await origin.sees('b', false);
  const { kept, cancel_pending } = await origin.api(`/api/tasks/${id}/cancel`, {});
  assert.deepEqual([kept, cancel_pending], [true, true]);
  await origin.kill();
  await Promise.all([origin.start(), executor.start()]);
  await executor.task(id, (task) => !task.kept);
  await until('the origin to forget it', async () => !(await listed(origin)).includes(id));
});

test('a cancel that reaches the executor after the task has ended still lets go of its slot', async () => {
  const [origin, executor] = await mesh();
  const [began, go] = [origin.signal('began'), origin.signal('go')];
  const prompt = `echo > ${began.path}; until [ -e ${go.path} ]; do sleep 0.05; done`;
  const { id } = await origin.submit('sh@b', prompt, { workspace: makeProject({ file: '' }).cwd, keep: true });
  await began.raised();
  await origin.kill();
  go.raise();
  await executor.task(id, (task) => task.kept);
  await executor.kill();
  await origin.start();
  await origin.api(`/api/tasks/${id}/cancel`, {});
  await executor.start();
  await executor.task(id, (task) => !task.kept);
});

test('the sweep spares the steps of a running pipeline, and goes on past a task that it cannot remove', async () => {
  const [node] = await mesh();
  const stuck = await node.submit('sh@a', 'true', { workspace: makeProject({ file: '' }).cwd, keep: true });
  await node.finished(stuck.id);
  const records = readdirSync(join(node.home, 'received'), { recursive: true }).filter((path) =>
    path.includes('/tasks/'),
  );
  assert.equal(records.length, 1);
  const record = join(node.home, 'received', records[0]);
  rmSync(record);
  mkdirSync(record);
  await node.api(`/api/tasks/${stuck.id}/cancel`, {});

  const [began, go] = [node.signal('second-began'), node.signal('second-go')];
  const waiting = `echo > ${began.path}; until [ -e ${go.path} ]; do sleep 0.05; done`;
  const text = JSON.stringify({ sequence: ['true', waiting].map((prompt) => ({ agent: 'sh@a', prompt })) });
  const pipeline = await node.api('/api/pipelines', { text });
  await began.raised();
  const later = await node.submit('sh@a', 'true');
  await until('a later task to be forgotten', async () => !(await listed(node)).includes(later.id));
  const tasks = await node.api('/api/tasks');
  assert.equal(tasks.filter(({ parent }) => parent === pipeline.id).length, 2);
  assert.ok(tasks.some(({ id }) => id === stuck.id));
  go.raise();
});

test.run();
