import assert from 'node:assert/strict';
import { execFileSync, spawnSync } from 'node:child_process';
import { createHash } from 'node:crypto';
import { mkdirSync } from 'node:fs';
import { join } from 'node:path';
import { Readable } from 'node:stream';
import { buffer } from 'node:stream/consumers';
import * as fc from 'fast-check';
import { checkChanges, survey } from '../../src/workspace/inspect.ts';
import { manifestSchema } from '../../src/workspace/manifest.ts';
import { Store } from '../../src/workspace/store.ts';
import { defer, tempDir, test } from '../support/suite.ts';
import { contents, defaultLimits, ends, failure, lines, repository, sh, write } from './trip.ts';

test('nothing travels from outside git, and the home directory and / are refused', async () => {
  const { origin, home } = ends();
  assert.equal(await origin.locate(tempDir()), undefined);
  const { HOME } = process.env;
  defer(() => Object.assign(process.env, { HOME }));
  process.env.HOME = repository({ 'notes/a': '' });
  await assert.rejects(origin.locate(join(process.env.HOME, 'notes')), failure('bad_workspace', /--no-workspace/));
  for (const explicit of ['/', process.env.HOME, home, 'missing']) {
    await assert.rejects(origin.locate(tempDir(), explicit), failure('bad_workspace'));
  }
});

test("the node's home never travels or is written to, even from inside the tree", async () => {
  const root = repository({ a: 'a' });
  write(root, { 'mesh/config.yaml': 'token' });
  const trip = await ends({ home: join(root, 'mesh') }).start(root, { include: ['**'] });
  assert.deepEqual(contents(trip.tree), { a: 'file a' });
  write(trip.tree, { 'mesh/new': 'x' });
  await trip.finish();
  await assert.rejects(trip.apply({ reviewed: true }), failure('conflict', /mesh\/new/));
});

test('a tracked file that became a directory, a FIFO or lies beyond a symlink is sent as it is now', async () => {
  const root = repository({ a: 'a', b: 'b', 'c/d': 'd', e: 'e' });
  const { start, newSlot } = ends();
  const slot = newSlot();
  await start(root, { slot });
  sh(
    root,
    'rm a b; mkdir a; echo x > a/x; mkfifo b; mv c moved; ln -s moved c; git update-index --assume-unchanged e; echo f > e',
  );
  assert.deepEqual(contents((await start(root, { slot })).tree), contents(root));
});

test('a tree that git cannot hold is refused by name', async () => {
  const root = repository({ a: 'a' });
  await assert.rejects(ends().run(root, 'mkdir GIT~1; echo x > GIT~1/f'), failure('bad_result', /GIT~1\/f/));
  write(root, { 'git~1/f': 'x' });
  await assert.rejects(ends().start(root), failure('bad_workspace', /git~1\/f/));
});

/** A commit of any tree at all. An entry is a file's text, a directory's entries, or a mode and an id. */
function forge(entries) {
  const directory = tempDir();
  sh(directory, 'git init -q --bare');
  const ids = [];
  const git = (args, input) => execFileSync('git', args, { cwd: directory, input });
  const store = (type, body) => {
    ids.push(git(['hash-object', '-w', '--literally', '-t', type, '--stdin'], body).toString().trim());
    return ids.at(-1);
  };
  const row = ([name, value]) => {
    const [mode, id] = Array.isArray(value)
      ? value
      : typeof value === 'string'
        ? ['100644', store('blob', value)]
        : ['40000', tree(value)];
    return Buffer.concat([Buffer.from(`${mode} ${name}\0`), Buffer.from(id, 'hex')]);
  };
  const made = new Map();
  const tree = (rows) =>
    made.get(rows) ?? made.set(rows, store('tree', Buffer.concat(Object.entries(rows).map(row)))).get(rows);
  const commit = store('commit', `tree ${tree(entries)}\nauthor a <a@a> 0 +0000\ncommitter a <a@a> 0 +0000\n\nx\n`);
  const pack = git(['pack-objects', '-q', '--stdout'], `${ids.join('\n')}\n`);
  return { directory, result: { version: 1, commit, tip: null }, fetch: async () => Readable.from([pack]) };
}

