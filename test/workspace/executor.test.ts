import assert from 'node:assert/strict';
import { randomBytes } from 'node:crypto';
import { existsSync, readdirSync, statSync } from 'node:fs';
import { join } from 'node:path';
import { Readable } from 'node:stream';
import { buffer } from 'node:stream/consumers';
import { tempDir, test } from '../support/suite.ts';
import { contents, ends, failure, INIT, lines, read, repository, sh, write } from './trip.ts';

const changed = (trip) => trip.files.map(({ path, change }) => `${change} ${path}`);

test('a reused slot keeps ignored files and its own directory, and everything else is reset', async () => {
  const root = repository({ '.gitignore': 'node_modules/\n', a: 'a\n', 'src/b': 'b\n', 'lib/c': 'c\n' });
  sh(root, 'echo personal >> .git/info/exclude');
  const { run, start } = ends();
  const { slot, files } = await run(
    root,
    `mkdir -p node_modules/x .venv junk/empty hides; for f in node_modules/x/i .venv/py personal junk/j hides/h; do echo 1 > $f; done
     echo '*' > .venv/.gitignore; echo h > hides/.gitignore; echo '*' > src/.gitignore; echo 1 > src/h; : > .gitignore; echo edit > a; git init -q src
     mv lib moved; ln -s moved lib; chmod 0 a junk; chmod 500 src`,
  );
  assert.ok(!files.some(({ path }) => path === 'personal'));
  const { ino } = statSync(slot.tree);
  await start(root, { slot });
  const ignored = {
    'node_modules/x/i': 'file 1\n',
    '.venv/py': 'file 1\n',
    '.venv/.gitignore': 'file *\n',
    personal: 'file 1\n',
  };
  assert.deepEqual(contents(slot.tree), { ...contents(root), ...ignored });
  assert.deepEqual(
    [existsSync(join(slot.tree, 'junk')), existsSync(join(slot.tree, 'src/.git')), statSync(slot.tree).ino],
    [false, false, ino],
  );
  assert.equal(sh(slot.tree, 'git status --porcelain'), '');
});

test('an edit of equal size within the same second is seen on both sides, task after task', async () => {
  const root = repository({ a: '0' });
  const { run, newSlot } = ends();
  const slot = newSlot();
  for (const digit of [1, 2, 3, 4]) {
    write(root, { a: `${digit}` });
    const trip = await run(root, `grep ${digit} a; printf x > a; test -n "$(git diff)"`, { slot });
    assert.deepEqual(changed(trip), ['modified a']);
  }
});

test('an edit that keeps size and mtime is collected, and one made between tasks is reset', async () => {
  const root = repository({ a: '0', 'dir/b': '0' });
  const { run, start } = ends();
  const disguised = (file) => `touch -r ${file} ../was; printf x > ${file}; touch -r ../was ${file}`;
  const { slot, files } = await run(root, disguised('a'));
  assert.deepEqual(changed({ files }), ['modified a']);
  for (const mess of [disguised('a'), disguised('dir/b'), 'touch dir/stray', 'mkdir dir/empty', 'mkdir dir/.git']) {
    sh(slot.tree, mess);
    await start(root, { slot });
    assert.deepEqual([contents(slot.tree), readdirSync(join(slot.tree, 'dir'))], [contents(root), ['b']], mess);
  }
});

test('nothing that an agent plants is run, followed or waited for, by either node', async () => {
  const outside = tempDir();
  write(outside, { secret: 'secret', '.gitattributes': '' });
  sh(outside, `printf '#!/bin/sh\\ntouch ${outside}/ran\\n' > trap; chmod +x trap; mkfifo fifo`);
  const untouched = contents(outside);
  const root = repository({ a: 'a\n', 'dir/secret': 'x', 'pipes/f': 'f', piped: 'p' });
  const { origin, run, newSlot } = ends();
  const slot = newSlot();
  const plant = `for key in core.fsmonitor filter.x.clean filter.x.smudge diff.external; do git config $key ${outside}/trap; done
    mkdir -p .git/hooks; for hook in post-index-change reference-transaction post-checkout; do cp ${outside}/trap .git/hooks/$hook; done
    echo '* filter=x' > .gitattributes`;
  const first = await run(
    root,
    `echo 1 >> a; git commit -qam mine; mkdir nest; (cd nest; ${INIT}; echo n > n; git add n; git commit -qm n; ${plant}); ${plant}
     rm -r dir piped; ln -s ${outside} dir; mkfifo piped pipes/.gitignore pipes/.gitattributes; echo 2 >> pipes/f
     mkdir -p stuck/.git/objects stuck/.git/refs; ln -s ${outside}/fifo stuck/.git/commondir; mkfifo stuck/.git/HEAD; echo s > stuck/s`,
    { slot },
  );
  assert.deepEqual(changed(first), [
    ...['added .gitattributes', 'modified a', 'added dir', 'deleted dir/secret', 'added nest/.gitattributes'],
    ...['added nest/n', 'deleted piped', 'modified pipes/f', 'added stuck/s'],
  ]);
  await origin.branch(first.sent, first.result, 'planted');
  sh(slot.tree, 'mkfifo pipes/.gitattributes pipes/.gitignore');
  for (const script of [
    `rm -rf .git; ln -s ${root}/.git .git`,
    'rm .git/HEAD; mkfifo .git/HEAD',
    `echo ${'1'.repeat(40)} > .git/HEAD`,
  ]) {
    const trip = await run(root, `echo 3 >> a; ${script}`, { slot });
    assert.deepEqual([changed(trip), trip.result.tip], [['modified a'], null]);
  }
  await first.apply({ reviewed: true });
  await run(root, 'true', { slot });
  assert.deepEqual(contents(outside), untouched);
  assert.equal(sh(root, 'git log --format=%s'), 'first\n');
});

