// What the benchmarks share: the two systems under test, one caller for both, and ratios from interleaved rounds.
import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import { fileURLToPath } from 'node:url';
import { Pool } from 'undici';
import { launch, MESH_TOKEN, startMesh } from '../../test/support/nodes.ts';
import { defer, until } from '../../test/support/suite.ts';

const beside = (name) => fileURLToPath(new URL(name, import.meta.url));
export const INSTANT = { command: process.execPath, acp_args: [beside('instant-agent.mjs')], max_tasks: 32 };
const CALLERS = 32;

/** `[near, far]`, where only the far one has the agent. Everything else is as it is by default. */
export const startProduct = () => startMesh({ near: {}, far: { agents: { bot: INSTANT } } });

export async function startBridges() {
  const start = async (...args) => {
    const run = launch([process.execPath, beside('sdk-bridge.mjs'), ...args]);
    await until('a bridge', () => run.stdout || assert.equal(run.code, undefined, run.stderr));
    return { url: run.stdout.trim(), pid: run.child.pid };
  };
  const far = await start();
  return [await start(far.url), far];
}

/** Makes A2A 1.0 calls, and checks every reply. */
export function callerOf({ url }) {
  const pool = new Pool(url, { connections: CALLERS });
  defer(() => pool.destroy());
  const headers = { authorization: `Bearer ${MESH_TOKEN}`, 'content-type': 'application/json', 'a2a-version': '1.0' };
  async function call(method, params) {
    const { body } = await pool.request({
      path: '/a2a',
      method: 'POST',
      headers,
      body: JSON.stringify({ jsonrpc: '2.0', id: 1, method, params }),
    });
    const { result, error } = await body.json();
    assert.ifError(error);
    return result;
  }
  async function send(text, expected = text) {
    const { task } = await call('SendMessage', { message: { messageId: 'm', role: 'ROLE_USER', parts: [{ text }] } });
    assert.equal(task.status.state, 'TASK_STATE_COMPLETED', JSON.stringify(task.status));
    assert.ok(task.artifacts[0].parts.map((part) => part.text).join('') === expected, 'a reply was wrong');
    return task;
  }
  async function flood(count) {
    const numbers = Array(count).keys();
    const caller = async () => {
      for (const number of numbers) await send(`task ${number}`);
    };
    await Promise.all(Array.from({ length: CALLERS }, caller));
  }
  return { call, send, flood };
}

export const median = (values) => values.toSorted((a, b) => a - b)[values.length >> 1];

export async function timeOf(work) {
  const began = performance.now();
  await work();
  return performance.now() - began;
}

export async function medianTimeOf(count, work) {
  const times = [];
  for (let index = 0; index < count; index++) times.push(await timeOf(work));
  return median(times);
}

export const memoryOf = ({ pid }) => Number(execFileSync('ps', ['-o', 'rss=', '-p', String(pid)])) / 1024;

/** Measures `ours` and `theirs` in turn, and prints the median ratio with its spread. `target` is such as `>= 3`. */
export async function compare(name, { target, unit, rounds = 5, warmUp = true }, ours, theirs) {
  const pairs = [];
  for (let round = warmUp ? -1 : 0; round < rounds; round++) {
    const pair = round % 2 ? [await ours(), await theirs()] : [await theirs(), await ours()].reverse();
    if (round >= 0) pairs.push(pair);
  }
  const ratios = pairs.map(([mine, other]) => mine / other);
  const [sense, bound] = target.split(' ');
  const holds = sense === '>=' ? median(ratios) >= Number(bound) : median(ratios) <= Number(bound);
  const figure = (value) => Number(value.toPrecision(3));
  const [mine, other] = [0, 1].map((side) => figure(median(pairs.map((pair) => pair[side]))));
  const spread = `${figure(Math.min(...ratios))} to ${figure(Math.max(...ratios))}`;
  console.log(
    `${holds ? 'ok  ' : 'MISS'} ${name}: ${figure(median(ratios))}x (${spread}; target ${target}); ${mine} against ${other} ${unit}`,
  );
}
