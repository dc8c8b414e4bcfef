import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import { once } from 'node:events';
import { appendFileSync } from 'node:fs';
import { connect, createServer } from 'node:net';
import { join } from 'node:path';
import { script, scripted, startNode } from '../support/nodes.ts';
import { defer, tempDir, test } from '../support/suite.ts';
import { ends, INIT, lines, read, repository, sh } from './trip.ts';

test('a 250 MB file makes the trip both ways without passing through memory', async () => {
  const root = repository({ a: 'a' });
  sh(root, 'head -c 1000000 /dev/urandom > big; dd if=/dev/urandom of=big bs=1000000 seek=249 count=1');
  const peak = process.resourceUsage().maxRSS;
  const trip = await ends().run(root, `cmp big ${root}/big; echo agent >> big`);
  await trip.apply();
  sh(root, `cmp big ${trip.tree}/big; test $(wc -c < big) -eq 250000006`);
  const grewKiB = process.resourceUsage().maxRSS - peak;
  assert.ok(grewKiB < 150_000, `grew by ${grewKiB} KiB`);
});

test('a large file that compresses crosses the wire compressed', async () => {
  const root = repository({ a: 'a' });
  sh(root, 'seq 2000000 > table');
  const { run, wire } = ends();
  await run(root, `cmp table ${root}/table`);
  assert.ok(wire.bytes < 7_000_000, `${wire.bytes} bytes of 14,888,896`);
});

/** Passes connections on to `port`, counting the bytes in both directions. */
async function countingProxy(port) {
  const proxy = { bytes: 0, port: 0 };
  const server = createServer((near) => {
    const far = connect(port, '127.0.0.1');
    for (const [from, to] of [
      [near, far],
      [far, near],
    ]) {
      from
        .on('data', (chunk) => (proxy.bytes += chunk.length))
        .on('error', () => to.destroy())
        .pipe(to);
    }
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  defer(() => server.close());
  return Object.assign(proxy, { port: server.address().port });
}

test('after a one-line edit in a dirty tree of 4,000 files, a whole task between two nodes takes under 16 KiB', async () => {
  const cwd = tempDir();
  const file = (at) => `blob\nmark :${at + 1}\ndata <<END\n${lines(5, { 0: at })}END\n`;
  // The top, the edited and the dirty directories are as large as in a tree of 20,000 files. The rest have one file.
  const numbers = Array.from({ length: 20_000 }, (_, at) => at).filter((at) => at < 100 || at % 100 < 20);
  const commit = `commit refs/heads/main\ncommitter a <a@a> 0 +0000\ndata 0\n${numbers.map((at) => `M 644 :${at + 1} d${at % 100}/f${at}\n`).join('')}`;
  sh(cwd, INIT);
  execFileSync('git', ['fast-import', '--quiet'], { cwd, input: numbers.map(file).join('') + commit });
  sh(cwd, 'git reset -q --hard; for f in d1?/*; do echo dirty >> $f; done; git add d10');
  const executor = await startNode('b', { agents: { bot: scripted() } });
  const wire = await countingProxy(executor.port);
  const origin = await startNode('a', { mesh: { seeds: [`127.0.0.1:${wire.port}`] } });
  await origin.sees('b');
  await origin.json(['run', 'bot', 'hello'], { cwd });
  assert.ok(wire.bytes > 150_000, `the tree went round the proxy: ${wire.bytes} bytes`);

  appendFileSync(join(cwd, 'd0/f0'), 'user\n');
  wire.bytes = 0;
  const task = await origin.json(['run', 'bot', script({ shell: 'grep user d0/f0; echo agent >> d1/f1' })], { cwd });
  console.log(`${wire.bytes} bytes on the wire`);
  assert.deepEqual([task.reply, read(cwd, 'd1/f1')], ['user\n', `${lines(5, { 0: 1 })}agent\n`]);
  assert.ok(wire.bytes > 0 && wire.bytes <= 16_384, `${wire.bytes} bytes`);
});

test.run();