test('credentials are held back, and included files reach the agent but no store', async () => {
  const root = repository({ '.gitignore': 'data/\n', '.env.example': 'A=', 'tracked.pem': 'public' });
  const key = '-----BEGIN OPENSSH PRIVATE KEY-----\n';
  write(root, {
    '.env': 'A=hush-hush',
    'sub/id_rsa': 'k',
    deploy: key,
    'data/@x/set.csv': 'hush-hush',
    'data/other': 'o',
  });
  const { home, start } = ends();
  const trip = await start(root, { include: ['.env', 'data/**/*.csv'] });
  assert.deepEqual(trip.heldBack, ['deploy', 'sub/id_rsa']);
  assert.deepEqual(Object.keys(contents(trip.tree)).sort(), [
    '.env',
    '.env.example',
    '.gitignore',
    'data/@x/set.csv',
    'tracked.pem',
  ]);
  assert.equal(read(trip.tree, '.env'), 'A=hush-hush');
  sh(trip.tree, 'echo n > new; echo B=2 >> .env; git add -A; git commit -qm all');
  assert.deepEqual(
    (await trip.finish()).map(({ path }) => path),
    ['new'],
  );
  assert.doesNotMatch(JSON.stringify(contents(home)), /hush-hush/);
  const stored = sh(
    home,
    'for store in sent/*-40 received/*-40; do git --git-dir=$store cat-file --batch-all-objects --batch; done',
  );
  assert.match(stored, /public/);
  assert.doesNotMatch(stored, /hush-hush|PRIVATE KEY/);
});

test('a mount is never reset or collected, and the files that it covers come home unchanged', async () => {
  const root = repository({ a: 'a\n', 'big/data/README': 'r\n' });
  const { run, newSlot } = ends();
  const slot = newSlot(['big/data']);
  write(slot.tree, { 'big/data/set': 'precious', 'big/data/README': 'theirs' });
  for (const _ of [1, 2]) {
    const trip = await run(root, 'test -z "$(git status --porcelain)"; echo 1 >> a; echo o > big/data/out', { slot });
    assert.deepEqual(changed(trip), ['modified a']);
  }
  assert.deepEqual(contents(join(slot.tree, 'big/data')), {
    README: 'file theirs',
    out: 'file o\n',
    set: 'file precious',
  });
});

test('a restarted node collects a running task, and finds nothing for one that never got the slot', async () => {
  const root = repository({ a: 'a\n' });
  const { home, start } = ends();
  const [trip, other] = [await start(root), await start(root)];
  write(trip.tree, { a: 'b\n' });
  const { executor } = ends({ home });
  assert.equal(await executor.collect(other.received, trip.slot), null);
  assert.notEqual(await executor.collect(trip.received, trip.slot), null);
});

