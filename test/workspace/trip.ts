// Both ends of a workspace in one process, joined by a fetch that counts bytes.
import { execFileSync } from 'node:child_process';
import { lstatSync, mkdirSync, readdirSync, readFileSync, readlinkSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { Readable } from 'node:stream';
import { configSchema } from '../../src/config/schema.ts';
import { ExecutorTrees } from '../../src/workspace/executor.ts';
import { manifestSchema, resultSchema } from '../../src/workspace/manifest.ts';
import { OriginTrees } from '../../src/workspace/origin.ts';
import { defer, tempDir } from '../support/suite.ts';

process.env.GIT_CONFIG_GLOBAL = '/dev/null';
process.env.GIT_CONFIG_NOSYSTEM = '1';

export const defaultLimits = configSchema.parse({}).limits;

export const sh = (cwd, script) =>
  execFileSync('sh', ['-ec', script], { cwd, encoding: 'utf8', stdio: ['ignore', 'pipe', 'pipe'], maxBuffer: 1 << 28 });

export function write(root, files) {
  for (const [path, content] of Object.entries(files)) {
    mkdirSync(dirname(join(root, path)), { recursive: true });
    writeFileSync(join(root, path), content);
  }
}

export const read = (root, path) => readFileSync(join(root, path), 'utf8');

export const INIT = 'git init -q -b main . && git config user.name Ada && git config user.email ada@example.com';
export const COMMIT = 'git add -A && git commit -qm';

export function repository(files) {
  const root = join(tempDir(), 'app');
  mkdirSync(root);
  write(root, files);
  sh(root, `${INIT} && ${COMMIT} first`);
  return root;
}

/** Every file outside .git, as its kind and bytes. */
export function contents(root, prefix = '', found = {}) {
  const at = (path) => Buffer.concat([Buffer.from(`${root}/`), Buffer.from(path, 'latin1')]);
  for (const name of readdirSync(at(prefix), 'latin1')) {
    const path = prefix + name;
    const stat = lstatSync(at(path));
    if (name === '.git') continue;
    if (stat.isDirectory()) contents(root, `${path}/`, found);
    else if (stat.isSymbolicLink()) found[path] = `link ${readlinkSync(at(path))}`;
    else if (stat.isFile()) found[path] = `${stat.mode & 0o100 ? 'exec' : 'file'} ${readFileSync(at(path), 'latin1')}`;
  }
  return found;
}

export const lines = (count, edits = {}) =>
  Array.from({ length: count }, (_, at) => `${edits[at] ?? `line ${at}`}\n`).join('');

/** Until the test ends. */
export function setEnvironment(variables) {
  for (const [name, value] of Object.entries(variables)) {
    const before = process.env[name];
    defer(() => (before === undefined ? delete process.env[name] : Object.assign(process.env, { [name]: before })));
    process.env[name] = value;
  }
}

export const failure = (code, message = /./) => ({ code, message });

export function ends({ home = tempDir(), limits = {}, executorLimits = limits } = {}) {
  const origin = new OriginTrees({
    directory: join(home, 'sent'),
    nodeHome: home,
    limits: { ...defaultLimits, ...limits },
  });
  const executor = new ExecutorTrees({
    directory: join(home, 'received'),
    limits: { ...defaultLimits, ...executorLimits },
  });
  const wire = { bytes: 0 };
  let count = 0;

  function crossing(value) {
    const text = JSON.stringify(value);
    wire.bytes += text.length;
    return JSON.parse(text);
  }
  async function* counted(stream) {
    for await (const chunk of stream) {
      wire.bytes += chunk.length;
      yield chunk;
    }
  }
  const fetchFrom = (serve) => async (request) => Readable.from(counted(serve(crossing(request))));

  function newSlot(mounts = []) {
    const directory = join(home, `slot-${count++}`);
    const slot = { tree: join(directory, 'tree'), state: join(directory, 'state'), mounts };
    for (const path of [slot.tree, slot.state]) mkdirSync(path, { recursive: true });
    return slot;
  }

  /** Sends the tree and checks it out. `finish` brings the result home without applying it. */
  async function start(cwd, { slot = newSlot(), explicit, include = [], follows } = {}) {
    const task = `task-${count++}`;
    const tree = await origin.locate(cwd, explicit);
    const { manifest, heldBack } = await origin.snapshot(task, tree, { include, follows });
    const sent = { task, root: tree.root, manifest };
    const received = { task, origin: 'ab'.repeat(32), manifest: manifestSchema.parse(crossing(manifest)) };
    await executor.receive(
      received,
      fetchFrom((request) => origin.serve(sent, request)),
    );
    const checkedOut = await executor.checkout(received, slot);
    const trip = {
      sent,
      received,
      slot,
      heldBack,
      tree: slot.tree,
      cwd: checkedOut.cwd,
      fetchResult: fetchFrom((request) => executor.serve(received, trip.result, request)),
      async finish() {
        const result = await executor.collect(received, slot);
        await executor.release(received);
        trip.result = result && resultSchema.parse(crossing(result));
        return result && origin.receive(sent, trip.result, trip.fetchResult);
      },
      apply: (options = {}) => origin.apply(sent, trip.result, options),
      undo: () => origin.undo(sent),
    };
    return trip;
  }

  /** A whole task whose agent is a shell script. */
  async function run(cwd, script, options) {
    const trip = await start(cwd, options);
    sh(trip.tree, script);
    trip.files = await trip.finish();
    return trip;
  }

  return { home, origin, executor, wire, newSlot, start, run };
}
