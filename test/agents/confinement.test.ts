import assert from 'node:assert/strict';
import { once } from 'node:events';
import { existsSync, mkdirSync, readdirSync, readFileSync, symlinkSync } from 'node:fs';
import { createServer } from 'node:net';
import { join } from 'node:path';
import { findAutoloads } from '../../src/agents/processes/workspace-settings.ts';
import { defer, tempDir, test } from '../support/suite.ts';
import { confined, finish, machine, plant, setEnv } from './launching.ts';

/** Those of `paths` for which `probe`, a shell command about $f, succeeds. */
async function passing(run, probe, paths, options?) {
  const { out, code } = await run(
    `for f in ${paths.join(' ')}; do (${probe}) >/dev/null 2>&1 && echo $f; done; true`,
    options,
  );
  assert.equal(code, 0);
  return out.split('\n').filter(Boolean);
}
const READ = 'grep secret $f';
const WRITE = 'echo changed > $f';

function secretsOf({ user, nodeHome, configFile }) {
  const planted = [join(nodeHome, 'mesh-token'), join(nodeHome, 'slots/two/work'), join(user, '.ssh/id_ed25519')];
  return [
    configFile,
    ...[...planted, join(user, '.netrc'), join(user, '.config/gh/hosts.yml')].map((path) => plant(path)),
  ];
}

test(
  'a sandboxed agent reads and writes its slot, HOME and allowed roots, and nothing private',
  async () => {
    const host = machine();
    const shared = tempDir();
    const { run, home } = await host.launcher({}, { allowed_roots: [shared, host.nodeHome] });
    const own = [join(host.slot, 'a'), join(home, 'a'), join(shared, 'a')].map((path) => plant(path));
    const others = [...secretsOf(host), plant(join(host.user, 'notes'))];
    const inTmp = plant(join(host.root, 'beside'));
    assert.deepEqual(await passing(run, READ, [...own, ...others, inTmp]), own);
    assert.deepEqual(await passing(run, WRITE, [...own, ...others, '/usr/planted', '/run/planted']), own);
    await passing(run, WRITE, [inTmp]);
    assert.equal(readFileSync(inTmp, 'utf8'), 'secret\n');
  },
  confined,
);

test(
  "a workspace agent also reads the user's home, less credentials and the blacklist",
  async () => {
    const host = machine();
    const [notes, diary] = [plant(join(host.user, 'notes')), plant(join(host.user, 'diary/today'))];
    const linked = plant(join(host.user, 'dotfiles/aws/credentials'));
    symlinkSync('dotfiles/aws', join(host.user, '.aws'));
    const { run } = await host.launcher({ trust: 'workspace' }, { blacklist: ['~/diary'] });
    assert.deepEqual(await passing(run, READ, [notes, diary, linked, ...secretsOf(host)]), [notes]);
    assert.deepEqual(await passing(run, WRITE, [notes, 'in-slot']), ['in-slot']);
  },
  confined,
);

for (const place of ['user', 'root']) {
  test(
    `a working directory that holds the node's home (${place}) uncovers no secret, even by renaming`,
    async () => {
      const host = machine();
      const secrets = secretsOf(host);
      const file = plant(join(host[place], 'file'));
      const { run } = await host.launcher();
      const there = { cwd: host[place], writable: [host[place]] };
      assert.deepEqual(await passing(run, READ, [file, ...secrets], there), [file]);
      await passing(run, WRITE, secrets, there);
      const above = ['state', 'etc', '.config', '.ssh', '.netrc'].map((name) => join(host.user, name));
      assert.deepEqual(await passing(run, 'mv $f $f.moved', [file, ...above], there), [file]);
      for (const secret of secrets) assert.equal(readFileSync(secret, 'utf8'), 'secret\n');
    },
    confined,
  );
}

test(
  "the node's processes and sockets are out of reach, and loopback is not",
  async () => {
    const { nodeHome, root, launcher } = machine();
    const addresses = [{ path: join(nodeHome, 's') }, { path: join(root, 's') }, { host: '127.0.0.1', port: 0 }];
    for (const address of addresses) {
      const server = createServer((socket) => socket.end()).listen(address);
      defer(() => server.close());
      await once(server, 'listening');
      if (address.host) address.port = server.address().port;
    }
    const { spawn, run } = await launcher();
    const script = `Promise.all(${JSON.stringify(addresses)}.map((address) => new Promise((done) =>
    require('net').connect(address, () => done('open')).on('error', () => done('shut'))))).then((r) => console.log(r.join()))`;
    assert.equal(
      (await finish(await spawn({ command: process.execPath, args: ['-e', script] }))).out,
      'shut,shut,open',
    );
    assert.deepEqual(await passing(run, 'test -e /proc/$f', ['self', process.pid]), ['self']);
    assert.match((await run('grep CapEff /proc/self/status; echo > /dev/shm/a && echo shm')).out, /\s0+\nshm$/);
  },
  confined,
);

