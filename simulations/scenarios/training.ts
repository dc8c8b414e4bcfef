// The training week, shortened: data that stays put, a silent job, a closed lid and a checkpoint.
import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import { readdirSync, statSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { makeProject } from '../../test/support/project.ts';
import { tempDir, until } from '../../test/support/suite.ts';
import { assertSameLog, says } from '../kit/work.ts';

const MIB = 2 ** 20;
const CHECKPOINT_MIB = 1024;
const LIMIT = '1s';

const bytesReceivedBy = ({ host }) => Number(/eth0: *(\d+)/.exec(host.sh('cat /proc/net/dev'))[1]);

export const scenarios = {
  training: {
    slow: true,
    alone: true,
    minutes: 6,
    async play(world) {
      const data = tempDir();
      writeFileSync(join(data, 'shard'), Buffer.alloc(2 * MIB));
      const [desktop, laptop] = await world.mesh({
        desktop: {
          agents: { shell: { permissions: 'auto', max_tasks: 1, idle_timeout: LIMIT } },
          pool: { idle_shutdown: LIMIT },
          // Both the data and the checkpoint are larger.
          limits: { workspace_size: '1MiB' },
          projects: { vision: { mounts: { data } } },
        },
        laptop: {},
      });
      const [second, trained, last] = ['second', 'trained', 'last'].map((name) => laptop.signal(name));
      const waitFor = ({ path }) => `until [ -e ${path} ]; do sleep 0.1; done`;
      const train = [
        'echo "epoch 1 on $(wc -c < data/shard) bytes"',
        waitFor(second),
        `mkdir checkpoints; head -c ${CHECKPOINT_MIB}M /dev/urandom > checkpoints/final.pt`,
        `echo "epoch 2"; printf x > ${trained.path}`,
        waitFor(last),
        'echo "epoch 3"; echo 0.97 > accuracy',
      ];
      const app = makeProject({ '.gitignore': 'checkpoints\n', 'train.sh': train.join('\n') }, 'vision');
      const { id } = await laptop.json(['run', 'shell', 'sh train.sh', '--detach'], app);
      const watching = laptop.launch(['attach', 'last'], app);
      await says(watching, /epoch 1/);
      watching.child.kill('SIGINT');
      await watching.done;

      // Noticing the closed lid takes four seconds, and the job says nothing for all of them.
      laptop.freeze();
      world.network.partition([laptop], [desktop]);
      await world.timed(`silent, with limits of ${LIMIT}`, desktop.sees('laptop', false));
      second.raise();
      await until('the checkpoint to be written', trained.count, 120_000);
      laptop.thaw();
      await world.reunite(laptop, desktop);

      const attached = laptop.launch(['attach', 'last'], app);
      await says(attached, /epoch 2/);
      last.raise();
      const { code, stdout } = await attached.done;
      assert.deepEqual([code, stdout], [0, `epoch 1 on ${2 * MIB} bytes\nepoch 2\nepoch 3\n`], attached.stderr);
      await assertSameLog(laptop, desktop, id);
      const { outputs, directory } = await laptop.json(['apply', id]);
      assert.deepEqual(outputs, [{ path: 'checkpoints/final.pt', bytes: CHECKPOINT_MIB * MIB }]);
      assert.deepEqual([app.read('accuracy'), app.read('data/shard')], ['0.97\n', undefined]);

      const [before, cutAtMib] = [bytesReceivedBy(laptop), world.between(300, 700)];
      world.network.cutAfter(laptop, cutAtMib * 1024);
      const fetching = laptop.launch(['fetch', id, 'checkpoints/*.pt'], app);
      await world.timed(
        `${cutAtMib} MiB, then the cut is noticed`,
        until('the cut', () => fetching.stderr.includes('Waiting for desktop'), 180_000),
      );
      // A restart makes sure that the link is gone, and not only late.
      await desktop.kill('SIGTERM');
      await desktop.start();
      world.network.heal();
      assert.equal((await world.timed('the rest', fetching.done)).code, 0, fetching.stderr);
      assert.match(fetching.stderr, /MiB of 1.0 GiB.*Waiting for desktop/s);

      execFileSync(
        'cmp',
        [app.cwd, directory].map((top) => join(top, 'checkpoints/final.pt')),
      );
      assert.deepEqual(readdirSync(join(app.cwd, 'checkpoints')), ['final.pt']);
      const movedMib = Math.round((bytesReceivedBy(laptop) - before) / MIB);
      world.note(`${movedMib} MiB crossed the wire for ${CHECKPOINT_MIB} MiB`);
      assert.ok(movedMib < CHECKPOINT_MIB + cutAtMib / 2, 'the fetch went on from the cut');
      assert.equal(statSync(join(data, 'shard')).size, 2 * MIB);
    },
  },
};
