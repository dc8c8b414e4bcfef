// Real meshes behind real listeners in this process, on a loopback network that a test can cut, slow and record.
import { once } from 'node:events';
import { connect, createServer } from 'node:net';
import { z } from 'zod';
import { Health } from '../../src/base/health.ts';
import { createLog } from '../../src/base/log.ts';
import { Secrets } from '../../src/base/secrets.ts';
import { configSchema } from '../../src/config/schema.ts';
import { loadIdentity } from '../../src/mesh/members/identity.ts';
import { Mesh } from '../../src/mesh/mesh.ts';
import { Gate } from '../../src/net/gate.ts';
import { Listener } from '../../src/net/listener.ts';
import { Router } from '../../src/net/router.ts';
import { reservePort } from '../support/ports.ts';
import { defer, tempDir, until } from '../support/suite.ts';

export const TOKEN = 'a-token-that-the-test-nodes-share';

export class Network {
  /** Whether one node can open a connection to another, by their names, at this host. */
  canDial = (_from, _to, _host) => true;
  /** When set, connections pass through a proxy: `{ delayMs, captured }`, or `{}` to be able to cut them. */
  wire;
  dials = [];
  #nodes = new Map();
  #cut = (_from, _to) => false;
  #held = [];

  constructor(wire = undefined) {
    this.wire = wire;
  }

  /** Holds back all bytes between `side` and the rest, without closing anything. */
  partition(...side) {
    this.#cut = (from, to) => side.includes(from) !== side.includes(to);
  }

  heal() {
    this.#cut = () => false;
    for (const deliver of this.#held.splice(0)) deliver();
  }

  /** Lets nodes dial a port of the test's own, and returns its address. */
  add(name, port) {
    this.#nodes.set(port, name);
    return `127.0.0.1:${port}`;
  }

  /** `settings` is the config's `mesh` section, plus `home`, `port`, `load` and `tuning`. */
  async start(name, { home = tempDir(), port = 0, load = () => ({}), tuning = undefined, ...settings } = {}) {
    const mesh = { node_id: name, token: TOKEN, ...settings };
    const config = configSchema.parse({ server: { host: '127.0.0.1' }, mesh });
    const secrets = new Secrets();
    const log = createLog(secrets, (line) => process.env.LOG && console.log(name, line.trim()), 'debug');
    const health = new Health(log);
    const identity = await loadIdentity(home);
    const agents = [{ name: 'echo', description: `the echo of ${name}`, max_tasks: 2 }];
    const dial = (host, to) => this.#dial(name, host, to);
    const node = new Mesh({ home, identity, config, agents, projects: [], load, dial, log, health, secrets, tuning });
    node.handle('echo', z.unknown(), (params) => params);

    const rules = { allowedIps: [], plaintextFrom: [], failedSignIns: 10 };
    const router = new Router(node.routes, new Gate(rules, { ...node.credentials, operator: () => false }), log);
    const listener = new Listener({ identity: identity.certificate, certificate: identity.clientCertificate, router });
    const bound = await listener.listen('127.0.0.1', port || (await reservePort()));
    const relayed = [];
    const stop = async () => {
      await node.stop();
      listener.close();
    };
    defer(stop);
    const address = this.add(name, bound);
    await node.start(bound, (stream) => {
      listener.acceptRelayed(stream);
      if (this.wire?.captured) stream.on('data', (chunk) => relayed.push(chunk));
    });
    return {
      mesh: node,
      name,
      home,
      identity,
      health,
      stop,
      relayed,
      key: identity.key,
      port: bound,
      address,
      restart: (changes = {}) => this.start(name, { home, port: bound, load, tuning, ...settings, ...changes }),
    };
  }

  /** Starts nodes that have the first as their seed, and waits until all are linked. */
  async mesh(names, settings = {}) {
    const nodes = [await this.start(names[0], settings)];
    for (const name of names.slice(1)) nodes.push(await this.start(name, { seeds: [nodes[0].address], ...settings }));
    await linked(...nodes);
    return nodes;
  }

  async #dial(from, host, port) {
    this.dials.push({ from, host, port, at: performance.now() });
    const to = this.#nodes.get(port);
    // Only ports that this network opened are ever dialled.
    if (!to || !this.canDial(from, to, host) || this.#cut(from, to)) throw new Error('no route');
    const socket = connect(this.wire ? await this.#proxy(from, to, port) : port, '127.0.0.1');
    await once(socket, 'connect');
    return socket;
  }

  async #proxy(from, to, port) {
    const server = createServer({ noDelay: true }, (near) => {
      server.close();
      const far = connect({ port, host: '127.0.0.1', noDelay: true });
      this.#carry(near, far, from, to);
      this.#carry(far, near, to, from);
    });
    await once(server.listen(0, '127.0.0.1').unref(), 'listening');
    return server.address().port;
  }

  #carry(source, sink, from, to) {
    const pass = (deliver) => {
      if (this.#cut(from, to)) this.#held.push(deliver);
      else if (this.wire.delayMs) setTimeout(deliver, this.wire.delayMs);
      else deliver();
    };
    source.unref().on('error', () => {});
    source.on('close', () => pass(() => sink.end()));
    source.on('data', (chunk) => {
      this.wire.captured?.push(chunk);
      pass(() => sink.write(chunk));
    });
  }
}

export const peerOf = (node, other) => node.mesh.peers().find(({ key }) => key === other.key);
export const namesAt = (node) =>
  node.mesh
    .peers()
    .map(({ name }) => name)
    .sort();

/** Waits until a call gets through between every two of `nodes`, which a link about to be replaced may not do. */
export function linked(...nodes) {
  const pairs = nodes.flatMap((node) => nodes.filter((other) => other !== node).map((other) => [node, other]));
  const answers = ([node, other]) => node.mesh.request(other.key, 'echo', {}).catch(() => false);
  return until(`links between ${nodes.map(({ name }) => name)}`, async () => {
    if (!pairs.every(([node, other]) => peerOf(node, other)?.healthy)) return false;
    return (await Promise.all(pairs.map(answers))).every(Boolean);
  });
}
