import assert from 'node:assert/strict';
import { availableParallelism } from 'node:os';
import { setTimeout as pause } from 'node:timers/promises';
import { allLinked } from '../kit/machine.ts';
import { assertRuns, startCounting, startHauling } from '../kit/work.ts';
import { BACK_WITHIN, DOWN_WITHIN } from '../kit/world.ts';

const HOUR_MS = 3_600_000;
const neverDown = (...nodes) => assert.equal(Math.max(...nodes.map(({ downs }) => downs)), 0, 'a peer was marked down');

export const scenarios = {
  'nat-one-side': {
    async play(world) {
      const [vm, laptop] = await world.mesh({ vm: {}, laptop: { nat: true } });
      await (await startHauling(vm, 'sh@laptop', { outKib: 512, homeKib: 512 })).finish(laptop);
      await vm.kill();
      await vm.start();
      await world.timed('the laptop dials back after a restart', vm.reaches(laptop), BACK_WITHIN);
      await assertRuns(laptop, 'sh@vm');
    },
  },

  'nat-both-sides': {
    async play(world) {
      const [vm, laptop, desktop] = await world.mesh({ vm: {}, laptop: { nat: true }, desktop: { nat: true } });
      await laptop.reaches(desktop, 'vm');
      await (await startHauling(laptop, 'sh@desktop', { outKib: 2048, homeKib: 2048 })).finish(desktop);
      assert.deepEqual(await vm.api('/api/tasks'), []);

      const task = await startCounting(laptop, 'sh@desktop');
      world.network.addVpn(laptop, desktop);
      await world.timed('direct once a VPN joins them', laptop.reaches(desktop), BACK_WITHIN);
      await vm.kill();
      await task.finish(desktop);
    },
  },

  'firewall-between-two': {
    slow: true,
    async play(world) {
      const [, a, b] = await world.mesh({ hub: {}, a: {}, b: {} });
      const task = await startCounting(a, 'sh@b');
      world.network.partition([a], [b]);
      await world.timed('relayed after the cut', a.reaches(b, 'hub'), DOWN_WITHIN + BACK_WITHIN);
      world.network.heal();
      await world.timed('direct again', a.reaches(b));
      await task.finish(b);
    },
  },

  'changed-address': {
    async play(world) {
      const quiet = { mesh: { mdns: false } };
      const [origin, executor] = await world.mesh({ origin: quiet, executor: quiet });
      const task = await startCounting(origin, 'sh@executor');
      for (const mover of [executor, origin]) {
        world.network.changeAddress(mover.host);
        // The old link still shows as up for a while, so only a task proves the new one.
        await world.timed(`a task runs after the ${mover.name} moves`, assertRuns(origin, 'sh@executor'), BACK_WITHIN);
      }
      await task.finish(executor);
    },
  },

  'changed-address-relayed': {
    async play(world) {
      const [, desktop, laptop] = await world.mesh({ vm: {}, desktop: { nat: true }, laptop: { nat: true } });
      const task = await startCounting(laptop, 'sh@desktop');
      for (const mover of [laptop, desktop]) {
        mover.host.sh(
          'ip -4 addr flush dev eth0; ip addr add 192.168.1.3/24 dev eth0; ip route add default via 192.168.1.1',
        );
        await world.timed(`a task runs after the ${mover.name} moves`, assertRuns(laptop, 'sh@desktop'), BACK_WITHIN);
      }
      await task.finish(desktop);
    },
  },

  'sleep-and-wake': {
    async play(world) {
      const [vm, desktop, laptop] = await world.mesh({ vm: {}, desktop: { nat: true }, laptop: { nat: true } });
      const task = await startCounting(laptop, 'sh@desktop');
      laptop.freeze();
      // Processes stop before the network does, so some bytes are left waiting to be read.
      await pause(1200);
      world.network.partition([laptop], [vm]);
      await pause(5000);
      world.network.heal();
      world.network.forgetConnections(laptop);
      laptop.thaw();
      await Promise.all([
        world.timed('a task runs on a direct peer after waking', assertRuns(laptop, 'sh@vm'), BACK_WITHIN),
        world.timed('and on a relayed one', assertRuns(laptop, 'sh@desktop'), BACK_WITHIN),
      ]);
      await task.finish(desktop);
    },
  },

  loss: {
    async play(world) {
      const [a, b] = await world.seeded({ a: {}, b: {} });
      const counters = [a, b].map((node) => world.network.lose(node, 5));
      await Promise.all([a.start(), b.start()]);
      await world.timed('linked', allLinked([a, b]));
      const task = await startCounting(a, 'sh@b');
      const hauling = await startHauling(a, 'sh@b', { outKib: 4096, homeKib: 4096 });
      await world.timed('4 MiB out and 4 MiB home', hauling.finish(b));
      for (let round = 0; round < 50; round++) await assertRuns(b, 'sh@a');
      await task.finish(b);
      const lost = counters.reduce((sum, count) => sum + count(), 0);
      world.note(`${lost} packets lost, at 5% each way; peers marked down ${a.downs + b.downs} times`);
      assert.ok(lost > 0);
    },
  },

  'slow-link': {
    async play(world) {
      const [a, b] = await world.seeded({ a: {}, b: {} });
      // One frame of a stream takes longer to cross than the silence that marks a peer down.
      for (const node of [a, b]) await world.network.slowDown(node, { delayMs: 300, bytesPerSecond: 12_000 });
      await Promise.all([a.start(), b.start()]);
      await world.timed('linked at 96 kbit/s and 600 ms a round trip', allLinked([a, b]));
      await world.timed('128 KiB out', (await startHauling(a, 'sh@b', { outKib: 128, homeKib: 1 })).finish(b));
      neverDown(a, b);
    },
  },

  'busy-machine': {
    alone: true,
    async play(world) {
      const [a, b] = await world.mesh({ a: {}, b: {} });
      const task = await startCounting(a, 'sh@b');
      const spinners = 8 * availableParallelism();
      const spin = `for i in $(seq ${spinners}); do timeout 8 sh -c 'while :; do :; done' & done; wait`;
      assert.equal((await a.run('sh@b', spin)).state, 'completed');
      // A machine that swaps stands still altogether.
      b.freeze();
      await pause(2000);
      b.thaw();
      await task.finish(b);
      neverDown(a, b);
      world.note(`never down through 8 s of ${spinners} spinning processes and a stall of 2 s`);
    },
  },

  'clocks-apart': {
    async play(world) {
      const [early, late] = await world.mesh({ early: { clock: '-30m' }, late: { clock: '+30m' } });
      const task = await startCounting(early, 'sh@late');
      await task.finish(late);
      const made = async (node) => Date.parse((await node.api(`/api/tasks/${task.id}`)).created_at);
      assert.equal(Math.round(((await made(late)) - (await made(early))) / HOUR_MS), 1);
      await (await startCounting(late, 'sh@early')).finish(early);

      // Its new record is signed an hour before the one that its peer holds.
      await late.kill();
      late.setClock('-30m');
      late.configure({ mesh: { labels: ['corrected'] } });
      await late.start();
      await world.timed('up after its clock is set back', early.sees('late'), BACK_WITHIN);
      await assertRuns(early, 'sh@corrected');
    },
  },
};
