// What a scenario is given: a network, machines to put on it, seeded chance, and a way to report figures.
import assert from 'node:assert/strict';
import { createHash } from 'node:crypto';
import { tempDir } from '../../test/support/suite.ts';
import { allLinked, Machine } from './machine.ts';
import { PORT } from './network.ts';

// The product's promises.
export const DOWN_WITHIN = 5;
export const BACK_WITHIN = 3;
// CI machines are shared, so the quick set allows this many seconds more on each of them.
const QUICK_SLACK = 3;

export class World {
  machines = [];
  #shared = tempDir();
  #draws = 0;

  constructor(network, { seed, quick, minutes }) {
    Object.assign(this, { network, seed, quick, minutes });
  }

  /** A whole number from `least` to `most`. The seed fixes the sequence. */
  between(least, most) {
    const drawn = createHash('sha256')
      .update(`${this.seed} ${this.#draws++}`)
      .digest()
      .readUInt32BE();
    return least + (drawn % (most - least + 1));
  }

  pick(choices) {
    return choices[this.between(0, choices.length - 1)];
  }

  note(text) {
    console.log(text);
  }

  /** Reports how long `waiting` takes from now, and fails if that is more than `limit` seconds. */
  async timed(what, waiting, limit = Number.POSITIVE_INFINITY) {
    const began = performance.now();
    const result = await waiting;
    const seconds = (performance.now() - began) / 1000;
    this.note(`${what}: ${seconds.toFixed(2)} s${Number.isFinite(limit) ? ` (limit ${limit})` : ''}`);
    assert.ok(seconds <= limit + (this.quick ? QUICK_SLACK : 0), `${what} took too long`);
    return result;
  }

  /** A machine that is not yet started. Beside config sections it takes `nat: true` and `clock: '+1h'`. */
  async machine(name, { nat = false, clock = undefined, ...config } = {}) {
    const host = await (nat ? this.network.addHostBehindNat() : this.network.addHost());
    const machine = new Machine(name, host, this.#shared);
    machine.configure(config);
    if (clock) machine.fakeClock(clock);
    this.machines.push(machine);
    return machine;
  }

  /** Machines that have the first as their seed, not yet started. */
  async seeded(settings) {
    const nodes = [];
    for (const [name, each] of Object.entries(settings)) nodes.push(await this.machine(name, each));
    for (const node of nodes.slice(1)) node.configure({ mesh: { seeds: [`${nodes[0].host.address}:${PORT}`] } });
    return nodes;
  }

  async mesh(settings) {
    return this.start(await this.seeded(settings));
  }

  /** Starts machines, and waits until each has a link to all the others. */
  async start(nodes) {
    await Promise.all(nodes.map((node) => node.start()));
    await allLinked(nodes);
    return nodes;
  }

  /** Partitions two nodes, and waits until both know. */
  async separate(a, b) {
    this.network.partition([a], [b]);
    await this.timed('both show down', Promise.all([a.sees(b.name, false), b.sees(a.name, false)]), DOWN_WITHIN);
  }

  async reunite(a, b) {
    this.network.heal();
    await this.timed('both show up', Promise.all([a.sees(b.name), b.sees(a.name)]), BACK_WITHIN);
  }
}
