// Mixed work on three nodes under steady faults. Nothing may be lost, and nothing may pile up.
import assert from 'node:assert/strict';
import { join } from 'node:path';
import { setTimeout as pause } from 'node:timers/promises';
import { AGENT, scripted } from '../../test/support/nodes.ts';
import { makeProject } from '../../test/support/project.ts';
import { censusOf, comesToRest, filesOf, processesOf } from '../kit/census.ts';
import { Job, PLAIN_JOBS, TREE_JOBS } from '../kit/jobs.ts';
import { allLinked } from '../kit/machine.ts';

// What a node keeps for a month it keeps here for seconds, so that whatever remains at rest is a leak.
const SETTINGS = {
  limits: { retention: '30s', slot_disk: 1 },
  pool: { idle_shutdown: '15s' },
  agents: { bot: scripted({}, '--load') },
};
// The first census waits for this share of the time, by when code is compiled and caches are full.
const WARM_UP = 0.25;
/** How much each figure may grow from the first census to the last. */
const SLACK = { 'heap MiB': 2, 'resident MiB': 20, descriptors: 0, 'timers and sockets': 0, files: 3, slots: 0 };
// A task that is sent to an agent in the moment after its death can still fail by it.
const AFTERSHOCK_MS = 1000;

/** Notes on `node` that tasks may fail with `codes`, from now until the returned function is called. */
function strike(node, ...codes) {
  const entry = { codes, over: undefined };
  node.strikes.push(entry);
  return () => (entry.over = performance.now() + AFTERSHOCK_MS);
}

const isAgent = ({ words }) => words[1] === AGENT || (words[1] === '-c' && words[2].startsWith("printf '#"));

/** Each gives false if it found nothing to strike. A restart hides growth, so the first node is never killed. */
const FAULTS = {
  async 'nodes killed'(world) {
    const node = world.pick(world.machines.slice(1));
    const over = strike(node, 'node_stopped');
    await node.kill();
    await pause(world.between(0, 2000));
    await node.start();
    over();
  },
  async 'agents killed'(world) {
    const node = world.pick(world.machines);
    const agents = processesOf(node).filter(isAgent);
    if (agents.length === 0) return false;
    strike(node, 'agent_crashed', 'agent_failed')();
    try {
      process.kill(world.pick(agents).pid, 'SIGKILL');
    } catch (error) {
      assert.equal(error.code, 'ESRCH');
      return false;
    }
  },
  async 'links cut'(world) {
    const node = world.pick(world.machines);
    const others = world.machines.filter((other) => other !== node);
    world.network.partition([node], world.pick([others, [world.pick(others)]]));
    await pause(world.between(500, 7000));
    world.network.heal();
  },
  async 'nodes frozen'(world) {
    const node = world.pick(world.machines);
    node.freeze();
    await pause(world.between(500, 6000));
    node.thaw();
  },
};

class Soak {
  jobs = [];
  faults = Object.fromEntries(Object.keys(FAULTS).map((kind) => [kind, 0]));

  constructor(world) {
    this.world = world;
    this.apps = new Map(world.machines.map((node) => [node, makeProject({ mine: '', theirs: '' })]));
  }

  run(job, origin, executor) {
    const newJob = () => this.jobs[this.jobs.push(new Job(origin, executor, this.jobs.length)) - 1];
    return job({ world: this.world, newJob, app: this.apps.get(origin) });
  }

  /** Has each agent work for each origin, with its tree and without, which makes the stores and homes that stay. */
  async acquaint() {
    const meet = async ({ newJob, app }) => {
      for (const workspace of [app.cwd, undefined]) {
        const [sh, bot] = [newJob(), newJob()];
        await Promise.all([sh.submit(sh.sh('true'), { workspace }), bot.submit(bot.bot(), { workspace })]);
        for (const job of [sh, bot]) await job.ends('completed', '');
      }
    };
    const { machines } = this.world;
    for (const origin of machines) await Promise.all(machines.map((executor) => this.run(meet, origin, executor)));
  }

  /** Each node has one person at work on its tree and one without, beside one source of faults. */
  async work(minutes) {
    const { world } = this;
    const end = performance.now() + minutes * 60_000;
    const repeat = async (longestPause, act) => {
      while (performance.now() < end) await act().then(() => pause(world.between(0, longestPause)));
    };
    const lane = (origin, jobs, longestPause) =>
      repeat(longestPause, () => this.run(world.pick(Object.values(jobs)), origin, world.pick(world.machines)));
    await Promise.all([
      ...world.machines.flatMap((origin) => [lane(origin, PLAIN_JOBS, 500), lane(origin, TREE_JOBS, 5000)]),
      repeat(4000, async () => {
        const kind = world.pick(Object.keys(FAULTS));
        if ((await FAULTS[kind](world)) !== false) this.faults[kind]++;
      }),
    ]);
  }

  /** Waits until the nodes have forgotten every task and ended every agent, and takes each one's census. */
  async rest() {
    const { machines } = this.world;
    await allLinked(machines);
    const tasksOn = async (node) => (await node.api('/api/tasks')).map(({ state, title }) => `${state} task ${title}`);
    await Promise.all(machines.map((node) => comesToRest(node, 120, () => tasksOn(node))));
    return Promise.all(machines.map(censusOf));
  }
}

async function soak(world) {
  const nodes = await world.seeded({ steady: SETTINGS, b: SETTINGS, c: SETTINGS });
  for (const node of nodes) {
    node.strikes = [];
    node.preload('probe.cjs', { PROBE: join(node.directory, 'probe') });
  }
  await world.start(nodes);
  const run = new Soak(world);
  await run.acquaint();
  await run.work(world.minutes * WARM_UP);
  const before = await run.rest();
  const known = nodes.map((node) => new Set(filesOf(node)));
  await run.work(world.minutes * (1 - WARM_UP));
  const after = await run.rest();

  const { jobs, faults } = run;
  const count = (state) => jobs.filter(({ task }) => task?.state === state).length;
  world.note(
    Object.entries(faults)
      .map(([kind, times]) => `${times} ${kind}`)
      .join(', '),
  );
  world.note(
    `${count('completed')} tasks completed, ${count('canceled')} cancelled, ${count('failed')} failed by a kill`,
  );
  const grown = [];
  for (const [index, { name }] of nodes.entries()) {
    const figures = Object.entries(SLACK).map(([what, slack]) => {
      const [first, last] = [before[index][what], after[index][what]];
      // A node that is killed is at another point of its warm-up at each census, so only its files compare.
      if (last > first + slack && (index === 0 || ['files', 'slots'].includes(what))) grown.push(`${name}: ${what}`);
      return `${what} ${+first.toFixed(1)} -> ${+last.toFixed(1)}`;
    });
    world.note(`${name}: ${figures.join(', ')}`);
    const added = filesOf(nodes[index]).filter((path) => !known[index].has(path));
    if (added.length > 0) world.note(`  new: ${added.slice(0, 10).join(' ')}`);
  }
  assert.deepEqual(
    jobs.filter(({ starts }) => starts.count() > 1).map(({ id }) => id),
    [],
    'these tasks ran twice',
  );
  assert.deepEqual(grown, []);
}

export const scenarios = { soak: { long: true, alone: true, minutes: 10, play: soak } };
