// Tasks between five nodes, while nodes are killed, frozen and cut off at random.
import assert from 'node:assert/strict';
import { setTimeout as pause } from 'node:timers/promises';
import { script } from '../../test/support/nodes.ts';
import { makeProject } from '../../test/support/project.ts';
import { until } from '../../test/support/suite.ts';
import { allLinked } from '../kit/machine.ts';
import { assertSameLog } from '../kit/work.ts';

const SEND_EVERY_MS = 80;
const TREE_EVERY = 10;
const COUNT = '0,1,2,3,4,';

/** Each marks its start, speaks, pauses so that a fault can land in mid-stream, and leaves a file. */
const PROMPTS = {
  sh: (starts, number, seconds) =>
    `printf x >> ${starts.path}; printf ${COUNT}; sleep ${seconds}; echo > file-${number}; printf ${number}`,
  // One process serves all of this agent's tasks that have no tree, so its pause is short.
  bot: (starts, number) =>
    script({ mark: starts.path }, { chunks: 5 }, { shell: `sleep 0.1; echo > file-${number}` }, { say: `${number}` }),
};

const FAULTS = {
  async kills(_, victim) {
    await victim.kill();
    victim.away = victim.killed = true;
    return () => victim.start().then(() => (victim.away = false));
  },
  freezes(_, victim) {
    victim.freeze();
    return () => victim.thaw();
  },
  partitions(world, victim) {
    const side = [victim, world.pick(world.machines)];
    const rest = world.machines.filter((node) => !side.includes(node));
    world.network.partition(side, rest);
    return () => world.network.heal();
  },
};

const ROTA = ['kills', 'partitions', 'kills', 'freezes', 'kills', 'partitions'];

async function disturb(world, isOver) {
  const counts = { kills: 0, freezes: 0, partitions: 0 };
  for (let round = 0; !isOver(); round++) {
    const kind = ROTA[round % ROTA.length];
    const victim = world.pick(world.machines);
    const mend = await FAULTS[kind](world, victim);
    counts[kind]++;
    await pause(world.between(100, kind === 'kills' ? 1500 : 6000));
    await mend();
    await pause(world.between(100, 1000));
  }
  return counts;
}

/** Sends until some node says that it has the task. One that died without saying may have kept its own as well. */
async function send(number, { origins, agent, where, seconds, app }) {
  const unanswered = [];
  for (const origin of origins) {
    if (origin.away) continue;
    const starts = origin.signal(`starts-${number}-${origin.name}`);
    const prompt = PROMPTS[agent](starts, number, seconds);
    const task = await origin.submit(`${agent}@${where}`, prompt, { workspace: app?.cwd }).catch((error) => {
      if (error.code !== 'node_down') throw error;
    });
    if (task) return { id: task.id, origin, starts, number, app, unanswered };
    unanswered.push(starts);
  }
  throw new Error(`No node took task ${number}.`);
}

async function check(world, { id, origin, starts, number, app, unanswered }) {
  const task = await origin.api(`/api/tasks/${id}`);
  const executor = world.machines.find(({ name }) => name === task.node);
  const about = JSON.stringify(task);
  if (task.state === 'completed') {
    assert.deepEqual([task.reply, starts.count()], [COUNT + number, 1], about);
    if (app) assert.equal(task.changes.files.map(({ path }) => path).join(), `file-${number}`);
  } else {
    assert.deepEqual([task.state, task.error?.code, executor.killed], ['failed', 'node_stopped', true], about);
  }
  for (const each of [starts, ...unanswered]) assert.ok(each.count() <= 1, `started twice: ${about}`);
  await assertSameLog(origin, executor, id);
  for (const other of world.machines) {
    if (other === origin || other === executor || !other.held.has(id)) continue;
    assert.deepEqual(
      (await other.events(id)).map(({ state }) => state),
      ['rejected'],
      `${other.name} also had ${about}`,
    );
  }
  return task;
}

async function churn(world, count) {
  const pool = { mesh: { labels: ['pool'] } };
  const nodes = await world.mesh({ a: pool, b: pool, c: pool, d: pool, e: pool });
  const app = makeProject({ readme: 'x' });
  const plans = Array.from({ length: count }, (_, number) => {
    const first = world.between(0, nodes.length - 1);
    return {
      origins: [...nodes.slice(first), ...nodes.slice(0, first)],
      agent: world.pick(['sh', 'bot']),
      where: world.pick(['pool', world.pick(nodes).name]),
      seconds: world.between(0, 20) / 10,
      app: number % TREE_EVERY ? null : app,
    };
  });

  const sending = [];
  const feed = async () => {
    for (const [number, plan] of plans.entries()) {
      sending.push(send(number, plan));
      await pause(SEND_EVERY_MS);
    }
  };
  const [faults] = await Promise.all([disturb(world, () => sending.length === count), feed()]);
  const sent = await Promise.all(sending);
  await allLinked(nodes);
  const idle = (node) =>
    until(`${node.name} to have no open task`, async () => (await node.api('/api/status')).tasks.open === 0, 120_000);
  await world.timed('all ended after the last fault', Promise.all(nodes.map(idle)));

  for (const node of nodes) node.held = new Set((await node.api('/api/tasks?limit=10000')).map(({ id }) => id));
  const tasks = [];
  for (const each of sent) tasks.push(await check(world, each));
  const some = (test) => tasks.filter(test).length;
  world.note(
    Object.entries(faults)
      .map(([kind, times]) => `${times} ${kind}`)
      .join(', '),
  );
  world.note(`${count} tasks, ${some(({ node, origin }) => node !== origin)} of them on a peer`);
  world.note(
    `${some(({ error }) => !error)} completed, ${some(({ error }) => error)} failed as their executor was killed`,
  );
  world.note('none lost, started twice or stuck, and all logs equal');
}

export const scenarios = {
  'churn-short': { alone: true, minutes: 4, play: (world) => churn(world, 150) },
  churn: { slow: true, alone: true, minutes: 8, play: (world) => churn(world, 1000) },
};
