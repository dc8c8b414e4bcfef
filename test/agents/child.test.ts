import assert from 'node:assert/strict';
import { execFileSync, spawn } from 'node:child_process';
import { randomInt } from 'node:crypto';
import { once } from 'node:events';
import { readFileSync, statSync } from 'node:fs';
import { join } from 'node:path';
import { processesIn } from '../support/nodes.ts';
import { defer, succeeds, tempDir, test, until } from '../support/suite.ts';
import { confined, finish, machine, plant } from './launching.ts';

const ps = succeeds('ps', '-p', String(process.pid));

/** A script that leaves sleepers in every way a process can leave its parent, and a count of those alive. */
function sleepers(trust) {
  const seconds = `200.${randomInt(1e9)}`;
  const detach = (options) =>
    `${process.execPath} -e 'child_process.spawn("/bin/sleep", ["${seconds}"], { stdio: "ignore", ${options} }).unref()'`;
  const ways = [`sleep ${seconds} &`, `(env -i /bin/sleep ${seconds} &)`, detach('detached: true')];
  // Only a pid namespace holds one that drops its parent, its group and its environment.
  if (trust === 'sandboxed') ways.push(detach('detached: true, env: {}'));
  const alive = () =>
    execFileSync('ps', ['-A', '-o', 'args='], { encoding: 'utf8', maxBuffer: 2 ** 28 })
      .split('\n')
      .filter((line) => /^\S*sleep /.test(line) && line.includes(seconds)).length;
  return { script: `${ways.join('\n')}\n`, alive, started: () => until('the sleepers', () => alive() === ways.length) };
}

