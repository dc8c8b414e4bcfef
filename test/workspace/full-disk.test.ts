import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import { mkdirSync } from 'node:fs';
import { join } from 'node:path';
import { defer, succeeds, tempDir, test } from '../support/suite.ts';
import { COMMIT, contents, ends, INIT, lines, read, sh, write } from './trip.ts';

const canMount = process.getuid() === 0 && succeeds('unshare', '-m', 'mount', '-t', 'tmpfs', 'none', '/mnt');

test(
  'each step says that the disk is full, changes nothing, and works once there is room',
  async () => {
    const disk = tempDir();
    execFileSync('mount', ['-t', 'tmpfs', '-o', 'size=2m', 'none', disk]);
    defer(() => execFileSync('umount', ['--lazy', disk]));
    const [home, root] = [join(disk, 'ma maison'), join(disk, 'mon café')];
    for (const directory of [home, root]) mkdirSync(directory);
    write(root, { a: lines(20) });
    sh(root, `${INIT}; ${COMMIT} first; head -c 50000 /dev/urandom > mine`);
    /** Tries with more and more room, so that the disk fills at a later point each time. */
    async function squeezed(step) {
      const before = contents(root);
      sh(disk, 'cat /dev/zero > filler || true');
      for (let failures = 0; ; failures++) {
        try {
          const value = await step();
          assert.ok(failures > 0, 'no space was needed');
          sh(disk, 'rm filler');
          return value;
        } catch (error) {
          assert.match(`${error.code}: ${error.message}`, /^(git_failed|bad_workspace): .*(no space|disk space)/is);
          assert.deepEqual(contents(root), before);
          assert.ok(failures < 20, error.message);
          sh(disk, `truncate -s -${16 * (failures + 1)}K filler`);
        }
      }
    }
    const { origin, executor, newSlot } = ends({ home });
    const [tree, slot] = [await origin.locate(root), newSlot()];
    const { manifest } = await squeezed(() => origin.snapshot('task', tree, { include: [] }));
    const [sent, received] = [
      { task: 'task', root, manifest },
      { task: 'task', origin: 'ab', manifest },
    ];
    await squeezed(() => executor.receive(received, async (request) => origin.serve(sent, request)));
    await squeezed(() => executor.checkout(received, slot));
    write(slot.tree, { a: lines(20, { 0: 'agent' }) });
    sh(slot.tree, `head -c 50000 /dev/urandom > theirs; ${COMMIT} agent`);
    const result = await squeezed(() => executor.collect(received, slot));
    assert.equal(result.tip, sh(slot.tree, 'git rev-parse HEAD').trim());
    await squeezed(() => origin.receive(sent, result, async (request) => executor.serve(received, result, request)));
    write(root, { a: lines(20, { 9: 'user' }) });
    await squeezed(() => origin.apply(sent, result, {}));
    assert.deepEqual(
      [read(root, 'a'), read(root, 'theirs')],
      [lines(20, { 0: 'agent', 9: 'user' }), read(slot.tree, 'theirs')],
    );
  },
  { needs: { 'the right to mount': canMount } },
);

test.run();
