import assert from 'node:assert/strict';
import { copyFileSync, mkdirSync, rmSync, symlinkSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { AGENT, script } from '../../test/support/nodes.ts';
import { makeProject } from '../../test/support/project.ts';
import { defer, tempDir } from '../../test/support/suite.ts';
import { allLinked } from '../kit/machine.ts';
import { assertRuns } from '../kit/work.ts';

const ALONE = { mesh: { token: undefined } };

/** A machine with this host name and no home yet. Its node is left to the commands to start. */
async function newMachine(world, name) {
  const machine = await world.machine(name);
  const bin = join(tempDir(), 'bin');
  mkdirSync(bin);
  symlinkSync(process.execPath, join(bin, 'node'));
  rmSync(machine.home, { recursive: true });
  machine.env.PATH = `${bin}:/usr/bin:/bin`;
  machine.prefix = [...machine.prefix, 'unshare', '--uts', 'sh', '-c', `hostname ${name}; exec "$@"`, 'sh'];
  defer(() => machine.cli(['down', '--now']));
  return Object.assign(machine, { bin });
}

async function assertRefused(node, code, reason) {
  const { code: exit, stderr } = await node.cli(['join', code]);
  assert.notEqual(exit, 0);
  assert.match(stderr, reason);
}

export const scenarios = {
  'three-commands': {
    async play(world) {
      const [laptop, desktop] = [await newMachine(world, 'laptop'), await newMachine(world, 'desktop')];
      // The scripted agent, under a name that a node with no config looks for.
      copyFileSync(AGENT, join(desktop.bin, 'agent.mjs'));
      const adapter = '#!/usr/bin/env node\nimport("./agent.mjs")';
      writeFileSync(join(desktop.bin, 'gemini'), adapter, { mode: 0o755 });
      const app = makeProject({ test: 'flaky\n' });
      app.write('notes', 'uncommitted\n');

      const type = async () => {
        await laptop.cli(['up', '--detach']);
        const invite = await laptop.cli(['invite']);
        assert.match(invite.stderr, /10 minutes.*works once.*use every agent in the mesh/s);
        const code = invite.stdout.trim().split(' ').at(-1);
        assert.match((await desktop.cli(['join', code])).stdout, /^Joined laptop/);
        const prompt = script({ shell: 'cat notes' }, { write: 'test', text: 'steady\n' });
        return laptop.cli(['run', 'gemini@desktop', prompt], app);
      };
      const { code, stdout, stderr } = await world.timed('from two empty homes to an applied result', type());
      assert.deepEqual([code, stdout, app.read('test')], [0, 'uncommitted\n', 'steady\n'], stderr);

      for (const node of [laptop, desktop]) await node.cli(['down']);
      for (const node of [laptop, desktop]) await node.cli(['up', '--detach']);
      assert.equal((await laptop.cli(['run', 'gemini', 'again'])).stdout, 'echo: again\n');
    },
  },

  'refused-codes': {
    async play(world) {
      const inviter = await world.machine('inviter', { ...ALONE, clock: '+0' });
      const [first, second] = [await world.machine('first', ALONE), await world.machine('second', ALONE)];
      await Promise.all([inviter, first, second].map((node) => node.start()));
      const [used, spare] = [await inviter.json(['invite']), await inviter.json(['invite'])].map(({ code }) => code);

      const at = world.between('mesh1_'.length, used.length - 1);
      await assertRefused(first, used.slice(0, at) + (used[at] === 'A' ? 'B' : 'A') + used.slice(at + 1), /altered/);
      inviter.setClock('+9m');
      assert.equal((await first.json(['join', used])).peer, 'inviter');
      await assertRefused(second, used, /already been used/);
      inviter.setClock('+10m');
      await assertRefused(second, spare, /has expired/);
      await inviter.hasOnly(first);
      await second.hasOnly();
    },
  },

  'join-from-behind-nat': {
    slow: true,
    async play(world) {
      const [vm, laptop] = [await world.machine('vm', ALONE), await world.machine('laptop', { nat: true })];
      await Promise.all([vm.start(), laptop.start()]);
      await assertRefused(vm, (await laptop.json(['invite'])).code, /Tried 192\.168\.1\.2:18010.*Open TCP port 18010/);
      const token = await laptop.token();
      await laptop.cli(['join', (await vm.json(['invite'])).code]);
      assert.equal(await vm.token(), token);
      await assertRuns(vm, 'sh@laptop');
    },
  },

  'one-name-twice': {
    async play(world) {
      const twin = { mesh: { node_id: 'twin' } };
      const [hub, elder, younger] = await world.seeded({ hub: {}, elder: twin, younger: twin });
      await Promise.all([hub.start(), elder.start()]);
      await hub.hasOnly(elder);
      await younger.start();
      await allLinked([hub, elder, younger]);
      // The name stays with its first holder, even when the other is the first to come back.
      await Promise.all([hub.kill(), elder.kill()]);
      await hub.start();
      await hub.reaches(younger);
      await elder.start();
      for (const [name, meant] of [
        ['twin', elder],
        [`twin-${younger.key.slice(0, 6)}`, younger],
      ]) {
        await assertRuns(hub, `sh@${name}`);
        assert.equal((await meant.api('/api/tasks')).length, 1);
      }
    },
  },

  'needs-upgrade': {
    async play(world) {
      const [older, newer] = await world.seeded({ older: {}, newer: {} });
      newer.env.NODE_OPTIONS = `--import ${new URL('../kit/next-link-version.mjs', import.meta.url)}`;
      await Promise.all([older.start(), newer.start()]);
      for (const [node, other] of [
        [older, 'newer'],
        [newer, 'older'],
      ]) {
        await node.sees(other, false);
        assert.match((await node.cli(['peers'])).stdout, new RegExp(`${other} +needs upgrade .* \\d+\\.\\d+\\.\\d+`));
      }
    },
  },
};