test(
  'a program behind links in the home runs, with its packages and toolchain and without what lies beside',
  async () => {
    const { user, launcher } = machine();
    const prefix = join(user, '.nvm/versions/node/v20');
    plant(join(prefix, 'lib/node_modules/greeting/index.js'), 'module.exports = "hello"');
    const script =
      '#!/usr/bin/env node\nconsole.log(require("greeting"), String(require("child_process").execSync("tool")))';
    plant(join(prefix, 'lib/node_modules/agent/cli.js'), script, 0o755);
    mkdirSync(join(prefix, 'bin'));
    symlinkSync('../lib/node_modules/agent/cli.js', join(prefix, 'bin/agent'));
    symlinkSync('versions/node/v20', join(user, '.nvm/current'));
    plant(join(user, '.cargo/bin/tool'), '#!/bin/sh\ncat "$RUSTUP_HOME/name"', 0o755);
    plant(join(user, '.rustup/name'), 'rust');
    for (const bin of ['.local/bin', 'bin']) plant(join(user, bin, 'other'));
    const bins = ['.nvm/current/bin', '.cargo/bin', '.local/bin', 'bin', ''].map((name) => join(user, name));
    setEnv({ PATH: [...bins, process.env.PATH].join(':'), RUSTUP_HOME: join(user, '.rustup') });
    const { spawn, run } = await launcher({ command: 'agent' });
    assert.equal((await finish(await spawn())).out, 'hello rust');
    const beside = ['.cargo/credentials.toml', '.local/share/app/data', 'ssl/key', 'notes'].map((name) =>
      plant(join(user, name)),
    );
    assert.deepEqual(await passing(run, READ, beside), []);
  },
  confined,
);

test(
  "a script in the config's arguments finds its imports, and a file in the prompt stays hidden",
  async () => {
    const { root, launcher } = machine();
    plant(join(root, 'node_modules/far/index.js'), 'module.exports = "far"');
    plant(join(root, 'near.mjs'), 'export default "near"');
    const source = `import far from 'far'; import near from './near.mjs'; import fs from 'fs';
    console.log(far, near, fs.existsSync(process.argv[2]))`;
    const { spawn, agent } = await launcher({
      command: process.execPath,
      acp_args: [plant(join(root, 'agent.mjs'), source)],
    });
    const child = await spawn({ args: [...agent.args, plant(join(root, 'private.txt'))] });
    assert.equal((await finish(child)).out, 'far near false');
  },
  confined,
);

test(
  'a link that an agent plants on its PATH uncovers nothing',
  async () => {
    const { user, slot, launcher } = machine();
    const notes = plant(join(user, 'documents/notes'));
    symlinkSync(join(user, 'documents'), join(slot, 'bin'));
    const { run } = await launcher({ env: { PATH: `${slot}/bin:${process.env.PATH}` } });
    assert.deepEqual(await passing(run, READ, [notes]), []);
  },
  confined,
);

test(
  'a read-only mount survives rm -rf, a writable one takes writes, and neither shows credentials',
  async () => {
    const { user, slot, launcher } = machine();
    const [data, results] = [tempDir(), tempDir()];
    plant(join(data, 'rows'));
    plant(join(user, '.ssh/id'));
    const mounts = [
      { from: data, to: join(slot, 'in/data'), rw: false },
      { from: plant(join(data, 'one')), to: join(slot, 'one'), rw: false },
      { from: results, to: join(slot, 'out'), rw: true },
      { from: user, to: join(slot, 'home'), rw: false },
    ];
    const { run } = await launcher();
    const files = ['in/data/rows', 'one', 'home/.ssh/id', 'home/etc/mesh.yaml'];
    assert.deepEqual(await passing(run, READ, files, { mounts }), ['in/data/rows', 'one']);
    await run('rm -rf in one; echo > out/model', { mounts });
    assert.deepEqual([readdirSync(data).sort(), readdirSync(results)], [['one', 'rows'], ['model']]);
  },
  confined,
);

test(
  'a link planted where a mount goes leads nothing outside the slot',
  async () => {
    const { slot, launcher } = machine();
    const [data, elsewhere] = [tempDir(), tempDir()];
    plant(join(data, 'rows'));
    for (const name of ['in', 'data']) symlinkSync(elsewhere, join(slot, name));
    const mounts = ['in/deep/data', 'data'].map((to) => ({ from: data, to: join(slot, to), rw: false }));
    const { run } = await launcher();
    assert.equal((await run('cat in/deep/data/rows data/rows', { mounts })).out, 'secret\nsecret');
    assert.deepEqual(readdirSync(elsewhere), []);
  },
  confined,
);

test('with no sandbox a writable mount is a link, and a read-only one is refused', async () => {
  const { slot, launcher } = machine();
  const { run } = await launcher({ trust: 'unrestricted' });
  const mount = { from: tempDir(), to: join(slot, 'data'), rw: true };
  await run('echo > data/made', { mounts: [mount] });
  assert.ok(existsSync(join(mount.from, 'made')));
  await assert.rejects(run('true', { mounts: [{ ...mount, rw: false }] }), /cannot be mounted read-only/);
  await assert.rejects(run('true', { mounts: [{ ...mount, from: '/no/such/data' }] }), /not there/);
  plant(join(slot, 'full/work'));
  await assert.rejects(run('true', { mounts: [{ ...mount, to: join(slot, 'full') }] }), /files in the way/);
});

test(
  "opencode is not shown a workspace's plugins",
  async () => {
    const { slot, launcher } = machine();
    const files = ['.opencode/plugins/a.js', 'opencode.json', 'opencode.jsonc'].map((name) =>
      plant(join(slot, name), name.endsWith('c') ? '{"model": "secret"}' : '{"plugins": ["secret"]}'),
    );
    const { run, agent } = await launcher({ preset: 'opencode' });
    const autoloads = findAutoloads(agent.preset, slot, slot);
    assert.deepEqual(await passing((script) => run(script, { autoloads }), READ, files), [files[2]]);
  },
  confined,
);

test.run();
