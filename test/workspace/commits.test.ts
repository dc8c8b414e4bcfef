import assert from 'node:assert/strict';
import { existsSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { succeeds, tempDir, test } from '../support/suite.ts';
import { COMMIT, ends, failure, INIT, read, repository, sh, write } from './trip.ts';

test("the agent's git status and staged diff are the user's, also before the first commit", async () => {
  const [committed, unborn] = [repository({ both: '1\n', gone: 'g', old: 'moved\n' }), tempDir()];
  sh(committed, 'echo 2 >> both; git add both; echo 3 >> both; git rm -q --cached gone; git mv old new');
  sh(committed, `mkdir sub; cd sub; ${INIT}; echo s > s; ${COMMIT} s; cd ..; git add sub`);
  sh(unborn, `${INIT}; echo a > a; git add a; echo b > b`);
  const { start } = ends();
  const look = 'git status --porcelain; git diff --cached; git diff';
  for (const root of [committed, unborn]) {
    const trip = await start(root);
    assert.equal(sh(trip.tree, look), sh(root, look));
    sh(root, 'git add -A');
    assert.equal(sh((await start(root, { slot: trip.slot })).tree, look), sh(root, look));
  }
});

test('an included file that the agent commits reaches no store, and the result says why its commits stayed', async () => {
  const root = repository({ a: 'a\n' });
  write(root, { '.env': 'KEY=hush\n' });
  const id = sh(root, 'git hash-object .env').trim();
  const { run, executor, home } = ends();
  const agent = 'git add -f .env; git commit -qm oops; git rm -q --cached .env; echo b >> a; git commit -qam better';
  const trip = await run(root, agent, { include: ['.env'] });
  assert.deepEqual([trip.result.tip, trip.result.dropped], [null, 'they hold ".env", sent by --include']);
  const stores = [dirname(executor.objectsOf(trip.received)), join(home, 'sent', `${trip.sent.manifest.project}-40`)];
  for (const store of [...stores, join(trip.tree, '.git')]) {
    assert.equal(sh(home, `echo ${id} | git --git-dir=${store} cat-file --batch-check`), `${id} missing\n`);
  }
  await trip.apply();
  assert.equal(read(root, 'a'), 'a\nb\n');
  const careful = await run(root, `echo c >> a; ${COMMIT} fine`, { include: ['.env'], slot: trip.slot });
  assert.equal(careful.result.tip, sh(trip.tree, 'git rev-parse HEAD').trim());
});

test('a copy of an included secret stays out of the result, the commits and the slot; other copies come home', async () => {
  const root = repository({ '.env.example': 'KEY=\n', '.gitignore': 'data\n' });
  write(root, { '.env': 'KEY=hush\n', '.env.local': 'KEY=\n', data: 'rows\n' });
  const agent = `cp .env backup; cp .env.example sample; cp .env .env.example; cp data fixture; ${COMMIT} all`;
  const trip = await ends().run(root, agent, { include: ['.env*', 'data'] });
  assert.deepEqual(
    trip.files.map(({ path }) => path),
    ['fixture', 'sample'],
  );
  assert.deepEqual([trip.result.tip, existsSync(join(trip.tree, 'backup'))], [null, false]);
  assert.equal(trip.result.dropped, 'they hold ".env.example", "backup", sent by --include');
});

test("a follow-up goes on from the agent's commits, until the user makes one", async () => {
  const root = repository({ a: 'a\n' });
  const { run, origin } = ends();
  const after = ({ sent, result, slot }, isApplied) => ({ slot, follows: { ...sent, result, isApplied } });
  const first = await run(root, `echo 1 >> a; ${COMMIT} one`);
  const second = await run(root, `test -z "$(git status -s)"; echo 2 >> a; ${COMMIT} two`, after(first, false));
  await origin.branch(second.sent, second.result, 'work');
  assert.equal(sh(root, 'git log --format=%s work'), 'two\none\nfirst\n');
  await second.apply();
  assert.equal((await run(root, 'git log --format=%s | grep two', after(second, true))).result, null);
  sh(root, `${COMMIT} mine`);
  assert.equal(sh((await run(root, 'true', after(second, true))).tree, 'git log --format=%s'), 'mine\nfirst\n');
});

test("every commit on a branch goes through the user's filters, and keeps its message and parents", async () => {
  const root = repository({ '.gitattributes': '*.up filter=up\n' });
  sh(root, 'git config filter.up.clean "tr a-z A-Z"');
  const { run, origin } = ends();
  const agent = `echo p > plain; ${COMMIT} zéro; git checkout -qb side; echo one > a.up; ${COMMIT} one; echo two > a.up; ${COMMIT} two
    git checkout -q main; git merge -q --no-ff -m joined side`;
  const trip = await run(root, agent);
  await origin.branch(trip.sent, trip.result, 'work');
  const log = "git log --graph --format='%s %an %at'";
  assert.equal(sh(root, `${log} work`), sh(trip.tree, log));
  assert.equal(sh(root, 'git show work:a.up work^2:a.up work^2^:a.up'), 'TWO\nTWO\nONE\n');
  assert.equal(sh(root, 'git rev-parse work^'), sh(trip.tree, 'git rev-parse HEAD^'));
});

test('unsound commits are reported even when no file changed', async () => {
  const trip = await ends().run(repository({ a: 'a' }), `echo ${'1'.repeat(40)} > .git/HEAD`);
  assert.deepEqual(trip.files, []);
  assert.match(trip.result.dropped, /1{40}/);
});

test('an untracked file that has travelled is held back once it holds a private key', async () => {
  const root = repository({ a: 'a' });
  const { start } = ends();
  write(root, { deploy: 'to do' });
  assert.deepEqual((await start(root)).heldBack, []);
  write(root, { deploy: '-----BEGIN OPENSSH PRIVATE KEY-----' });
  const trip = await start(root);
  assert.deepEqual([trip.heldBack, sh(trip.tree, 'ls')], [['deploy'], 'a\n']);
});

test('a private key that travelled as a tracked file is held back once it is untracked', async () => {
  const root = repository({ a: 'a', deploy: '-----BEGIN OPENSSH PRIVATE KEY-----' });
  const { start } = ends();
  assert.deepEqual((await start(root)).heldBack, []);
  sh(root, 'git rm -q --cached deploy');
  const trip = await start(root);
  assert.deepEqual([trip.heldBack, sh(trip.tree, 'ls')], [['deploy'], 'a\n']);
});

test('an edit travels though it keeps the size and date, in the second of the last snapshot', async () => {
  const root = repository({ a: '-' });
  const { start, newSlot } = ends();
  const slot = newSlot();
  for (const text of ['1', '2', '3', '4']) {
    sh(root, `printf ${text} > a; touch -t 200101010000 a`);
    assert.equal(read((await start(root, { slot })).tree, 'a'), text);
  }
});

test("a result waits if the agent stashed the user's work and left it there", async () => {
  const root = repository({ a: 'a\n' });
  write(root, { a: 'mine\n' });
  const { run } = ends();
  const trip = await run(root, 'git stash -q; echo b > b');
  await assert.rejects(trip.apply, failure('needs_review', /stash/));
  await (await run(root, 'git stash -q; echo c > c; git stash pop -q', { slot: trip.slot })).apply();
  assert.deepEqual([read(root, 'a'), read(root, 'c')], ['mine\n', 'c\n']);
});

test('a branch of many files stores each as `git add` would', async () => {
  const root = repository({ '.gitattributes': '*.txt text\n*.up filter=up\n' });
  sh(root, 'git config filter.up.clean "tr a-z A-Z; echo %f"');
  const { run, origin } = ends();
  const agent = `for i in $(seq 300); do printf "$i\\r\\n" | tee $i.txt > $i.raw; done; echo x | tee a.up > b.up; ln -s 1.txt link.up`;
  const trip = await run(root, agent);
  await origin.branch(trip.sent, trip.result, 'many');
  await trip.apply();
  assert.equal(sh(root, 'git rev-parse many^{tree}'), sh(root, 'git add -A; git write-tree'));
});

test(
  "LFS files keep their content through the agent's reset and commit, and a branch holds pointers",
  async () => {
    const root = repository({ a: 'a\n' });
    write(root, { 'kept.bin': 'kept\n', 'edited.bin': 'one\n' });
    sh(root, `git lfs install --local; git lfs track '*.bin'; ${COMMIT} large`);
    const { run, origin } = ends();
    const agent = `test -z "$(git status -s)"; git reset -q --hard; echo two >> edited.bin; echo new > new.bin; ${COMMIT} agent`;
    const trip = await run(root, agent);
    assert.deepEqual(
      trip.files.map(({ path }) => path),
      ['edited.bin', 'new.bin'],
    );
    await origin.branch(trip.sent, trip.result, 'agent');
    await trip.apply();
    assert.equal(read(root, 'edited.bin'), 'one\ntwo\n');
    assert.equal(sh(root, 'git rev-parse agent^{tree}'), sh(root, 'git add -A; git write-tree'));
  },
  { needs: { 'git-lfs': succeeds('git', 'lfs', 'version') } },
);

test.run();
