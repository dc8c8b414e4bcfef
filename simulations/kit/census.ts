// What a machine holds: memory, descriptors, processes and files.
import assert from 'node:assert/strict';
import { existsSync, readdirSync, readFileSync, readlinkSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as pause } from 'node:timers/promises';
import { until } from '../../test/support/suite.ts';

const MIB = 2 ** 20;
const LOOKS = 6;
/** What is only meant to exist while some work is under way. */
const TEMPORARY = /^(scratch\/[^/]+|kept)\/.|(^|\/)(scratch-|trial-|pipes-|tmp_|\.a2a-mesh-)|\.(lock|new|tmp)$/;
/** Where the scripted agent keeps its conversations. They are the agent's, and so not the node's to remove. */
const AGENTS_OWN = /^homes\/.*[0-9a-f]{12}\.json$/;

/** `read`, or undefined if the process or file has gone meanwhile. */
function unlessGone(read) {
  try {
    return read();
  } catch (error) {
    if (!['ENOENT', 'ESRCH', 'EACCES'].includes(error.code)) throw error;
  }
}

function pathsIn(directory) {
  return (unlessGone(() => readdirSync(directory, { withFileTypes: true })) ?? []).flatMap((entry) => [
    entry.name,
    ...(entry.isDirectory() ? pathsIn(join(directory, entry.name)).map((path) => `${entry.name}/${path}`) : []),
  ]);
}

/** Temporary files in the machine's home and TMPDIR. At rest there should be none. */
const litterOf = (machine) => [
  ...pathsIn(machine.home).filter((path) => TEMPORARY.test(path)),
  ...pathsIn(machine.env.TMPDIR).map((path) => `$TMPDIR/${path}`),
];

/** Every process that the machine's nodes started, however far it has strayed, and those that its node has yet to reap. */
export function processesOf({ host, pid: node }) {
  const network = readlinkSync(`/proc/${host.pid}/ns/net`);
  const isOn = (pid) =>
    readFileSync(`/proc/${pid}/status`, 'utf8').includes(`\nPPid:\t${node}\n`) ||
    readlinkSync(`/proc/${pid}/ns/net`) === network;
  return readdirSync('/proc')
    .map(Number)
    .filter((pid) => pid && pid !== node && pid !== host.pid && unlessGone(() => isOn(pid)))
    .map((pid) => ({ pid, words: unlessGone(() => readFileSync(`/proc/${pid}/cmdline`, 'utf8').split('\0')) ?? [] }));
}

/** Waits until the machine has no process but its node, no temporary file, and nothing that `more` lists. */
export async function comesToRest(machine, seconds, more = async () => []) {
  const end = performance.now() + seconds * 1000;
  for (;;) {
    const processes = processesOf(machine).map(({ pid, words }) => `process ${pid}: ${words.join(' ').slice(0, 200)}`);
    const left = [...(await more()), ...processes, ...litterOf(machine)];
    if (left.length === 0) return;
    assert.ok(performance.now() < end, `${machine.name} still has:\n${left.join('\n')}`);
    await pause(1000);
  }
}

/** Which slot is the one that stays is chance, and what it holds is checked as litter. */
export const filesOf = ({ home }) =>
  pathsIn(home).filter((path) => !path.startsWith('slots/') && !AGENTS_OWN.test(path));

/** For a machine that was started with the probe. Each figure is the least of several, as a node is never quite still. */
export async function censusOf(machine) {
  const looks = [];
  while (looks.length < LOOKS) looks.push(await pause(700).then(() => lookAt(machine)));
  return Object.fromEntries(Object.keys(looks[0]).map((what) => [what, Math.min(...looks.map((look) => look[what]))]));
}

async function lookAt(machine) {
  const { PROBE } = machine.env;
  rmSync(PROBE, { force: true });
  process.kill(machine.pid, 'SIGUSR2');
  await until(`${machine.name}'s probe`, () => existsSync(PROBE));
  const { heapUsed, external, rss, handles, ...sizes } = JSON.parse(readFileSync(PROBE, 'utf8'));
  // The compiler goes on adding to this for as long as some path is still getting warm.
  const code = sizes.code_and_metadata_size + sizes.bytecode_and_metadata_size;
  return {
    'heap MiB': (heapUsed + external - code) / MIB,
    'resident MiB': rss / MIB,
    descriptors: readdirSync(`/proc/${machine.pid}/fd`).length,
    'timers and sockets': handles,
    files: filesOf(machine).length,
    slots: readdirSync(join(machine.home, 'slots')).length,
  };
}
