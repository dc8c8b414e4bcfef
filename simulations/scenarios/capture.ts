import assert from 'node:assert/strict';
import { randomBytes } from 'node:crypto';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { decodeInvite } from '../../src/mesh/joining/invite-code.ts';
import { launch, OPERATOR_TOKEN } from '../../test/support/nodes.ts';
import { makeProject } from '../../test/support/project.ts';
import { tempDir, until } from '../../test/support/suite.ts';
import { PORT } from '../kit/network.ts';
import { says } from '../kit/work.ts';

const FILE_BYTES = 65_536;
const word = () => randomBytes(16).toString('hex');

export const scenarios = {
  capture: {
    async play(world) {
      const file = join(tempDir(), 'wire.pcap');
      const options = ['-i', 'br0', '-Z', 'root', '-B', '32768', '-U', '-w', file];
      const tcpdump = launch([...world.network.lan.bridge.prefix, 'tcpdump', ...options]);
      await says(tcpdump, /listening on/);

      const mesh = { token: undefined };
      const vm = await world.machine('vm', { mesh });
      const laptop = await world.machine('laptop', { mesh, nat: true });
      const desktop = await world.machine('desktop', { mesh, nat: true });
      await Promise.all(world.machines.map((node) => node.start()));
      const secrets = { token: await vm.token(), 'operator token': OPERATOR_TOKEN, prompt: word() };
      for (const node of [laptop, desktop]) {
        const { code } = await vm.json(['invite']);
        secrets[`${node.name}'s invite`] = decodeInvite(code).secret;
        await node.cli(['join', code]);
      }
      await laptop.reaches(desktop, 'vm');

      // Git cannot compress noise, so a pack holds it as it is.
      const noise = randomBytes(FILE_BYTES);
      secrets['file content'] = noise.subarray(1000, 1032);
      const app = makeProject({ noise });
      for (const address of ['sh@vm', 'sh@desktop']) {
        const task = await laptop.run(address, `echo ${secrets.prompt}; wc -c < noise`, { workspace: app.cwd });
        assert.equal(task.reply, `${secrets.prompt}\n${FILE_BYTES}\n`);
      }

      // A word sent in the clear shows that the capture is whole, and that this search would find a leak.
      const canary = word();
      laptop.host.sh(`${process.execPath} -e "fetch('http://${vm.host.address}:${PORT}/live?${canary}')"`);
      await until('the canary to be captured', () => readFileSync(file).includes(canary));
      tcpdump.child.kill();
      assert.match((await tcpdump.done).stderr, /^0 packets dropped by kernel/m);
      const wire = readFileSync(file);
      assert.ok(wire.length > 3 * FILE_BYTES, 'the tree crossed once directly and twice through the relay');
      for (const [what, secret] of Object.entries(secrets)) {
        const bytes = Buffer.from(secret);
        for (const form of [bytes, bytes.toString('hex'), bytes.toString('base64').slice(0, -4)]) {
          assert.ok(!wire.includes(form), `the ${what} is on the wire`);
        }
      }
      world.note(`${Math.round(wire.length / 1024)} KiB captured, without: ${Object.keys(secrets).join(', ')}`);
    },
  },
};
