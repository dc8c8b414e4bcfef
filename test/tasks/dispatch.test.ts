import assert from 'node:assert/strict';
import { fileURLToPath } from 'node:url';
import { Absence } from '../../src/tasks/absence.ts';
import { script, scripted, startMesh, startNode } from '../support/nodes.ts';
import { test } from '../support/suite.ts';

const worker = { mesh: { labels: ['gpu'] }, agents: { bot: scripted({}, '--load') } };

test('turns of a conversation that wait for its node reach it in the order that they were given', async () => {
  const [origin, executor] = await startMesh({ a: {}, b: worker });
  let task = await origin.run('bot', 'first');
  await executor.kill();
  await origin.sees('b', false);
  const turns = Array.from({ length: 8 }, (_, index) => `turn ${index}`);
  for (const turn of turns) task = await origin.submit('bot', turn, { continue: task.id });
  await executor.start();
  await origin.sees('b');
  const { reply } = await origin.run('bot', script({ whoami: true }), { continue: task.id });
  assert.deepEqual(JSON.parse(reply).history.slice(0, -1), ['first', ...turns]);
});

test('a task that waits for a node which is then revoked waits for another that would do', async () => {
  const [origin, ...workers] = await startMesh({ a: {}, b: worker, c: worker });
  for (const node of workers) await node.kill().then(() => origin.sees(node.name, false));
  const { id, node } = await origin.submit('bot@gpu', 'hello');
  const pinned = await origin.submit(`bot@${node}`, 'hello');
  await origin.api('/api/revoke', { node });
  assert.equal((await origin.finished(pinned.id)).error.code, 'revoked');
  const other = await workers.find(({ name }) => name !== node).start();
  const task = await origin.finished(id);
  assert.deepEqual([task.state, task.node], ['completed', other.name]);
});

test('a turn that waits behind the first of its conversation follows it to another node', async () => {
  const [origin, ...workers] = await startMesh({ a: {}, b: worker, c: worker });
  for (const node of workers) await node.kill().then(() => origin.sees(node.name, false));
  const first = await origin.submit('bot@gpu', 'first');
  const second = await origin.submit('bot', script({ whoami: true }), { continue: first.id });
  await workers.find(({ name }) => name !== first.node).start();
  assert.equal(JSON.parse((await origin.finished(second.id)).reply).history[0], 'first');
});

test('--retry gives an executor up after 30 s away, of which the last 5 had another node in reach', () => {
  const [up, away, alone] = [
    [false, true],
    [true, true],
    [true, false],
  ];
  const looks = (seconds, state) => Array(seconds).fill([1000, ...state]);
  for (const [story, lost] of [
    [looks(29, away), false],
    [looks(30, away), true],
    [[...looks(29, away), ...looks(1, up), ...looks(29, away)], false],
    [[...looks(60, alone), ...looks(4, away)], false],
    [[...looks(60, alone), ...looks(5, away)], true],
    [[...looks(5, away), [3_600_000, ...away]], false],
  ]) {
    const absence = new Absence();
    assert.equal(story.map((look) => absence.isLost(...look)).at(-1), lost);
  }
});

test('--retry gives the next executor the files that came with the prompt', async () => {
  const clock = fileURLToPath(new URL('../support/fast-clock.cjs', import.meta.url));
  const reader = { agents: { sh: { mode: 'command', command: 'sh', args: ['-c'] } } };
  const workers = await startMesh({ b: reader, c: reader });
  const origin = await startNode(
    'a',
    { mesh: { seeds: workers.map(({ port }) => `127.0.0.1:${port}`) } },
    { shared: workers[0].shared, env: { NODE_OPTIONS: `--require ${JSON.stringify(clock)}` } },
  );
  for (const { name } of workers) await origin.sees(name);
  const [began, go] = [origin.signal('began'), origin.signal('go')];
  const prompt = `echo >>${began.path}; until [ -e ${go.path} ]; do sleep 0.05; done; cat "$A2A_MESH_FILES"/*; exit`;
  const files = [{ name: 'note.txt', bytes: btoa('attached') }];
  const first = await origin.submit('sh', prompt, { files, retry: true });
  await began.raised();
  await workers.find(({ name }) => name === first.node).kill();
  const { superseded_by: id } = await origin.task(first.id, (task) => task.superseded_by);
  go.raise();
  const { reply, node } = await origin.finished(id);
  assert.deepEqual([reply, node === first.node], ['attached', false]);
});

test.run();
