import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import { appendFileSync } from 'node:fs';
import { join } from 'node:path';
import { tempDir, test } from '../support/suite.ts';
import { ends, INIT, lines, read, repository, sh } from './trip.ts';

const SLOW = { timeout: 280_000 };

test(
  'a 500 MB file makes the trip both ways without passing through memory',
  async () => {
    const root = repository({ a: 'a' });
    sh(root, 'head -c 1000000 /dev/urandom > big; dd if=/dev/urandom of=big bs=1000000 seek=499 count=1');
    const peak = process.resourceUsage().maxRSS;
    const trip = await ends().run(root, `cmp big ${root}/big; echo agent >> big`);
    await trip.apply();
    sh(root, `cmp big ${trip.tree}/big; test $(wc -c < big) -eq 500000006`);
    const grewKiB = process.resourceUsage().maxRSS - peak;
    assert.ok(grewKiB < 150_000, `grew by ${grewKiB} KiB`);
  },
  SLOW,
);

test(
  'a one-line edit in a dirty tree of 20,000 files puts under 4 KiB on the wire',
  async () => {
    const root = tempDir();
    const file = (at) => `blob\nmark :${at + 1}\ndata <<END\n${lines(5, { 0: at })}END\n`;
    const numbers = Array.from({ length: 20_000 }, (_, at) => at);
    const commit = `commit refs/heads/main\ncommitter a <a@a> 0 +0000\ndata 0\n${numbers.map((at) => `M 644 :${at + 1} d${at % 100}/f${at}\n`).join('')}`;
    sh(root, INIT);
    execFileSync('git', ['fast-import', '--quiet'], { cwd: root, input: numbers.map(file).join('') + commit });
    sh(root, 'git reset -q --hard; for f in d1?/*; do echo dirty >> $f; done');
    const { run, wire } = ends();
    const { slot } = await run(root, 'true');
    appendFileSync(join(root, 'd0/f0'), 'user\n');
    wire.bytes = 0;
    await (await run(root, 'grep user d0/f0; echo agent >> d1/f1', { slot })).apply();
    assert.match(read(root, 'd1/f1'), /agent\n$/);
    assert.ok(wire.bytes < 4096, `${wire.bytes} bytes`);
  },
  SLOW,
);

test.run();
