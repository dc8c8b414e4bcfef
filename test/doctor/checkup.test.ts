import assert from 'node:assert/strict';
import { once } from 'node:events';
import { chmodSync, cpSync, mkdirSync, readdirSync, readFileSync, rmSync, symlinkSync, writeFileSync } from 'node:fs';
import { createServer } from 'node:net';
import { dirname, join, resolve } from 'node:path';
import { Database } from '../../src/store/database.ts';
import { Namespace, namespaces } from '../support/namespaces.ts';
import { launch, PROGRAM, script, scripted, startMesh, startNode, TestNode } from '../support/nodes.ts';
import { reservePort } from '../support/ports.ts';
import { defer, succeeds, tempDir, test } from '../support/suite.ts';

const messageOf = ({ problems }, kind) => problems.find(({ code }) => code.startsWith(kind))?.message;
const troubled = {
  good: scripted(),
  out: scripted({}, '--logged-out'),
  crash: { command: 'sh', acp_args: ['-c', 'echo "no key $MY_KEY" >&2; exit 3'], env: { MY_KEY: 'a-secret-value' } },
  absent: { command: 'no-such-program' },
};

function assertAgentsJudged(found) {
  assert.match(messageOf(found, 'agent_trial:out'), /out is not logged in/);
  assert.match(messageOf(found, 'agent_trial:crash'), /exited with code 3: no key \[redacted\]/);
  assert.match(messageOf(found, 'agent_files:absent'), /correct agents\.absent\.command/);
  assert.equal(messageOf(found, 'agent_trial:good'), undefined);
}

test('with the node down, doctor tries the port, the seeds and each agent, and leaves no state', async () => {
  const squatter = createServer().listen(0, '127.0.0.1');
  await once(squatter, 'listening');
  const seeds = [`127.0.0.1:${await reservePort()}`];
  defer(() => squatter.close());
  const node = new TestNode('a', { server: { port: squatter.address().port }, mesh: { seeds }, agents: troubled });
  const { code, stdout } = await node.cli(['doctor', '--json']);
  const found = JSON.parse(stdout);
  assert.deepEqual([code, found.node], [1, 'down']);
  assert.match(messageOf(found, 'port'), /Another program uses port \d+.*server\.port/);
  assert.match(messageOf(found, 'seed'), /nothing listens.*mesh\.seeds/);
  assertAgentsJudged(found);
  const left = readdirSync(node.home, { recursive: true }).filter((path) => !/^homes(\/\w+)?$/.test(path));
  assert.deepEqual(left, ['config.yaml']);
});

test('doctor names each damaged file that would keep the node from starting, and a working_dir that is a file', async () => {
  const node = await startNode('a', { agents: { bot: scripted({ working_dir: PROGRAM }) } });
  await node.kill();
  assert.equal(messageOf(await node.json(['doctor']), 'damaged'), undefined);
  const names = ['tasks.db', 'operator.json', 'sign-ins.json', 'identity.pem'];
  for (const name of names) writeFileSync(join(node.home, name), 'rubbish');
  const found = JSON.parse((await node.cli(['doctor', '--json'])).stdout);
  for (const name of names) assert.match(messageOf(found, `damaged:${name}`), /Restore it from a backup/);
  assert.match(messageOf(found, 'agent_files:bot'), /^Create the directory/);
});

// Root may write any file.
const asUser = process.getuid() === 0 ? ['unshare', '--map-user=1000', '--map-group=1000'] : [];

test(
  'doctor and up name a database file that cannot be opened for writing',
  async () => {
    const node = new TestNode('a', {}, { prefix: asUser });
    const [database, log] = ['tasks.db', 'tasks.db-wal'].map((name) => join(node.home, name));
    new Database(database, assert.fail).flush();
    const found = async () => messageOf(await node.json(['doctor']), 'damaged:tasks.db') ?? '';
    chmodSync(database, 0o400);
    assert.match(await found(), /tasks\.db \(EACCES\)\. Make it yours/);
    chmodSync(database, 0o600);
    chmodSync(log, 0o400);
    assert.match((await node.json(['up'])).error.message, /tasks\.db-wal \(EACCES\)\. Make it yours/);
    rmSync(database);
    mkdirSync(database);
    assert.match((await node.json(['up'])).error.message, /tasks\.db is not a file\. Move it away/);
  },
  { needs: { 'an ordinary user': succeeds(...asUser, 'true') } },
);

