import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import { once } from 'node:events';
import { chmodSync, readdirSync, readFileSync, statSync, writeFileSync } from 'node:fs';
import { createServer } from 'node:http';
import { join } from 'node:path';
import { createLan, namespaces } from '../support/namespaces.ts';
import { launch, PROGRAM, script, scripted, startNode, TestNode } from '../support/nodes.ts';
import { makeProject } from '../support/project.ts';
import { defer, perFile, succeeds, tempDir, test, until } from '../support/suite.ts';

const agents = { bot: scripted() };
const running = perFile(() => startNode('a', { agents: { ...agents, shell: {} }, limits: { request_body: '64KiB' } }));

test('a second node on the home, a port in use and a bad config each stop `up` with their reason', async () => {
  const node = await running();
  assert.equal((await node.json(['up', '--detach'])).error.code, 'node_running');
  const taken = await new TestNode('b', { server: { port: node.port } }).cli(['up']);
  assert.deepEqual([taken.code, /another program uses that port/.test(taken.stderr)], [2, true]);
  const bad = await new TestNode('b', { agents: { bot: scripted({ deny: ['Bash(rm *)'] }) } }).cli(['up', '--detach']);
  assert.deepEqual([bad.code, /agents\.bot/.test(bad.stderr)], [2, true]);
  assert.equal((await node.run('bot', 'still here')).reply, 'echo: still here');
});

test('an older Node is named as the cause', async () => {
  const pretend = "data:text/javascript,Object.defineProperty(process.versions,'node',{value:'24.1.0'})";
  const { code, stderr } = await launch([process.execPath, '--import', pretend, PROGRAM, '--version']).done;
  assert.equal(code, 2);
  assert.match(stderr, /needs Node 26 or later, and .* is 24\.1\.0\. Put a newer one/);
});

test('with git missing or too old a tree is refused, never left behind, and travels once git is there', async () => {
  const [bin, { cwd }] = [tempDir(), makeProject({ 'a.txt': 'a' })];
  const install = (program) => writeFileSync(join(bin, 'git'), `#!/bin/sh\n${program}\n`, { mode: 0o755 });
  install('exit 127');
  const env = { PATH: `${bin}:${process.env.PATH}` };
  const node = await startNode('a', { agents: { cat: { mode: 'command', command: 'cat' } } }, { env });
  const withGit = (program) => {
    install(program);
    return node.json(['run', 'cat', 'a.txt'], { cwd });
  };
  assert.match((await withGit('exit 127')).error.message, /need git 2\.34 or later \(none on the PATH runs\)/);
  assert.match((await withGit('echo git version 2.25.1')).error.message, /found git version 2\.25\.1.*--no-workspace/);
  assert.equal((await withGit(`PATH='${process.env.PATH}' exec git "$@"`)).reply, 'a');
});

test('a directory that all users share is not made a home', async () => {
  const [node, shared] = [new TestNode('b'), tempDir()];
  chmodSync(shared, 0o1777);
  const { stderr } = await node.cli(['up', '--home', shared, '--config', join(node.home, 'config.yaml')]);
  assert.match(stderr, /all users share it/);
  assert.equal(statSync(shared).mode & 0o7777, 0o1777);
});

test('a prompt over the limit is refused by name, however much of it is still unsent', async () => {
  const { stderr } = await (await running()).cli(['run', 'bot'], { input: 'x'.repeat(8 << 20) });
  assert.match(stderr, /over 65536 bytes.*limits\.request_body/);
});

test('a pipe that closes only detaches from a task, and says so', async () => {
  const node = await running();
  const [more, end] = [node.signal('more'), node.signal('end')];
  const run = node.launch(['run', 'bot', script({ say: 'a' }, { wait: more.path }, { say: 'b' }, { wait: end.path })]);
  await until('the first chunk', () => run.stdout === 'a');
  await once(run.child.stdout.destroy(), 'close');
  more.raise();
  assert.equal((await run.done).code, 1);
  assert.match(run.stderr, /The task is kept: `a2a-mesh attach \w{8}`/);
  end.raise();
  assert.equal((await node.finished('last')).state, 'completed');

  const listing = node.launch(['tasks']);
  listing.child.stdout.destroy();
  assert.deepEqual([(await listing.done).code, listing.stderr], [0, '']);
});

