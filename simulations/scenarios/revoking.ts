import assert from 'node:assert/strict';
import { rmSync } from 'node:fs';
import { join } from 'node:path';
import { MESH_TOKEN } from '../../test/support/nodes.ts';
import { until } from '../../test/support/suite.ts';
import { allLinked } from '../kit/machine.ts';
import { PORT } from '../kit/network.ts';
import { assertRuns, startCounting } from '../kit/work.ts';

/** They have only each other as peers, share a new token, and refuse the first. */
async function assertRemain(...nodes) {
  await allLinked(nodes);
  await until('one token', async () => new Set(await Promise.all(nodes.map((node) => node.token()))).size === 1);
  for (const { host } of nodes) {
    const status = (token) => {
      const call = `fetch('http://127.0.0.1:${PORT}/a2a', { method: 'POST', headers: { authorization: 'Bearer ${token}' } })`;
      return host.sh(`${process.execPath} -e "${call}.then(({ status }) => process.stdout.write(String(status)))"`);
    };
    assert.equal(status(MESH_TOKEN), '401');
    assert.notEqual(status(await nodes[0].token()), '401');
  }
  await assertRuns(nodes[0], `sh@${nodes[1].name}`);
}

const isRefused = (node) =>
  until(`${node.name} to be refused`, async () =>
    (await node.api('/api/status')).problems.some(({ code }) => code.startsWith('refused:')),
  );

export const scenarios = {
  'revoke-with-open-tasks': {
    async play(world) {
      const [owner, stolen] = await world.mesh({ owner: {}, stolen: {} });
      const [sent, taken] = [await startCounting(owner, 'sh@stolen'), await startCounting(stolen, 'sh@owner')];
      assert.match((await owner.cli(['revoke', 'stolen'])).stdout, /A2A clients need/);
      const failed = await owner.finished(sent.id);
      assert.deepEqual([failed.state, failed.error.code], ['failed', 'revoked']);
      assert.equal((await owner.finished(taken.id)).state, 'canceled');

      sent.stop();
      assert.ok((await stolen.events(sent.id)).at(-1).result, 'the revoked node has a result to offer');
      await isRefused(stolen);
      assert.deepEqual(await owner.api(`/api/tasks/${sent.id}`), failed);
      assert.notEqual((await owner.cli(['apply', sent.id])).code, 0);
      assert.equal(sent.app.read('count'), '');
    },
  },

  'revoke-with-member-asleep': {
    async play(world) {
      const [sleeper, owner, stolen] = await world.mesh({ sleeper: {}, owner: {}, stolen: {} });
      sleeper.freeze();
      world.network.partition([owner], [sleeper]);
      assert.match((await owner.cli(['revoke', 'stolen'])).stdout, /not heard yet.*: sleeper$/m);

      await stolen.kill();
      for (const file of ['identity.pem', 'mesh.json']) rmSync(join(stolen.home, file));
      stolen.configure({ mesh: { node_id: 'disguised' } });
      await stolen.start();
      sleeper.thaw();
      // The sleeper knows no better than to admit a new key that holds the old token.
      await stolen.reaches(sleeper);
      const task = await startCounting(stolen, 'sh@sleeper');

      world.network.heal();
      await world.timed('the sleeper drops both keys', sleeper.hasOnly(owner));
      assert.equal((await sleeper.finished(task.id)).state, 'canceled');
      await isRefused(stolen);
      await assertRemain(owner, sleeper);
      assert.doesNotMatch(owner.log(), /disguised/);
    },
  },

  'revoke-twice-in-partition': {
    async play(world) {
      const [a, b, x, y] = await world.mesh({ a: {}, b: {}, x: {}, y: {} });
      // Each side keeps, and gives its new token to, the node that the other side revokes.
      world.network.partition([a, y], [b, x]);
      const revoked = await Promise.all([a.json(['revoke', 'x']), b.json(['revoke', 'y'])]);
      assert.deepEqual(
        revoked.map(({ unheard }) => unheard),
        [['b'], ['a']],
      );
      world.network.heal();
      await world.timed('both revocations hold on both sides', allLinked([a, b]));
      await assertRemain(a, b);
      for (const node of [x, y]) assert.notEqual(await node.token(), await a.token());
    },
  },

  leave: {
    async play(world) {
      const [stayer, leaver, absent] = await world.mesh({ stayer: {}, leaver: {}, absent: {} });
      const task = await startCounting(stayer, 'sh@leaver');
      await absent.kill();
      assert.equal((await leaver.cli(['leave'])).code, 0);
      assert.equal((await stayer.finished(task.id)).state, 'failed');
      assert.equal((await leaver.finished(task.id)).state, 'canceled');
      await leaver.kill();
      await Promise.all([leaver.start(), absent.start()]);
      await allLinked([stayer, absent]);
      await leaver.hasOnly();

      await leaver.cli(['join', (await stayer.json(['invite'])).code]);
      await allLinked([stayer, leaver, absent]);
      await assertRuns(absent, 'sh@leaver');
    },
  },
};
