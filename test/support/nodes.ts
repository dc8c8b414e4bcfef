// Real nodes, from the built package, each in a temporary home. A test fails if one leaves a process behind.
import assert from 'node:assert/strict';
import { spawn } from 'node:child_process';
import { randomUUID } from 'node:crypto';
import { once } from 'node:events';
import { existsSync, mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { text } from 'node:stream/consumers';
import { fileURLToPath } from 'node:url';
import { Client } from '../../src/cli/client.ts';
import { findHome } from '../../src/config/home.ts';
import { headStart, lendKeys } from './head-start.ts';
import { reservePort } from './ports.ts';
import { processesIn } from './processes.ts';
import { defer, tempDir, until } from './suite.ts';

export { processesIn };
export const PROGRAM = fileURLToPath(new URL('../../dist/a2a-mesh.js', import.meta.url));
export const AGENT = fileURLToPath(new URL('agent.mjs', import.meta.url));
// Files run side by side, and a node must not join another file's mesh that has taken the port of its dead peer.
export const MESH_TOKEN = `a-mesh-token-for-tests-${randomUUID()}`;
export const OPERATOR_TOKEN = 'an-operator-token-only-for-tests';

/** The config entry for the scripted agent. */
export const scripted = (settings = {}, ...flags) => ({
  command: process.execPath,
  acp_args: [AGENT, ...flags],
  ...settings,
});
/** The prompt that makes it play `steps`. */
export const script = (...steps) => JSON.stringify(steps);

/** Starts a command. `stdout` and `stderr` grow as it runs, and `done` resolves to it with its `code`. Null `input` keeps stdin open. */
export function launch([command, ...args], { input = '', ...options } = {}) {
  const child = spawn(command, args, options);
  const run = { child, stdout: '', stderr: '', code: undefined, done: undefined };
  for (const name of ['stdout', 'stderr']) child[name].setEncoding('utf8').on('data', (chunk) => (run[name] += chunk));
  child.stdin.on('error', () => undefined);
  if (input !== null) child.stdin.end(input);
  run.done = once(child, 'close').then(([code, signal]) => Object.assign(run, { code: code ?? signal }));
  defer(() => child.kill('SIGKILL'));
  return run;
}

export class TestNode {
  /** `config` is merged, section by section, into one for loopback. `prefix` goes before the node's command. */
  constructor(name, config = {}, { env = {}, prefix = [], shared = tempDir() } = {}) {
    const directory = tempDir();
    Object.assign(this, {
      name,
      prefix,
      shared,
      directory,
      home: join(directory, 'home'),
      userHome: join(directory, 'user'),
    });
    this.env = { PATH: process.env.PATH, HOME: this.userHome, A2A_MESH_HOME: this.home, ...env };
    this.client = new Client(findHome(this.home));
    this.config = {
      server: { host: '127.0.0.1', port: 0, shutdown_timeout: '1ms' },
      security: { auth_token: OPERATOR_TOKEN },
      mesh: { node_id: name, token: MESH_TOKEN },
      // Agents and the test signal to each other through files here.
      sandbox: { allowed_roots: [shared] },
      agents: {},
    };
    for (const path of [this.home, this.userHome]) mkdirSync(path);
    this.configure(config);
    defer(async () => {
      await this.kill('SIGTERM');
      assert.doesNotMatch(this.log(), /"level":"(error|fatal)"/);
      await until(`${name}'s processes to end`, () => processesIn(this.home).length === 0);
    });
  }

  configure(sections) {
    for (const [name, keys] of Object.entries(sections)) this.config[name] = { ...this.config[name], ...keys };
    writeFileSync(join(this.home, 'config.yaml'), JSON.stringify(this.config));
  }

  /** Starts it, or starts it again on the same port. */
  async start() {
    if (this.config.server.port === 0) this.configure({ server: { port: await reservePort() } });
    lendKeys(this.home);
    const [command, ...args] = [...this.prefix, process.execPath, ...headStart.flags, PROGRAM, 'up', '--json'];
    const env = { ...this.env, ...headStart.env };
    const child = spawn(command, args, { env, cwd: this.userHome, stdio: ['ignore', 'pipe', 'pipe'] });
    this.exited = once(child, 'exit');
    this.child = child;
    const stderr = text(child.stderr);
    const [said] = await Promise.race([once(child.stdout, 'data'), stderr.then((last) => [last])]);
    const { url, pid, key } = String(said).startsWith('{\n') ? JSON.parse(said) : {};
    assert.ok(url, `${this.name} did not start: ${said}`);
    Object.assign(this, { url, pid, key, port: Number(new URL(url).port) });
    return this;
  }

  async kill(signal = 'SIGKILL') {
    if (this.child?.exitCode !== null || this.child.signalCode) return;
    for (const each of [signal, 'SIGCONT']) process.kill(this.pid ?? this.child.pid, each);
    await this.exited;
  }

  log() {
    return existsSync(join(this.home, 'node.log')) ? readFileSync(join(this.home, 'node.log'), 'utf8') : '';
  }

  /** Starts a CLI command. It runs outside any git tree unless given a `cwd`. */
  launch(args, options = {}) {
    return launch([...this.prefix, process.execPath, PROGRAM, ...args], {
      env: this.env,
      cwd: this.userHome,
      ...options,
    });
  }

  cli(args, options = {}) {
    return this.launch(args, options).done;
  }

  async json(args, options = {}) {
    return JSON.parse((await this.cli([...args, '--json'], options)).stdout);
  }

  /** The operator API: a GET, or with `body` a POST. */
  api(path, body = undefined) {
    return body ? this.client.post(path, body) : this.client.get(path);
  }

  submit(address, prompt, more = {}) {
    return this.api('/api/tasks', { address, prompt, ...more });
  }

  /** The task's whole log, once it is finished. */
  async events(id) {
    const lines = await text(await this.client.open(`/api/tasks/${id}/events`));
    return lines
      .trimEnd()
      .split('\n')
      .flatMap((line) => JSON.parse(line).events);
  }

  async finished(id) {
    await this.events(id);
    return this.api(`/api/tasks/${id}`);
  }

  async run(address, prompt, more = {}) {
    return this.finished((await this.submit(address, prompt, more)).id);
  }

  /** Waits until the task satisfies `condition`, and returns it. */
  task(id, condition) {
    return until(`${condition}`, async () => [await this.api(`/api/tasks/${id}`)].find(condition));
  }

  sees(name, healthy = true) {
    const shown = async () =>
      (await this.api('/a2a/peers')).peers.find((peer) => peer.name === name && peer.healthy === healthy);
    return until(`${this.name} to see ${name} ${healthy ? 'up' : 'down'}`, shown);
  }

  post(method, params, { path = '/a2a', headers = {}, signal = undefined } = {}) {
    return fetch(this.url + path, {
      method: 'POST',
      headers: { authorization: `Bearer ${MESH_TOKEN}`, 'content-type': 'application/json', ...headers },
      body: JSON.stringify({ jsonrpc: '2.0', id: 1, method, params }),
      signal,
    });
  }

  async rpc(method, params, options = {}) {
    return (await this.post(method, params, options)).json();
  }

  /** The results of a streamed A2A call. */
  async *stream(method, params, options = {}) {
    const response = await this.post(method, params, options);
    assert.equal(response.headers.get('content-type'), 'text/event-stream');
    let partial = '';
    for await (const chunk of response.body.pipeThrough(new TextDecoderStream())) {
      const events = (partial + chunk).split('\n\n');
      partial = events.pop();
      for (const event of events) if (event.startsWith('data: ')) yield JSON.parse(event.slice(6)).result;
    }
  }

  /** A file for the steps `wait` and `mark`. */
  signal(name) {
    const path = join(this.shared, name);
    const count = () => (existsSync(path) ? readFileSync(path, 'utf8').length : 0);
    return {
      path,
      count,
      raise: () => writeFileSync(path, 'x'),
      raised: (times = 1) => until(name, () => count() >= times),
    };
  }
}

export const startNode = (name, config = {}, options = {}) => new TestNode(name, config, options).start();

/** Starts a node for each `name: config`, all seeded with the last, and waits until each sees the others. */
export async function startMesh(configs, options = {}) {
  const shared = tempDir();
  const nodes = Object.entries(configs).map(([name, config]) => new TestNode(name, config, { shared, ...options }));
  const { port } = await nodes.at(-1).start();
  for (const node of nodes.slice(0, -1)) node.configure({ mesh: { seeds: [`127.0.0.1:${port}`] } });
  await Promise.all(nodes.slice(0, -1).map((node) => node.start()));
  for (const node of nodes) for (const other of nodes) if (other !== node) await node.sees(other.name);
  return nodes;
}
