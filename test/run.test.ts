import assert from 'node:assert/strict';
import { existsSync, mkdirSync, readFileSync, symlinkSync, writeFileSync } from 'node:fs';
import { join, resolve } from 'node:path';
import { launch } from './support/nodes.ts';
import { defer, tempDir, test, until } from './support/suite.ts';

const options = { needs: { '/proc': existsSync('/proc/self') } };
const isAlive = (pid) => existsSync(`/proc/${pid}/fd/0`);

/** Runs the runner on one file, which does `start`, tells its `pids`, and never ends. */
async function stuckRun(start) {
  const cwd = tempDir();
  mkdirSync(join(cwd, 'test'));
  symlinkSync(resolve('node_modules'), join(cwd, 'node_modules'));
  writeFileSync(join(cwd, 'package.json'), '{ "type": "module" }');
  const source = `
    import { renameSync, writeFileSync } from 'node:fs';
    import { launch, startNode, TestNode } from ${JSON.stringify(resolve('test/support/nodes.ts'))};
    setInterval(() => {}, 1000);
    ${start}
    writeFileSync('telling', JSON.stringify({ file: process.pid, pids, home }));
    renameSync('telling', 'told');`;
  writeFileSync(join(cwd, 'test/stuck.test.ts'), source);
  const runner = launch([process.execPath, '--import', 'tsx', resolve('test/run.ts')], { cwd });
  await until('the file to start', () => existsSync(join(cwd, 'told')));
  const told = JSON.parse(readFileSync(join(cwd, 'told'), 'utf8'));
  const left = () => [told.file, ...told.pids].filter(isAlive);
  assert.equal(left().length, told.pids.length + 1);
  defer(() => left().map((pid) => process.kill(pid, 'SIGKILL')));
  return { runner, ...told, left };
}

const NODES = `
  const [node, detached] = [await startNode('a'), new TestNode('b')];
  const { pid } = await detached.json(['up', '--detach']);
  node.child.kill('SIGSTOP');
  const [pids, home] = [[node.pid, pid, launch(['sleep', '300']).child.pid], node.home];`;

for (const [name, end] of Object.entries({
  // This is what the time-out does.
  'a file that is killed': ({ file }) => process.kill(file, 'SIGKILL'),
  'a run that is interrupted': ({ runner }) => runner.child.kill('SIGINT'),
})) {
  test(
    `${name} fails, and leaves no node, command or home behind`,
    async () => {
      const run = await stuckRun(NODES);
      end(run);
      assert.notEqual((await run.runner.done).code, 0);
      await until('its processes to end', () => run.left().length === 0, 10_000);
      assert.ok(!existsSync(run.home));
    },
    options,
  );
}

test.run();
