import assert from 'node:assert/strict';
import { script } from '../../test/support/nodes.ts';
import { until } from '../../test/support/suite.ts';
import { assertSameLog, startCounting, startHauling } from '../kit/work.ts';

const TREE_KIB = 4096;

/** Cuts the line when part of a tree has reached the executor, or part of the result has reached the origin. */
const midTransfer = (outward) => ({
  async play(world) {
    const [origin, executor] = await world.mesh({ origin: {}, executor: {} });
    const [receiver, sender] = outward ? [executor, origin] : [origin, executor];
    const kib = world.between(TREE_KIB / 8, TREE_KIB - TREE_KIB / 8);
    world.network.cutAfter(receiver, kib);
    const sizes = outward ? { outKib: TREE_KIB, homeKib: 1 } : { outKib: 1, homeKib: TREE_KIB };
    const task = await startHauling(origin, 'sh@executor', sizes);
    await receiver.sees(sender.name, false);
    world.note(`cut after ${kib} of ${TREE_KIB} KiB`);
    world.network.partition([origin], [executor]);
    await sender.sees(receiver.name, false);
    assert.equal(task.starts.count(), outward ? 0 : 1);
    assert.equal((await origin.api(`/api/tasks/${task.id}`)).state, outward ? 'submitted' : 'working');
    await world.reunite(origin, executor);
    await world.timed('applied after that', task.finish(executor));
  },
});

export const scenarios = {
  'partition-mid-stream': {
    async play(world) {
      const [origin, executor] = await world.mesh({ origin: {}, executor: {} });
      const task = await startCounting(origin, 'sh@executor');
      await world.separate(origin, executor);
      await task.goesOn();
      assert.equal((await origin.api(`/api/tasks/${task.id}`)).waiting_for, 'executor to come back');
      await world.reunite(origin, executor);
      await task.finish(executor);
    },
  },

  'partition-mid-tree': midTransfer(true),
  'partition-mid-result': midTransfer(false),

  'partition-past-link-close': {
    slow: true,
    async play(world) {
      const [origin, executor] = await world.mesh({ origin: {}, executor: {} });
      const task = await startCounting(origin, 'sh@executor');
      await world.separate(origin, executor);
      task.stop();
      await executor.finished(task.id);
      const isClosed = (node) => node.host.sh('ss -Htn state established') === '';
      await until('both ends to close the link', () => isClosed(origin) && isClosed(executor), 40_000);
      await world.reunite(origin, executor);
      await task.finish(executor);
    },
  },

  'cancel-while-apart': {
    async play(world) {
      const [origin, executor] = await world.mesh({ origin: {}, executor: {} });
      const task = await startCounting(origin, 'sh@executor');
      await world.separate(origin, executor);
      assert.equal((await origin.json(['cancel', task.id])).cancel_pending, true);
      await origin.kill();
      await origin.start();
      await task.goesOn();
      await world.reunite(origin, executor);
      assert.equal((await world.timed('cancel delivered', origin.finished(task.id))).state, 'canceled');
      await assertSameLog(origin, executor, task.id);
    },
  },

  'approval-while-apart': {
    async play(world) {
      const [origin, executor] = await world.mesh({ origin: {}, executor: {} });
      const { id } = await origin.submit('bot@executor', script({ ask: 'git push --force' }));
      const { approvals } = await origin.task(id, (task) => task.approvals.length > 0);
      await world.separate(origin, executor);
      await origin.kill();
      await origin.start();
      assert.deepEqual(await origin.json(['approvals']), approvals);
      assert.equal((await origin.json(['approve', approvals[0].id])).error.code, 'peer_down');
      await world.reunite(origin, executor);
      assert.equal((await origin.cli(['approve', approvals[0].id])).code, 0);
      assert.equal((await origin.finished(id)).reply, '[yes]');
      await assertSameLog(origin, executor, id);
    },
  },
};
