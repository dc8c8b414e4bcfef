import assert from 'node:assert/strict';
import { spawn } from 'node:child_process';
import { randomBytes } from 'node:crypto';
import { once } from 'node:events';
import { chmodSync, existsSync, mkdirSync, readdirSync, rmSync, symlinkSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { fileURLToPath } from 'node:url';
import * as fc from 'fast-check';
import { parentsOf } from '../../src/workspace/paths.ts';
import { tempDir, test } from '../support/suite.ts';
import { contents, ends, failure, lines, read, repository, sh, write } from './trip.ts';

async function refuses(root, attempt, expected) {
  const before = contents(root);
  await assert.rejects(attempt, expected);
  assert.deepEqual(contents(root), before);
}

test('edits made meanwhile to other files and other lines survive apply, and later ones survive undo', async () => {
  const root = repository({ shared: lines(20), mine: 'a\n', script: 'x\n' });
  const trip = await ends().start(root);
  write(trip.tree, { shared: lines(20, { 2: 'agent' }) });
  sh(trip.tree, 'chmod +x script');
  await trip.finish();
  write(root, { shared: lines(20, { 10: 'user' }), mine: 'b\n', script: 'y\n' });
  assert.deepEqual(await trip.apply(), []);
  await trip.apply();
  assert.deepEqual(contents(root), {
    shared: `file ${lines(20, { 2: 'agent', 10: 'user' })}`,
    mine: 'file b\n',
    script: 'exec y\n',
  });
  write(root, { shared: lines(20, { 2: 'agent', 10: 'user', 18: 'later' }) });
  await trip.undo();
  await trip.undo();
  assert.deepEqual(contents(root), {
    shared: `file ${lines(20, { 10: 'user', 18: 'later' })}`,
    mine: 'file b\n',
    script: 'file y\n',
  });
});

test('each of many files that both sides edited gets its own merge, or its own conflict', async () => {
  const names = Array.from({ length: 40 }, (_, at) => `f ${at}`);
  const files = (edits) => Object.fromEntries(names.map((name) => [name, lines(9, { 4: name, ...edits(name) })]));
  const root = repository(files(() => ({})));
  const trip = await ends().start(root);
  write(
    trip.tree,
    files((name) => ({ 0: `agent ${name}` })),
  );
  await trip.finish();
  write(
    root,
    files((name) => (name === 'f 33' ? { 0: 'user' } : { 8: `user ${name}` })),
  );
  await assert.rejects(trip.apply(), failure('conflict', /files in "f 33"\./));
  write(
    root,
    files((name) => ({ 8: `user ${name}` })),
  );
  await trip.apply();
  const merged = files((name) => ({ 0: `agent ${name}`, 8: `user ${name}` }));
  assert.deepEqual(
    names.map((name) => read(root, name)),
    Object.values(merged),
  );
});

test('a conflict touches nothing, and markers keep both sides', async () => {
  const root = repository({ both: 'a\n', other: 'a\n', binary: '\0a', dropped: 'a\n' });
  const trip = await ends().run(root, 'for f in both other binary; do echo agent >> $f; done; rm dropped');
  sh(root, 'for f in both binary dropped; do echo user >> $f; done');
  const before = contents(root);
  await refuses(root, trip.apply, failure('conflict', /"dropped", "binary", "both"/));
  assert.deepEqual(await trip.apply({ markers: true }), ['dropped', 'binary', 'both']);
  const both = 'file a\n<<<<<<< yours\nuser\n=======\nagent\n>>>>>>> agent\n';
  assert.deepEqual(contents(root), { ...before, both, other: 'file a\nagent\n' });
  await trip.undo();
  assert.deepEqual(contents(root), before);
});

test('an undo that meets a later edit of the same line touches nothing', async () => {
  const root = repository({ a: 'a\n' });
  const trip = await ends().run(root, 'echo agent > a; echo n > new');
  await trip.apply();
  write(root, { a: 'user\n' });
  await refuses(root, trip.undo, failure('conflict', /"a"/));
});

test('an ignored or held-back file in the way is a conflict, and even markers leave it alone', async () => {
  const root = repository({ '.gitignore': '*.log\nbuild\nlink\n', 'dir/a': 'a' });
  const outside = tempDir();
  write(root, {
    'x.log': 'mine\n',
    '.env': 'KEY=1\n',
    'build/out': 'mine',
    'dir/in.log': 'mine',
    'same.log': 'same\n',
  });
  sh(root, `ln -s ${outside} link`);
  const trip = await ends().run(
    root,
    ': > .gitignore; rm -r dir; mkdir link; for f in x.log .env build dir link/f; do echo agent > $f; done; echo same > same.log',
  );
  const before = contents(root);
  await refuses(root, trip.apply, failure('conflict'));
  const conflicts = await trip.apply({ markers: true });
  assert.deepEqual(conflicts, ['.env', 'build', 'dir', 'link/f', 'x.log']);
  const { 'dir/a': _deleted, ...kept } = before;
  assert.deepEqual(contents(root), { ...kept, '.gitignore': 'file ' });
  assert.deepEqual(readdirSync(outside), []);
  await trip.undo();
  assert.deepEqual(contents(root), before);
});

test('a result waits for review if tools would run it, a link leaves the tree, or the branch changed', async () => {
  const root = repository({ a: 'a', 'src/hooks/use.js': '', 'tools/check': '' });
  sh(
    root,
    'git config core.hooksPath ci/on-commit; mkdir -p ci/on-commit; ln -s ../../tools/check ci/on-commit/pre-push',
  );
  const { run, newSlot } = ends();
  const slot = newSlot();
  const held = {
    'mkdir .claude; echo {} > .claude/settings.json': /\.claude\/settings\.json/,
    'echo x > src/.ENVRC': /ENVRC/,
    'echo x > ci/on-commit/pre-commit': /pre-commit/,
    'echo x > tools/check': /tools\/check/,
    'ln -s /etc out': /"out"/,
    'ln -s ../../x src/out': /src\/out/,
    'ln -s . here; ln -s here/.. up': /"up"/,
    'ln -s .git/config settings': /"settings"/,
  };
  for (const [script, reason] of Object.entries(held)) {
    await refuses(root, (await run(root, script, { slot })).apply, failure('needs_review', reason));
  }
  const trip = await run(root, 'echo x > src/hooks/use.js; ln -s ../a src/link', { slot });
  sh(root, 'git checkout -qb other');
  await refuses(root, trip.apply, failure('needs_review', /branch main .* branch other/));
  await trip.apply({ reviewed: true });
  await trip.undo();
  sh(root, 'git checkout -q main');
  await trip.apply();
  assert.equal(read(root, 'src/link'), 'a');
});

test('two tasks sent from one tree at once both come home, and its objects cross once', async () => {
  const root = repository({ shared: lines(20), noise: randomBytes(100_000) });
  const { start, wire } = ends();
  const trips = await Promise.all([start(root), start(root)]);
  assert.ok(wire.bytes < 110_000, `${wire.bytes} bytes`);
  write(trips[0].tree, { shared: lines(20, { 1: 'one' }) });
  write(trips[1].tree, { shared: lines(20, { 15: 'two' }) });
  await Promise.all(trips.map((trip) => trip.finish().then(() => trip.apply())));
  assert.equal(read(root, 'shared'), lines(20, { 1: 'one', 15: 'two' }));
});

test('a continued task sees the tree as it is now plus the waiting result, and brings both tasks home', async () => {
  const root = repository({ shared: lines(20) });
  const { run, start } = ends();
  const first = await run(root, "echo first > new; echo 'first' >> shared");
  write(root, { shared: lines(20, { 0: 'user' }) });
  const options = { slot: first.slot, follows: { ...first.sent, result: first.result } };
  assert.equal((await run(root, 'true', options)).files.length, 2);
  const second = await run(root, 'grep user shared; echo second >> new', options);
  assert.equal(existsSync(join(root, 'new')), false);
  await second.apply();
  assert.deepEqual(contents(root), { new: 'file first\nsecond\n', shared: `file ${lines(20, { 0: 'user' })}first\n` });
  await assert.rejects(start(root, options), failure('conflict', /"new"/));
});

/** Applies in another process, which kills itself just before it would change the tree for the given time. */
async function killedWhileApplying(changes) {
  const root = repository({ a: 'a\n', b: 'b\n', c: 'c\n', gone: 'x\n', 'dir/f': 'f\n' });
  const { home, run } = ends();
  const before = contents(root);
  const trip = await run(
    root,
    'for f in a b c; do echo agent >> $f; done; rm -r gone dir; echo file > dir; mkdir gone; echo in > gone/in',
  );
  const job = JSON.stringify({ home, sent: trip.sent, result: trip.result, changes });
  const script = fileURLToPath(new URL('dying-apply.ts', import.meta.url));
  const [, signal] = await once(
    spawn(process.execPath, ['--import', 'tsx', script, job], { stdio: 'inherit' }),
    'exit',
  );
  assert.equal(signal, 'SIGKILL');
  assert.notDeepEqual(contents(root), contents(trip.tree));
  return { root, before, trip, origin: ends({ home }).origin };
}

test('an apply killed at any point is completed at the next start', async () => {
  for (const changes of [0, 6]) {
    const { root, before, trip, origin } = await killedWhileApplying(changes);
    assert.deepEqual(await origin.recover(), [{ task: trip.sent.task, operation: 'apply' }]);
    await origin.apply(trip.sent, trip.result, {});
    assert.deepEqual(contents(root), contents(trip.tree));
    assert.deepEqual(await origin.recover(), []);
    await origin.undo(trip.sent);
    assert.deepEqual(contents(root), before);
  }
});

test('a killed apply is rolled back if the user has since edited a file that it had yet to write', async () => {
  const { root, before, origin } = await killedWhileApplying(3);
  assert.equal(read(root, 'a'), 'a\nagent\n');
  write(root, { c: 'user\n' });
  assert.deepEqual(await origin.recover(), []);
  assert.deepEqual(contents(root), { ...before, c: 'file user\n' });
});

// One file is edited often, so that both sides meet in it.
const paths = fc.oneof(
  { arbitrary: fc.constant('c d'), weight: 1 },
  { arbitrary: fc.constantFrom('a', 'b', 'a/x', 'a/y', 'b/x/z', 'c d', 'é\n', 'x.log', 'a/y.log', '.env'), weight: 2 },
);
const edits = (most) =>
  fc.array(
    fc.record({
      path: paths,
      kind: fc.constantFrom('write', 'line', 'line', 'line', 'line', 'line', 'delete', 'link', 'chmod'),
      line: fc.nat(11),
    }),
    { minLength: 1, maxLength: most },
  );

/** Each edit that writes anything writes a word found nowhere else. */
function perform(root, who, list) {
  for (const [at, { path, kind, line }] of list.entries()) {
    const word = `<${who}${at}>`;
    const file = join(root, path);
    const now = contents(root)[Buffer.from(path).toString('latin1')];
    const isFile = now !== undefined && !now.startsWith('link');
    if (kind === 'chmod' && isFile) chmodSync(file, now.startsWith('exec') ? 0o644 : 0o755);
    else if (kind === 'line' && isFile)
      write(root, { [path]: read(root, path).split('\n').with(line, word).join('\n') });
    else {
      for (const parent of parentsOf(path)) if (contents(root)[parent]) rmSync(join(root, parent));
      rmSync(file, { recursive: true, force: true });
      if (kind === 'delete') continue;
      mkdirSync(dirname(file), { recursive: true });
      if (kind === 'link') symlinkSync(word, file);
      else write(root, { [path]: lines(12, { [line]: word }) });
    }
  }
}

test('random edits on both sides lose nothing, and undo gives back the same bytes', async () => {
  const { start, newSlot } = ends();
  const slot = newSlot();
  const root = tempDir();
  const outcomes = { clean: 0, merged: 0, conflict: 0 };
  const words = (files, who) => JSON.stringify(files).match(new RegExp(`<${who}\\d+>`, 'g')) ?? [];
  const property = fc.property(edits(8), edits(5), edits(4), async (first, byAgent, byUser) => {
    for (const name of readdirSync(root)) rmSync(join(root, name), { recursive: true });
    write(root, { '.gitignore': '*.log\n', b: lines(12), 'a/x': lines(12), 'c d': lines(12) });
    perform(root, 'first', first);
    const trip = await start(root, { slot, explicit: '.' });
    // Ignored files outlive a reset, and would blur what the agent did.
    sh(trip.tree, "find . -name '*.log' -delete");
    const base = contents(trip.tree);
    perform(trip.tree, 'agent', byAgent);
    write(trip.tree, { '.gitignore': '' });
    const theirs = contents(trip.tree);
    perform(root, 'user', byUser);
    const ours = contents(root);
    await trip.finish();
    const conflict = await trip.apply({ reviewed: true }).then(
      () => undefined,
      (error) => error,
    );
    if (conflict) {
      assert.equal(conflict.code, 'conflict');
      assert.deepEqual(contents(root), ours);
      await trip.apply({ reviewed: true, markers: true });
    }
    const after = contents(root);
    outcomes[conflict ? 'conflict' : 'clean'] += 1;
    // If one side has dropped a file that the other edited, the edit may go to a file which the first side added.
    const addedBy = (side) => Object.keys(side).filter((path) => !(path in base));
    const mayMove = (path, side, other) =>
      path in base && !(path in side) && path in other && other[path] !== base[path];
    const mayReceive = (side, other) =>
      Object.keys(base).some((path) => mayMove(path, side, other)) ? addedBy(side) : [];
    const receivers = [...mayReceive(ours, theirs), ...mayReceive(theirs, ours)];
    const survives = (path, who, side, other) => {
      const places = [path, ...(mayMove(path, other, side) ? addedBy(other) : [])];
      for (const word of words(side[path] ?? '', who))
        assert.ok(
          places.some((place) => after[place]?.includes(word)),
          word,
        );
    };
    for (const path of new Set([base, ours, theirs, after].flatMap(Object.keys))) {
      survives(path, 'user', ours, theirs);
      if (!conflict) survives(path, 'agent', theirs, ours);
      const staysHome = /\.log$|^\.env$/.test(path) && path in ours && !(path in base);
      if (receivers.includes(path) && !staysHome) continue;
      if (theirs[path] === base[path] || staysHome) assert.equal(after[path], ours[path], path);
      else if (ours[path] === base[path] && !conflict) assert.equal(after[path], theirs[path], path);
      else if (ours[path] && theirs[path] && !conflict) outcomes.merged += 1;
    }
    await trip.undo();
    assert.deepEqual(contents(root), ours);
  });
  await fc.assert(property, {
    seed: 3,
    numRuns: Number(process.env.RUNS ?? 30),
    endOnFailure: true,
  });
  assert.ok(
    Object.values(outcomes).every((count) => count > 0),
    JSON.stringify(outcomes),
  );
});

test('a file that the agent made a symlink conflicts with its rename by the user', async () => {
  const root = repository({ a: 'a\n', b: 'b\n' });
  const trip = await ends().run(root, 'ln -sf b a');
  sh(root, 'mkdir d; mv a d/a');
  await assert.rejects(trip.apply, failure('conflict'));
  assert.deepEqual(contents(root), { b: 'file b\n', 'd/a': 'file a\n' });
});

test.run();
