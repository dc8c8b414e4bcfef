// kill -9 and SIGSTOP of each part that a task in mid-stream depends on.
import assert from 'node:assert/strict';
import { assertRuns, assertSameLog, startCounting } from '../kit/work.ts';
import { BACK_WITHIN, DOWN_WITHIN } from '../kit/world.ts';

const KILL = { strike: (node) => node.kill(), mend: (node) => node.start() };
const STOP = { strike: (node) => node.freeze(), mend: (node) => node.thaw() };

async function interrupt(world, { strike, mend }, role) {
  const relayed = { relay: {}, origin: { nat: true }, executor: { nat: true } };
  const nodes = await world.mesh(role === 'relay' ? relayed : { origin: {}, executor: {} });
  const [origin, executor] = nodes.slice(-2);
  const victim = nodes.find(({ name }) => name === role);
  const [witness, lost] = victim === origin ? [executor, origin] : [origin, executor];
  const task = await startCounting(origin, 'sh@executor');
  await strike(victim);
  await world.timed(`${lost.name} shows down`, witness.sees(lost.name, false), DOWN_WITHIN);
  if (victim !== executor) await task.goesOn();
  await mend(victim);
  await world.timed('and up again', Promise.all([witness.sees(lost.name), lost.sees(witness.name)]), BACK_WITHIN);
  return { task, origin, executor };
}

const survives = (fault, role) => ({
  async play(world) {
    const { task, executor } = await interrupt(world, fault, role);
    await task.finish(executor);
  },
});

export const scenarios = {
  'kill-origin': survives(KILL, 'origin'),
  'kill-relay': survives(KILL, 'relay'),
  'kill-executor': {
    async play(world) {
      const { task, origin, executor } = await interrupt(world, KILL, 'executor');
      const { state, error } = await origin.finished(task.id);
      assert.deepEqual([state, error.code, task.starts.count()], ['failed', 'node_stopped', 1]);
      await assertSameLog(origin, executor, task.id);
      await assertRuns(origin, 'sh@executor');
    },
  },
  'stop-origin': survives(STOP, 'origin'),
  'stop-executor': survives(STOP, 'executor'),
  'stop-relay': survives(STOP, 'relay'),
};
