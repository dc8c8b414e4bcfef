import assert from 'node:assert/strict';
import { readdirSync, readFileSync } from 'node:fs';
import { availableParallelism } from 'node:os';
import { setTimeout as pause } from 'node:timers/promises';
import { until } from '../../test/support/suite.ts';

const CONVERGE_WITHIN = 10;
// V8 gives back the memory of the start, and mDNS asks less often, within this.
const SETTLE_SECONDS = 45;
const IDLE_SECONDS = 30;

const read = (pid, file) => readFileSync(`/proc/${pid}/${file}`, 'utf8');
const sum = (numbers) => numbers.reduce((total, number) => total + number, 0);

/** Means for one node: CPU time in all its threads, what its interface has sent, and its memory. */
function sample(nodes) {
  const mean = (measure) => sum(nodes.map(({ pid }) => measure(pid))) / nodes.length;
  const threadsOf = (pid) => readdirSync(`/proc/${pid}/task`);
  const sent = (pid, column) => Number(/eth0:(.*)/.exec(read(pid, 'net/dev'))[1].trim().split(/ +/)[column]);
  const mib = (pid, field) => Number(new RegExp(`^${field}: +(\\d+)`, 'm').exec(read(pid, 'smaps_rollup'))[1]) / 1024;
  return {
    cpuMs: mean((pid) => sum(threadsOf(pid).map((id) => Number.parseInt(read(pid, `task/${id}/schedstat`), 10))) / 1e6),
    bytes: mean((pid) => sent(pid, 8)),
    packets: mean((pid) => sent(pid, 9)),
    resident: mean((pid) => mib(pid, 'Rss')),
    own: mean((pid) => mib(pid, 'Anonymous')),
  };
}

/** As many at a time as there are cores. More would measure this machine's queue. */
function startAll(nodes) {
  const queue = nodes.values();
  const lane = async () => {
    for (const node of queue) await node.start();
  };
  return Promise.all(Array.from({ length: availableParallelism() }, lane));
}

async function converged(nodes) {
  const isWhole = async (node) =>
    (await node.peers()).filter((peer) => peer.healthy && !peer.via).length === nodes.length - 1;
  // One node at a time, so that asking takes little from them.
  for (const node of nodes) await until(`${node.name} to have every link`, () => isWhole(node), 60_000);
}

const scale = (size) => ({
  slow: true,
  alone: true,
  minutes: 5,
  async play(world) {
    const nodes = await world.seeded(Object.fromEntries(Array.from({ length: size }, (_, index) => [`n${index}`, {}])));
    world.network.pinNeighbours(nodes);
    await world.timed(`${size} nodes started`, startAll(nodes));
    await world.timed('all linked directly after the last start', converged(nodes), CONVERGE_WITHIN);
    world.note(`CPU for each node until then: ${sample(nodes).cpuMs.toFixed(0)} ms`);

    await pause(SETTLE_SECONDS * 1000);
    const downs = () => sum(nodes.map((node) => node.downs));
    const [before, downsBefore] = [sample(nodes), downs()];
    await pause(IDLE_SECONDS * 1000);
    const after = sample(nodes);
    const rate = (key) => (after[key] - before[key]) / IDLE_SECONDS;
    assert.equal(downs(), downsBefore, 'an idle link dropped');
    world.note(
      `idle, each node sends ${(rate('bytes') / 1000).toFixed(1)} kB/s in ${rate('packets').toFixed(0)} packets/s`,
    );
    world.note(`and uses ${(rate('cpuMs') / 10).toFixed(2)}% of a core`);
    world.note(
      `and ${after.resident.toFixed(0)} MiB resident, ${after.own.toFixed(0)} MiB of it not mapped from files`,
    );
  },
});

export const scenarios = { 'scale-8': scale(8), 'scale-16': scale(16), 'scale-32': scale(32) };
