// Tasks whose outcome shows a gap, a repeat or a second start.
import assert from 'node:assert/strict';
import { createHash, randomBytes, randomUUID } from 'node:crypto';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { makeProject } from '../../test/support/project.ts';
import { until } from '../../test/support/suite.ts';

export async function assertSameLog(origin, executor, id) {
  assert.deepEqual(await origin.events(id), await executor.events(id), `the two logs of task ${id} differ`);
}

/** Starts a task that counts aloud until it is told to stop, then writes a file. Returns once the origin hears it. */
export async function startCounting(origin, address, more = {}) {
  const app = makeProject({ count: '' });
  const [starts, ticks, stop] = ['starts', 'ticks', 'stop'].map((name) => origin.signal(`${name}-${randomUUID()}`));
  const loop = `until [ -e ${stop.path} ]; do i=$((i+1)); echo $i; printf x >> ${ticks.path}; sleep 0.05; done`;
  const prompt = `printf x >> ${starts.path}; i=0; ${loop}; echo $i > count`;
  const { id } = await origin.submit(address, prompt, { workspace: app.cwd, ...more });
  await origin.task(id, (task) => task.reply);
  return {
    id,
    app,
    starts,
    stop: stop.raise,
    /** Waits until it has counted further. */
    goesOn: () => ticks.raised(ticks.count() + 5),
    /** Stops it, and checks that every number and the file reached the origin from a single start. */
    async finish(executor) {
      stop.raise();
      const { state, error, reply } = await origin.finished(id);
      assert.equal(state, 'completed', error?.message);
      assert.equal(reply, Array.from({ length: ticks.count() }, (_, index) => `${index + 1}\n`).join(''));
      assert.equal(starts.count(), 1);
      await assertSameLog(origin, executor, id);
      await origin.api(`/api/tasks/${id}/apply`, {});
      assert.equal(app.read('count'), `${ticks.count()}\n`);
    },
  };
}

/** Starts a task that takes `outKib` of noise to the executor and brings `homeKib` back. */
export async function startHauling(origin, address, { outKib, homeKib }) {
  const app = makeProject({ readme: 'x' });
  app.write('out', randomBytes(outKib * 1024));
  const starts = origin.signal(`starts-${randomUUID()}`);
  const prompt = `printf x >> ${starts.path}; head -c ${homeKib}K /dev/urandom > home; cat out home | sha256sum`;
  const { id } = await origin.submit(address, prompt, { workspace: app.cwd });
  return {
    id,
    starts,
    /** Checks that both arrived whole, from a single start. */
    async finish(executor) {
      const { state, error, reply } = await origin.finished(id);
      assert.equal(state, 'completed', error?.message);
      await origin.api(`/api/tasks/${id}/apply`, {});
      const both = Buffer.concat(['out', 'home'].map((name) => readFileSync(join(app.cwd, name))));
      assert.equal(reply, `${createHash('sha256').update(both).digest('hex')}  -\n`);
      assert.equal(starts.count(), 1);
      await assertSameLog(origin, executor, id);
    },
  };
}

export async function assertRuns(origin, address) {
  const { reply, error } = await origin.run(address, 'echo hello');
  assert.equal(reply, 'hello\n', error?.message);
}

/** Waits for a launched command to print something that matches. */
export const says = (run, pattern) => until(`${pattern} from the command`, () => pattern.test(run.stdout + run.stderr));