test('an unsafe result is refused by name, and cannot be applied afterwards', async () => {
  const root = repository({ a: 'a' });
  const { origin, start } = ends();
  const { sent } = await start(root);
  const unsafe = [
    ...['.git', '.GIT', 'git~1', '.g\u200cit', '.git. ', '..', '.'].map((name) => [
      { x: { [name]: { config: 'x' } } },
      `"x/${name}"`,
    ]),
    [{ x: { HEAD: 'x', config: 'x', objects: { k: '' }, refs: { k: '' } } }, '"x/HEAD"'],
    [{ HEAD: 'x', commondir: 'x' }, '"HEAD"'],
    [{ sub: ['160000', '1'.repeat(40)] }, '"sub"'],
    [{ 'a/b': 'x' }, 'unsound'],
    [{ missing: ['100644', '1'.repeat(40)] }, 'unsound'],
  ];
  for (const [entries, words] of unsafe) {
    const { result, fetch } = forge(entries);
    await assert.rejects(
      origin.receive(sent, result, fetch),
      (error) => error.code === 'bad_result' && error.message.includes(words),
    );
    await assert.rejects(origin.apply(sent, result, { reviewed: true }), failure('not_found'));
  }
});

test('a result built to explode into files, directories or depth is refused without being expanded', async () => {
  const { origin, start } = ends({ limits: { workspace_files: 2000 } });
  const { sent } = await start(repository({ a: 'a' }));
  const tenfold = (value) => Object.fromEntries([...'0123456789'].map((name) => [name, value]));
  const nested = (levels, wrap, leaf) => (levels === 0 ? leaf : wrap(nested(levels - 1, wrap, leaf)));
  for (const [entries, expected] of [
    [nested(9, tenfold, 'x'), failure('too_large', /limits.workspace_files/)],
    [nested(9, tenfold, {}), failure('too_large', /limits.workspace_files/)],
    [nested(17, (value) => ({ ['n'.repeat(250)]: value }), 'x'), failure('bad_result', /too long a path/)],
  ]) {
    const { result, fetch } = forge(entries);
    await assert.rejects(origin.receive(sent, result, fetch), expected);
  }
});

test('a pack that is cut or changed anywhere is refused, and the sound one still comes home', async () => {
  const root = repository({ a: lines(50), 'dir/b': 'b' });
  const { origin, executor, start } = ends();
  const { sent, received, slot } = await start(root);
  sh(slot.tree, 'echo more >> a; git commit -qam more; echo c > dir/c');
  const result = await executor.collect(received, slot);
  const pack = await buffer(executor.serve(received, result, { want: 'result' }));
  const receive = (bytes) => origin.receive(sent, result, async () => Readable.from([bytes]));
  const property = fc.property(fc.nat(pack.length - 1), fc.nat(255), fc.boolean(), async (at, flip, resealed) => {
    const bytes = flip % 4 === 0 ? pack.subarray(0, at) : Buffer.from(pack).fill(pack[at] ^ flip, at, at + 1);
    // With a true checksum, the damage gets past git's first check. A few bits, such as zlib's padding, mean nothing.
    if (resealed && bytes.length === pack.length)
      createHash('sha1')
        .update(bytes.subarray(0, -20))
        .digest()
        .copy(bytes, pack.length - 20);
    await origin.share(sent, 'fuzzed');
    const outcome = origin.receive({ ...sent, task: 'fuzzed' }, result, async () => Readable.from([bytes]));
    const files = await outcome.catch((error) => assert.equal(error.code, 'bad_result', error.message));
    if (!files) return;
    assert.deepEqual(
      files.map(({ path }) => path),
      ['a', 'dir/c'],
    );
    await origin.forget({ ...sent, task: 'fuzzed' });
  });
  await fc.assert(property, { seed: 5, numRuns: Number(process.env.RUNS ?? 15) });
  await receive(pack);
  await origin.apply(sent, result, {});
  assert.deepEqual(contents(root), contents(slot.tree));
});