test('doctor names a bad config, a missing git and a missing sandbox', async () => {
  const node = new TestNode('a', {}, { env: { PATH: tempDir() } });
  const bare = await node.json(['doctor']);
  assert.match(messageOf(bare, 'git'), /git 2\.34 or later/);
  if (process.platform === 'linux') assert.match(messageOf(bare, 'no_sandbox'), /Install bubblewrap/);
  node.configure({ pool: { max_proceses: 2 } });
  const { code, stdout } = await node.cli(['doctor']);
  assert.equal(code, 1);
  assert.match(stdout, /^warning: .*line 1: pool\.max_proceses: unknown key\. Did you mean max_processes\?/);
});

test('with the node up, doctor disturbs no task, and status then shows the same list', async () => {
  const node = await startNode('a', { agents: troubled });
  const go = node.signal('go');
  const { id } = await node.submit('good', script({ say: 'a' }, { wait: go.path }, { say: 'b' }));
  await node.task(id, ({ reply }) => reply === 'a');
  assert.ok(messageOf(await node.json(['status']), 'agent_files:absent'));
  const found = await node.json(['doctor']);
  assert.equal(found.node, 'up');
  assertAgentsJudged(found);
  assert.deepEqual((await node.json(['status'])).problems, found.problems);
  go.raise();
  assert.equal((await node.finished(id)).reply, 'ab');
  assert.equal((await node.json(['tasks'])).length, 1);
});

test('a peer that is down is listed with what its addresses did, until it is back', async () => {
  const [a, b] = await startMesh({ a: {}, b: {} });
  await b.kill();
  await a.sees('b', false);
  assert.match(messageOf(await a.json(['status']), 'peer'), /^b is down/);
  const unreached = new RegExp(`^b cannot be reached at 127.0.0.1:${b.port} \\(nothing listens\\)`);
  assert.match(messageOf(await a.json(['doctor']), 'peer'), unreached);
  await b.start();
  await a.sees('b');
  const after = await a.json(['status']);
  assert.deepEqual([messageOf(after, 'peer'), messageOf(after, 'seed')], [undefined, undefined]);

  await a.kill('SIGTERM');
  const stored = readFileSync(join(a.home, 'mesh.json'), 'utf8');
  assert.equal(messageOf(await a.json(['doctor']), 'peer'), undefined);
  await b.kill();
  a.configure({ mesh: { token: 'another-token-which-would-forget-the-peers' } });
  assert.match(messageOf(await a.json(['doctor']), 'peer'), unreached);
  assert.equal(readFileSync(join(a.home, 'mesh.json'), 'utf8'), stored);
});

test(
  'doctor says when mDNS has no network',
  async () => {
    const { prefix } = await Namespace.create();
    const node = new TestNode('a', { server: { host: '0.0.0.0' } }, { prefix });
    assert.match(messageOf(await node.json(['doctor']), 'mdns'), /no IPv4 network.*mesh\.seeds/);
  },
  { needs: { namespaces } },
);

test('status says when the installed version is not the running one', async () => {
  const node = new TestNode('a');
  const copy = tempDir();
  cpSync(dirname(PROGRAM), join(copy, 'dist'), { recursive: true });
  symlinkSync(resolve('node_modules'), join(copy, 'node_modules'));
  const manifest = JSON.parse(readFileSync('package.json', 'utf8'));
  const install = (version) => writeFileSync(join(copy, 'package.json'), JSON.stringify({ ...manifest, version }));
  install(manifest.version);
  await launch([process.execPath, join(copy, 'dist/a2a-mesh.js'), 'up', '--detach'], { env: node.env }).done;
  defer(() => node.cli(['down', '--now']));
  assert.equal(messageOf(await node.json(['status']), 'outdated'), undefined);
  install('99.0.0');
  assert.match((await node.cli(['status'])).stdout, /but 99\.0\.0 is installed\. Restart it/);
  install(manifest.version);
  rmSync(join(copy, 'dist'), { recursive: true });
  assert.match(messageOf(await node.json(['status']), 'outdated'), /its files have been replaced/);
});

test.run();
