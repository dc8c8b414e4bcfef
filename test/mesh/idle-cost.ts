// Measures meshes of real nodes at rest: `npm run build && npx tsx test/mesh/idle-cost.ts 8 16 32`. Linux only.
import { readFileSync } from 'node:fs';
import { setTimeout as pause } from 'node:timers/promises';
import { Namespace } from '../support/namespaces.ts';
import { startNode } from '../support/nodes.ts';
import { until, withCleanUp } from '../support/suite.ts';

const SETTLE_MS = 15_000;
const SAMPLE_S = 10;
const sum = (nodes, read) => nodes.reduce((total, { pid }) => total + read(pid), 0);
const cpuSeconds = (pid) => {
  const [user, system] = readFileSync(`/proc/${pid}/stat`, 'utf8').split(') ')[1].split(' ').slice(11);
  return (Number(user) + Number(system)) / 100;
};
const residentMib = (pid) => Number(/VmRSS:\s+(\d+)/.exec(readFileSync(`/proc/${pid}/status`, 'utf8'))[1]) / 1024;

async function measure(size) {
  const { prefix, pid } = await Namespace.create();
  const bytesSent = () => Number(/lo:\s*(\d+)/.exec(readFileSync(`/proc/${pid}/net/dev`, 'utf8'))[1]);
  const nodes = [await startNode('n0', {}, { prefix })];
  const mesh = { seeds: [`127.0.0.1:${nodes[0].port}`] };
  while (nodes.length < size) nodes.push(await startNode(`n${nodes.length}`, { mesh }, { prefix }));
  const lastStart = performance.now();
  for (const node of nodes.toReversed()) {
    const up = async () => (await node.api('/a2a/peers')).peers.filter(({ healthy }) => healthy).length;
    await until('a full mesh', async () => (await up()) === size - 1, 60_000);
  }
  const convergedMs = Math.round(performance.now() - lastStart);
  await pause(SETTLE_MS);
  const [cpu, bytes] = [sum(nodes, cpuSeconds), bytesSent()];
  await pause(SAMPLE_S * 1000);
  console.log({
    size,
    convergedMs,
    sentKbPerSecond: ((bytesSent() - bytes) / 1000 / SAMPLE_S / size).toFixed(1),
    cpuPercent: (((sum(nodes, cpuSeconds) - cpu) * 100) / SAMPLE_S / size).toFixed(2),
    residentMib: Math.round(sum(nodes, residentMib) / size),
  });
}

for (const size of process.argv.slice(2)) await withCleanUp(() => measure(Number(size)));
