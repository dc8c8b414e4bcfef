import { execFileSync } from 'node:child_process';
import { mkdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { scripted, TestNode } from '../../test/support/nodes.ts';
import { until } from '../../test/support/suite.ts';
import { PORT } from './network.ts';

/** `sh` streams what a command prints, and `bot` is the scripted ACP agent. */
export const AGENTS = { sh: { mode: 'command', command: 'sh', args: ['-c'] }, bot: scripted() };

/** A real node in a network namespace of its own. */
export class Machine extends TestNode {
  constructor(name, host, shared) {
    super(name, { server: { host: '0.0.0.0', port: PORT }, agents: AGENTS }, { prefix: host.prefix, shared });
    this.host = host;
    this.env.TMPDIR = join(this.directory, 'tmp');
    mkdirSync(this.env.TMPDIR);
  }

  /** From its next start, the node loads this file of the kit first, and has `env` too. */
  preload(file, env) {
    Object.assign(this.env, env, { NODE_OPTIONS: `--require "${fileURLToPath(new URL(file, import.meta.url))}"` });
  }

  /** A scenario that has failed may still be running, and must not start a node again behind the clean-up. */
  start() {
    return this.retired ? Promise.reject(new Error('the scenario is over')) : super.start();
  }

  /** From the node's next start, its wall clock follows `setClock`. */
  fakeClock(offset) {
    this.setClock(offset);
    Object.assign(this.env, {
      LD_PRELOAD: execFileSync('faketime', ['-m', '-f', '+0', 'printenv', 'LD_PRELOAD'], { encoding: 'utf8' }).trim(),
      FAKETIME_TIMESTAMP_FILE: join(this.directory, 'clock'),
      FAKETIME_NO_CACHE: '1',
      FAKETIME_DONT_FAKE_MONOTONIC: '1',
      FAKETIME_DISABLE_SHM: '1',
    });
  }

  /** `offset` is from the real time, such as `+1h`. */
  setClock(offset) {
    // Written over the old text, so that the node never finds the file empty.
    writeFileSync(join(this.directory, 'clock'), `${offset}\n`.padEnd(16), { flag: this.env.LD_PRELOAD ? 'r+' : 'w' });
  }

  freeze() {
    process.kill(this.pid, 'SIGSTOP');
  }

  thaw() {
    process.kill(this.pid, 'SIGCONT');
  }

  async peers() {
    return (await this.api('/a2a/peers')).peers;
  }

  async token() {
    return (await this.api('/api/tokens')).mesh;
  }

  /** Waits for a link to `other` through the relay called `via`, or for a direct one. */
  reaches(other, via = null) {
    const isIt = (peer) => peer.key === other.key && peer.healthy && peer.via === via;
    const what = `${this.name} to reach ${other.name} ${via ? `through ${via}` : 'directly'}`;
    return until(what, async () => (await this.peers()).some(isIt), 40_000);
  }

  /** Waits until `others` are its only peers, and all are up. */
  hasOnly(...others) {
    const wanted = others.map(({ key }) => `${key} true`).sort();
    const shown = async () => (await this.peers()).map(({ key, healthy }) => `${key} ${healthy}`).sort();
    const what = `${this.name}'s peers to be [${others.map(({ name }) => name)}]`;
    return until(what, async () => (await shown()).join() === wanted.join(), 40_000);
  }

  /** How often it has marked a peer down. */
  get downs() {
    return this.log().split('a peer is down').length - 1;
  }
}

export const allLinked = (nodes) =>
  Promise.all(nodes.map((node) => node.hasOnly(...nodes.filter((other) => other !== node))));
