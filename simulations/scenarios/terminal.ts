import assert from 'node:assert/strict';
import { says } from '../kit/work.ts';

export const scenarios = {
  'waiting-run': {
    async play(world) {
      const [origin, executor] = await world.mesh({ origin: {}, executor: {} });
      const go = origin.signal('go');
      const begin = async () => {
        const prompt = `echo before; until [ -e ${go.path} ]; do sleep 0.1; done; echo after`;
        const run = origin.launch(['run', 'sh@executor', prompt]);
        await says(run, /before/);
        return Object.assign(run, { id: /Task (\w+)/.exec(run.stderr)[1] });
      };
      const [patient, interrupted, closed] = await Promise.all([begin(), begin(), begin()]);
      await world.separate(origin, executor);
      await says(patient, /Waiting for executor to come back/);
      interrupted.child.kill('SIGINT');
      closed.child.kill('SIGHUP');
      assert.equal((await interrupted.done).code, 130);
      await closed.done;

      await origin.kill();
      await says(patient, /Waiting for this machine's node/);
      await origin.start();
      await world.reunite(origin, executor);
      assert.equal((await origin.finished(interrupted.id)).state, 'canceled');
      go.raise();
      for (const { code, stdout } of [await patient.done, await origin.cli(['attach', closed.id])]) {
        assert.deepEqual([code, stdout], [0, 'before\nafter\n']);
      }
    },
  },
};