test('two results cannot make a repository between them', async () => {
  const root = repository({ a: 'a' });
  const { run } = ends();
  const [one, two] = [
    await run(root, 'mkdir x; touch x/HEAD x/config'),
    await run(root, 'mkdir -p x/objects x/refs; touch x/objects/k x/refs/k'),
  ];
  await one.apply();
  await assert.rejects(two.apply({ reviewed: true }), failure('bad_result', /x\/objects/));
});

test('names that differ by case or normal form are refused only where the file system confuses them', async () => {
  for (const [one, other] of [
    ['README', 'readme'],
    ['e\u0301', '\u00e9'],
  ]) {
    const { directory, result } = forge({ [one]: 'x', [other]: { f: 'y' } });
    const store = new Store(directory, 40);
    const suspects = await store.use(() => survey(store, store.emptyTree, result.commit, defaultLimits));
    const changes = [{ path: Buffer.from(one).toString('latin1'), from: null, to: { mode: '100644', id: '' } }];
    await checkChanges(changes, suspects, async () => false);
    await assert.rejects(
      checkChanges(changes, suspects, async () => true),
      failure('bad_result', new RegExp(`"${one}", "${other}"`)),
    );
  }
});

test('a manifest that would steer the executor out of its slot is refused', async () => {
  const { manifest } = (await ends().start(repository({ a: 'a' }))).sent;
  const bad = [
    { subdir: '../x' },
    { subdir: '/x' },
    { subdir: '.git' },
    { branch: '../../x' },
    { project: '..' },
    { snapshot: '--all' },
  ];
  for (const change of [...bad, { settings: { 'core.fsmonitor': 'x' } }, { settings: { 'user.name': 'a\n[core]' } }]) {
    assert.equal(manifestSchema.safeParse({ ...manifest, ...change }).success, false, JSON.stringify(change));
  }
});

test('a snapshot whose task was never committed, and drafts, are gone after a restart', async () => {
  const root = repository({ a: 'a' });
  const { home, start } = ends();
  const kept = (await start(root)).sent;
  write(root, { orphan: 'uncommitted work' });
  await start(root);
  const store = join(home, 'sent', `${kept.manifest.project}-40`);
  write(store, { 'tasks/draft.new': '{', '../journal/draft.new': '{' });
  const { origin } = ends({ home });
  await origin.recover();
  await origin.forgetOrphans((task) => task === kept.task);
  assert.deepEqual(sh(home, 'find sent -name "*.new"'), '');
  assert.doesNotMatch(sh(store, 'git cat-file --batch-all-objects --batch'), /uncommitted work/);
  assert.ok((await buffer(origin.serve(kept, { want: 'objects', have: [] }))).length > 0);
});

test('a missing or old git is named', () => {
  const [root, bin] = [repository({ a: 'a' }), join(tempDir(), 'bin')];
  mkdirSync(bin);
  const script = `import('./src/workspace/tree.ts').then(({ locateTree }) => locateTree('${root}', undefined, '${bin}')).catch((e) => console.log(e.message))`;
  const message = () =>
    spawnSync(process.execPath, ['--import', 'tsx', '-e', script], { env: { PATH: bin }, encoding: 'utf8' }).stdout;
  assert.match(message(), /need git 2\.34 or later \(none on the PATH/);
  sh(bin, "printf '#!/bin/sh\\necho git version 2.30.1\\n' > git; chmod +x git");
  assert.match(message(), /need git 2\.34 or later \(found git version 2\.30\.1/);
});

test.run();
