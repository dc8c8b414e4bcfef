import assert from 'node:assert/strict';
import { join } from 'node:path';
import { test } from '../support/suite.ts';
import { confined, machine, plant } from './launching.ts';

test(
  'a sandboxed agent works in its slot and cannot read a key',
  async () => {
    const { user, launcher } = machine();
    const { run, health } = await launcher();
    assert.deepEqual(health.list(), []);
    const result = await run(`cat ${plant(join(user, '.ssh/id'))}; echo made > file; cat file; exit 3`);
    assert.deepEqual([result.out, result.code], ['made', 3]);
  },
  confined,
);

for (const trust of ['sandboxed', 'unrestricted']) {
  test(`a ${trust} agent can be paused and killed`, async () => {
    const child = await (await machine().launcher({ trust })).start('sleep 100 & sleep 100');
    assert.equal(await child.whilePaused(async () => 7), 7);
    await child.kill();
    assert.equal((await child.processes()).size, 0);
  });
}

test.run();