test('a node that is killed under `run` is named as dead, and `run` sees its task to the end after a restart', async () => {
  const node = await running();
  const run = node.launch(['run', 'bot', script({ say: 'a' }, { hang: true })]);
  await until('the first chunk', () => run.stdout === 'a');
  // So that the wait for the node does not run out on a busy machine.
  run.child.kill('SIGSTOP');
  await node.kill();
  await assert.rejects(node.api('/api/status'), { code: 'node_down', message: /The last one died/ });
  await node.start();
  run.child.kill('SIGCONT');
  assert.deepEqual([(await run.done).code, run.stdout], [1, 'a\n']);
  assert.match(run.stderr, /Task \w{8} failed/);
});

test('`logs` reads across a rotation and past half an entry', async () => {
  const node = new TestNode('a');
  const entry = (msg) => `${JSON.stringify({ level: 'info', time: 't', msg })}\n`;
  writeFileSync(join(node.home, 'node.log.1'), entry('one') + entry('two'));
  writeFileSync(join(node.home, 'node.log'), entry('torn').slice(0, 30) + entry('three'));
  const read = await node.json(['logs', '--lines', '2']);
  assert.deepEqual(
    read.map(({ msg }) => msg),
    ['two', 'three'],
  );
});

test('a damaged or newer file is reported, and left as it is', async () => {
  const node = await startNode('a', { agents });
  const long = await node.run('bot', script({ say: 'long reply ', times: 20_000 }));
  await node.run('bot', 'precious');
  await node.kill('SIGTERM');
  defer(() => node.cli(['down']));
  const later = (bytes) => bytes.fill(99, 63, 64);
  for (const [name, spoil, message] of [
    ['tasks.db', () => '', /tasks\.db is empty\. Restore it/],
    ['tasks.db', (bytes) => bytes.subarray(0, 8192), /tasks\.db has been cut short\. Restore it/],
    ['tasks.db', later, /newer a2a-mesh wrote .*tasks\.db\. Upgrade/],
    ['mesh.json', (bytes) => bytes.subarray(0, 40), /mesh\.json: it is not JSON\. Restore it/],
    ['sign-ins.json', () => '{ "version": 2 }', /sign-ins\.json: a newer a2a-mesh wrote it\. Upgrade/],
  ]) {
    const path = join(node.home, name);
    const [whole, spoilt] = [readFileSync(path), Buffer.from(spoil(readFileSync(path)))];
    writeFileSync(path, spoilt);
    const { error } = await node.json(['up', '--detach']);
    assert.deepEqual([error.code, readFileSync(path).equals(spoilt)], ['damaged_state', true]);
    assert.match(error.message, message);
    writeFileSync(path, whole);
  }

  // Damage deep inside shows only when it is read, and costs only the task that it touches.
  const [path, page] = [join(node.home, 'tasks.db'), 4096];
  const bytes = readFileSync(path);
  const start = Math.floor(bytes.indexOf('long reply '.repeat(360)) / page) * page;
  writeFileSync(path, bytes.fill(0xff, start, start + page));
  await node.start();
  assert.equal((await node.cli(['attach', long.id])).code, 1);
  assert.ok((await node.api('/api/status')).problems.some(({ message }) => /tasks\.db.*Restore it/.test(message)));
  assert.equal((await node.finished('last')).reply, 'echo: precious');
});

const OWN_MOUNTS = ['unshare', '--mount', ...(process.getuid() === 0 ? [] : ['--map-root-user'])];
test(
  'a full disk stops the node and keeps it from starting, doctor names it, and no accepted task is lost',
  async () => {
    const node = new TestNode('a', { agents: { bot: scripted({ trust: 'unrestricted' }) } });
    const steps = `
      mount -t tmpfs -o size=8m none "$DISK" || exit
      mesh() { "$NODE" "$PROGRAM" "$@" --home "$DISK/home" --config "$A2A_MESH_HOME/config.yaml" 2>&1; }
      trap 'mesh down --now' EXIT
      mesh up --detach; mesh run bot first
      cat /dev/zero >"$DISK/filler"
      mesh run bot second; mesh up; mesh doctor
      rm "$DISK/filler"
      mesh up --detach; mesh tasks`;
    const env = { ...node.env, DISK: tempDir(), NODE: process.execPath, PROGRAM };
    const { stdout } = await launch([...OWN_MOUNTS, 'sh', '-c', steps], { env, cwd: node.userHome }).done;
    assert.match(stdout, /echo: first.*answer broke off.*disk is full.*only 0 MiB free.*completed +first/s);
  },
  { needs: { 'mount namespaces': succeeds(...OWN_MOUNTS, 'true') } },
);