for (const trust of ['sandboxed', 'unrestricted']) {
  const options = { needs: { ps, ...(trust === 'sandboxed' && confined.needs) } };
  const launch = () => machine().launcher({ trust });

  test(
    `${trust}: output and status arrive, even when read late or written by device name`,
    async () => {
      const { start, run } = await launch();
      const child = await start('echo out > /dev/stdout; echo errors > /dev/stderr; exit 3');
      await child.exited;
      child.stdin.write('too late');
      assert.deepEqual(await finish(child), { out: 'out', errors: 'errors\n', code: 3, signal: null });
      assert.equal((await run('kill -TERM $$')).signal, 'SIGTERM');
    },
    options,
  );

  for (const [ending, end] of [
    ['is killed', (child) => child.kill()],
    ['exits', (child) => child.stdin.end() && child.exited],
  ]) {
    test(
      `${trust}: when the agent ${ending}, no detached descendant is left`,
      async () => {
        const { script, alive, started } = sleepers(trust);
        const child = await (await launch()).start(`${script} read line`);
        await started();
        await end(child);
        assert.equal(alive(), 0);
      },
      options,
    );
  }

  test(
    `${trust}: a job has time to save its work when warned, though the shell above it dies at once`,
    async () => {
      const { slot, launcher } = machine();
      const job = 'trap "sleep 0.2; echo saved > checkpoint; exit" TERM; sleep 300 & echo; wait';
      const child = await (await launcher({ trust })).start(`sh -c '${job}'; echo never`);
      await once(child.stdout, 'data');
      await child.terminate();
      assert.deepEqual([readFileSync(join(slot, 'checkpoint'), 'utf8'), processesIn(slot)], ['saved\n', []]);
    },
    options,
  );

  test(
    `${trust}: a node killed outright leaves nothing of a running agent, nor of a paused one`,
    async () => {
      const [running, paused] = [sleepers(trust), sleepers(trust)];
      const start = ({ script }) => `await start(${JSON.stringify(tempDir())}, ${JSON.stringify(script)})`;
      const source = `import { once } from 'node:events';
      import { machine } from ${JSON.stringify(new URL('launching.ts', import.meta.url))};
      async function start(root, script) {
        const child = await (await machine(root).launcher({ trust: '${trust}' })).start(script + 'echo ready; wait');
        await once(child.stdout, 'data');
        return child;
      }
      ${start(running)};
      (${start(paused)}).whilePaused(() => new Promise(() => console.log('ready')));`;
      const node = spawn(process.execPath, ['--import', 'tsx', plant(join(tempDir(), 'node.mts'), source)]);
      defer(() => node.kill('SIGKILL'));
      await once(node.stdout, 'data');
      await running.started();
      assert.ok(paused.alive() > 0);
      node.kill('SIGKILL');
      await until("the running agent's sleepers to go", () => running.alive() === 0);
      await until("the paused agent's sleepers to go", () => paused.alive() === 0);
    },
    options,
  );

  test(
    `${trust}: what a turn left running is ended, and the agent carries on`,
    async () => {
      const { script, alive, started } = sleepers(trust);
      const child = await (await launch()).start(`echo; read a\n${script} echo; read b; echo "still $b"`);
      await once(child.stdout, 'data');
      const before = await child.processes();
      child.stdin.write('\n');
      await once(child.stdout, 'data');
      child.stdout.pause();
      await started();
      await child.whilePaused(() => child.killAllBut(before));
      assert.equal(alive(), 0);
      child.stdin.end('here\n');
      assert.equal((await finish(child)).out, 'still here');
    },
    options,
  );

  test(
    `${trust}: nothing is written during a pause, however fast the agent forks, and work goes on after`,
    async () => {
      const { slot, launcher } = machine();
      const log = plant(join(slot, 'log'), '');
      const loop = 'n=0; while [ $n -lt 100000 ]; do n=$((n+1)); sh -c "echo >> log"; done';
      const child = await (await launcher({ trust })).start(`(${loop}) & ${loop}`);
      let size = 0;
      for (let round = 0; round < 3; round++) {
        await until('more writes', () => statSync(log).size > size);
        size = await child.whilePaused(async () => {
          const before = statSync(log).size;
          await child.whilePaused(async () => execFileSync('ps'));
          execFileSync('ps');
          assert.equal(statSync(log).size, before);
          return before;
        });
      }
    },
    options,
  );

  test(
    `${trust}: a pause fails if a process was woken, even if it has stopped again`,
    async () => {
      const { slot, launcher } = machine();
      const log = plant(join(slot, 'log'), '');
      const child = await (await launcher({ trust })).start('echo; read a; echo woken > log; read b');
      await once(child.stdout, 'data');
      const pids = [...(await child.processes())];
      const work = async () => {
        child.stdin.write('\n');
        for (const pid of pids) process.kill(pid, 'SIGCONT');
        await until('the write', () => readFileSync(log, 'utf8'));
        for (const pid of pids) process.kill(pid, 'SIGSTOP');
      };
      await assert.rejects(child.whilePaused(work), /ran while/);
    },
    { needs: { ...options.needs, linux: process.platform === 'linux' } },
  );

  test(
    `${trust}: if a process is killed from outside during a pause, the work is done again with none left`,
    async () => {
      const child = await (await launch()).start('sleep 600 & echo started; read line');
      await once(child.stdout, 'data');
      const alive = [];
      const work = async () => {
        const pids = [...(await child.processes())];
        if (alive.push(pids.length > 0) > 1) return 'again';
        process.kill(pids.at(-1), 'SIGKILL');
        await until('its death', async () => !(await child.processes()).has(pids.at(-1)));
        return 'first';
      };
      assert.deepEqual([await child.whilePausedOrDead(work), alive], ['again', [true, false]]);
    },
    options,
  );

  test(
    `${trust}: killing a paused agent does not fail the work in hand`,
    async () => {
      const child = await (await launch()).start('read line');
      assert.equal(await child.whilePaused(() => child.kill().then(() => 'read')), 'read');
      assert.equal((await child.exited).signal, 'SIGKILL');
      assert.equal(await child.whilePaused(async () => 'again'), 'again');
    },
    options,
  );
}

test(
  'ending leftovers spares a server that the agent talks to, and no command',
  async () => {
    const { slot, launcher } = machine();
    const agent = `process.stdin.once('data', () => {
      const start = (name, stdio, prefix = '') => child_process.spawn('sh', ['-c', \`mkdir \${name}; cd \${name}; exec \${prefix} sleep 300\`], { stdio });
      start('server', 'pipe');
      start('command', ['ignore', 'pipe', 'pipe']);
      start('orphan', 'pipe', 'setsid -f').on('exit', () => console.log('started'));
    }).resume(); console.log('ready')`;
    const child = await (await launcher()).spawn({ command: process.execPath, args: ['-e', agent] });
    await once(child.stdout, 'data');
    const before = await child.processes();
    child.stdin.write('go');
    await once(child.stdout, 'data');
    const running = () => ['server', 'command', 'orphan'].map((name) => processesIn(join(slot, name)).length);
    await until('all three to run', () => running().join() === '1,1,1');
    await child.endLeftovers(before);
    assert.deepEqual(running(), [1, 0, 0]);
  },
  confined,
);

test.run();