test('a broken stream comes out as its own error on both sides, and the transfer can be repeated', async () => {
  const root = repository({ a: randomBytes(200_000) });
  const { origin, start } = ends();
  const trip = await start(root);
  const dropped = new Error('link dropped');
  const breaking = (fetch) => async (request) => {
    const bytes = await buffer(await fetch(request));
    return Readable.from(
      (async function* () {
        yield bytes.subarray(0, 1000);
        throw dropped;
      })(),
    );
  };
  const isDropped = (error) => error === dropped;
  await origin.share(trip.sent, 'retry');
  const fromOrigin = async (request) => origin.serve({ ...trip.sent, task: 'retry' }, request);
  const { executor, newSlot } = ends();
  const [received, slot] = [{ ...trip.received, task: 'retry' }, newSlot()];
  await assert.rejects(executor.receive(received, breaking(fromOrigin)), isDropped);
  await executor.receive(received, fromOrigin);
  await executor.checkout(received, slot);
  write(slot.tree, { b: randomBytes(200_000) });
  const result = await executor.collect(received, slot);
  const fromExecutor = async (request) => executor.serve(received, result, request);
  await assert.rejects(origin.receive(trip.sent, result, breaking(fromExecutor)), isDropped);
  await assert.rejects(
    origin.receive(trip.sent, result, () => Promise.reject(dropped)),
    isDropped,
  );
  const files = await origin.receive(trip.sent, result, fromExecutor);
  assert.deepEqual(await origin.receive(trip.sent, result, () => Promise.reject(dropped)), files);
  await assert.rejects(buffer(origin.serve(trip.sent, { want: '../x' })), failure('bad_request'));
});

test('limits are enforced on both sides and in both directions, naming the key', async () => {
  const root = repository({ a: 'x'.repeat(600), b: 'b', c: 'c' });
  for (const limits of [{ workspace_size: 500 }, { workspace_files: 2 }]) {
    const expected = failure('too_large', new RegExp(`limits.${Object.keys(limits)}`));
    await assert.rejects(ends({ limits, executorLimits: {} }).start(root), expected);
    await assert.rejects(ends({ executorLimits: limits }).start(root), expected);
  }
  for (const limits of [{ workspace_size: 1000 }, { workspace_files: 3 }]) {
    const expected = failure('too_large', new RegExp(`limits.${Object.keys(limits)}`));
    await assert.rejects(ends({ limits, executorLimits: {} }).run(root, 'cp a d'), expected);
    await assert.rejects(ends({ executorLimits: limits }).run(root, 'cp a d'), expected);
  }
});

test("forgetting frees a task's space, while the others outlive that and the user's own gc", async () => {
  const root = repository({ shared: lines(20) });
  const { home, origin, executor, run, newSlot } = ends();
  const slot = newSlot();
  const kilobytes = () => Number.parseInt(sh(home, 'du -skc sent received | tail -1'), 10);
  const kept = await run(root, 'echo agent >> shared', { slot });
  write(root, { shared: lines(20, { 0: 'user' }) });
  await kept.apply();
  const large = await run(root, 'head -c 3000000 /dev/urandom > large', { slot });
  assert.ok(kilobytes() > 5000);
  await Promise.all([origin.forget(large.sent), executor.forget(large.received)]);
  assert.ok(kilobytes() < 1000);
  sh(root, 'rm -rf .git');
  await kept.undo();
  assert.equal(read(root, 'shared'), lines(20, { 0: 'user' }));
  await Promise.all([origin.forget(kept.sent), executor.forget(kept.received)]);
  assert.deepEqual(contents(executor.objectsOf(kept.received)), {});
  assert.deepEqual(changed(await run(root, 'echo again >> shared', { slot, explicit: '.' })), ['modified shared']);
});

test('a long run of tasks, with commits and checkouts of older ones between, keeps its packs few', async () => {
  const root = repository({ a: '' });
  sh(root, 'for n in $(seq 22); do echo $n > a; git commit -qam $n; done');
  const { executor, run, newSlot } = ends();
  const slot = newSlot();
  let trip;
  for (let round = 0; round < 35; round++) {
    sh(root, round === 5 ? 'git reset -q --hard HEAD~15' : `echo ${round} >> a; git commit -qam ${round}`);
    trip = await run(root, `git log -p > /dev/null; echo ${round} > new`, { slot });
  }
  assert.ok(readdirSync(join(executor.objectsOf(trip.received), 'pack')).length < 20);
});

test('edits are collected from directories that the agent locked, or where it left a FIFO that git reads', async () => {
  const root = repository({ 'dir/a': 'a\n', z: 'z\n' });
  const { run, newSlot } = ends();
  const slot = newSlot();
  write(root, { 'dir/.env': 'hush' });
  for (const trap of ['chmod 0 dir', 'chmod 0 .', 'mkfifo .gitattributes dir/.gitattributes']) {
    const trip = await run(root, `echo b > dir/a; ${trap}`, { slot, include: ['dir/.env'] });
    assert.deepEqual([changed(trip), existsSync(join(slot.tree, 'dir/.env'))], [['modified dir/a'], false], trap);
  }
});

test.run();