const OWN_PROC = (directory) => [...OWN_MOUNTS, '--pid', '--kill-child', `--mount-proc=${directory}`];
test(
  'a directory on a file system that makes none is refused at once, as a home or as a place to fetch to',
  async () => {
    const [node, barren] = [await running(), tempDir()];
    const { id } = await node.run('shell', 'echo 1 >out.log', {
      workspace: makeProject({ '.gitignore': '*.log' }).cwd,
    });
    const inside = join(barren, 'one/two');
    for (const args of [
      ['up', '--home', inside, '--config', join(node.home, 'config.yaml')],
      ['service', 'install', '--home', inside],
      ['fetch', id, '*.log', '--to', inside],
      ['fetch', id, '*.log', '--to', barren],
    ]) {
      const run = launch([...OWN_PROC(barren), process.execPath, PROGRAM, ...args], {
        env: node.env,
        cwd: node.userHome,
      });
      assert.match((await run.done).stderr, /no directory can be made in|Cannot copy into/, args.join(' '));
    }
  },
  { needs: { 'process namespaces': succeeds(...OWN_PROC('/proc'), 'true') }, timeout: 60_000 },
);

/** Gives a function that lifts the limit again. */
function limitDescriptors({ pid }, most) {
  const set = (soft) => void execFileSync('prlimit', [`--pid=${pid}`, `--nofile=${soft}:`]);
  const [, before] = /^Max open files +(\d+)/m.exec(readFileSync(`/proc/${pid}/limits`, 'utf8'));
  set(most);
  return () => set(before);
}
const prlimit = succeeds('prlimit', '--version');

test(
  "a node with no descriptor left to list the machine's addresses stays up",
  async () => {
    const { prefix } = await (await createLan()).addHost();
    const node = await startNode('a', { agents, server: { host: '0.0.0.0', log_level: 'debug' } }, { prefix });
    // Its log file cannot be opened either.
    let said = '';
    node.child.stderr.on('data', (chunk) => (said += chunk));
    const lift = limitDescriptors(node, 3);
    await until('a look at the addresses', () => /addresses could not be read|crashed/.test(said));
    lift();
    assert.equal((await node.run('bot', 'still here')).reply, 'echo: still here');
  },
  { needs: { namespaces, prlimit } },
);

test(
  'wherever descriptors run out in a task with a tree, the node stays up and then works again',
  async () => {
    const [node, { cwd }] = [await startNode('a', { agents: { shell: {} } }), makeProject({ 'a.txt': 'a' })];
    const run = () => node.run('shell', 'echo b >>a.txt', { cwd, workspace: true });
    for (let spare = 2; spare <= 26; spare += 2) {
      const lift = limitDescriptors(node, readdirSync(`/proc/${node.pid}/fd`).length + spare);
      const { error } = await run().catch((error) => ({ error }));
      lift();
      assert.match(error?.message ?? 'EMFILE', /EMFILE|too many open files/);
    }
    assert.equal((await run()).changes.status, 'waiting');
    // Those failures may be logged as errors, but none as a crash.
    assert.doesNotMatch(node.log(), /"level":"fatal"/);
    writeFileSync(join(node.home, 'node.log'), '');
  },
  { needs: { prlimit } },
);

test('a listing that breaks off leaves one whole value on stdout', async () => {
  const [node, sent] = [new TestNode('a'), `[${'{"id":"x"},'.repeat(100_000)}`];
  // In the node's place, since a real one cannot be made to die at a chosen byte.
  const server = createServer((_, response) => response.write(sent, () => response.destroy()));
  await once(server.listen(join(node.home, 'node.sock')), 'listening');
  defer(() => server.close());
  writeFileSync(join(node.home, 'node.json'), '{ "credential": "x" }');
  assert.equal((await node.json(['tasks'])).error.code, 'node_down');
  assert.deepEqual(readdirSync(node.home).sort(), ['config.yaml', 'node.json', 'node.sock']);
});

test.run();
