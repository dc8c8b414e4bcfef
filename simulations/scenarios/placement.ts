import assert from 'node:assert/strict';
import { setTimeout as pause } from 'node:timers/promises';
import { AGENTS } from '../kit/machine.ts';
import { assertSameLog, says, startCounting } from '../kit/work.ts';

const GPU = { mesh: { labels: ['gpu'] } };
const RETRY_AFTER = 30;

export const scenarios = {
  'placement-least-loaded': {
    async play(world) {
      const noShell = { agents: { sh: { ...AGENTS.sh, enabled: false } } };
      const [origin, a, , c] = await world.mesh({ origin: noShell, a: GPU, b: GPU, c: GPU });
      const hold = origin.signal('hold');
      const prompt = `until [ -e ${hold.path} ]; do sleep 0.2; done`;
      const burst = async (address, length) => {
        const tasks = await Promise.all(Array.from({ length }, () => origin.submit(address, prompt)));
        return tasks.map(({ node }) => node).sort();
      };
      assert.deepEqual(await burst('sh@gpu', 6), ['a', 'a', 'b', 'b', 'c', 'c']);

      await c.kill();
      await origin.sees('c', false);
      // Work that the origin did not send counts too, once a ping has told of it.
      for (let count = 0; count < 6; count++) await a.submit('sh', prompt);
      await pause(2500);
      assert.deepEqual(await burst('sh', 3), ['b', 'b', 'b']);

      const unknown = await world.timed('an unknown address fails', origin.cli(['run', 'sh@nowhere', 'true']));
      assert.notEqual(unknown.code, 0);
      assert.match(unknown.stderr, /no agent at sh@nowhere\. The mesh has .*sh@a/);
    },
  },

  'placement-never-started': {
    async play(world) {
      const limited = { ...GPU, agents: { sh: { ...AGENTS.sh, requests_per_minute: 1 } } };
      const [origin, a, b] = await world.mesh({ origin: {}, a: limited, b: GPU });
      await Promise.all([a.kill(), b.kill()]);
      await Promise.all([origin.sees('a', false), origin.sees('b', false)]);
      const unsent = await origin.submit('sh@gpu', 'true');
      const [chosen, other] = unsent.node === 'a' ? [a, b] : [b, a];
      await other.start();
      const moved = await origin.finished(unsent.id);
      assert.deepEqual([moved.state, moved.node], ['completed', other.name]);
      await chosen.start();
      await origin.reaches(chosen);
      assert.deepEqual(await chosen.api('/api/tasks'), []);

      // With its one task a minute spent and its rival busy, `a` is chosen, and refuses.
      await origin.run('sh@a', 'true');
      await startCounting(origin, 'sh@b');
      const refused = await origin.submit('sh@gpu', 'true');
      const rerouted = await origin.finished(refused.id);
      assert.deepEqual([refused.node, rerouted.node, rerouted.state], ['a', 'b', 'completed']);
      assert.equal((await a.finished(refused.id)).state, 'rejected');
      await assertSameLog(origin, b, refused.id);
    },
  },

  retry: {
    async play(world) {
      const [origin, lost, spare] = await world.mesh({ origin: {}, lost: GPU, spare: GPU });
      await spare.kill();
      await origin.sees('spare', false);
      const [patient, task] = [
        await startCounting(origin, 'sh@gpu'),
        await startCounting(origin, 'sh@gpu', { retry: true }),
      ];
      const watcher = origin.launch(['attach', task.id]);
      await spare.start();
      world.network.partition([lost], [origin, spare]);
      await origin.sees('lost', false);
      const wentDown = performance.now();
      task.app.write('count', 'not in the snapshot');
      for (const each of [task, patient]) each.stop();
      const followUp = await origin.submit('sh', 'echo next', { continue: task.id });

      const { superseded_by } = await world.timed('superseded', origin.finished(task.id), RETRY_AFTER + 1);
      assert.ok(performance.now() - wentDown > (RETRY_AFTER - 1) * 1000, 'it moved too soon');
      const successor = await origin.finished(superseded_by);
      assert.deepEqual([successor.node, successor.state, task.starts.count()], ['spare', 'completed', 2]);
      const followed = await origin.finished(followUp.id);
      assert.deepEqual([followed.node, followed.reply], ['spare', 'next\n']);
      assert.doesNotMatch((await origin.cli(['diff', superseded_by])).stdout, /not in the snapshot/);
      task.app.write('count', '');
      await says(watcher, /lost is gone\. Starting again on sh@spare/);
      assert.equal((await origin.api(`/api/tasks/${patient.id}`)).node, 'lost');

      await world.reunite(origin, lost);
      await patient.finish(lost);
      await origin.task(task.id, ({ changes }) => changes);
      assert.match((await origin.cli(['diff', task.id])).stdout, /^\+\d+$/m);
      assert.match((await origin.cli(['apply', task.id])).stderr, /replaced this one/);
      assert.equal(task.app.read('count'), '');
      assert.equal((await origin.json(['apply', superseded_by])).changes.status, 'applied');
    },
  },

  'retry-origin-offline': {
    slow: true,
    async play(world) {
      const [origin, ...pool] = await world.mesh({ origin: {}, a: GPU, b: GPU });
      const task = await startCounting(origin, 'sh@gpu', { retry: true });
      const { node } = await origin.api(`/api/tasks/${task.id}`);
      const [executor, spare] = node === 'a' ? pool : pool.reverse();
      world.network.partition([origin], pool);
      await origin.sees(executor.name, false);
      await pause((RETRY_AFTER + 1) * 1000);
      // The origin returns to the network, and happens to find the other node first.
      executor.freeze();
      world.network.heal();
      await origin.sees(spare.name);
      await pause(1000);
      executor.thaw();
      await task.finish(executor);
    },
  },
};
