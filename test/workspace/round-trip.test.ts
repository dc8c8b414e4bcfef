import assert from 'node:assert/strict';
import { existsSync, mkdirSync, readFileSync, statSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { buffer, text } from 'node:stream/consumers';
import { tempDir, test } from '../support/suite.ts';
import { COMMIT, contents, ends, INIT, read, repository, sh, write } from './trip.ts';

/** Checks that the tree arrives exactly, that the agent's edits come home exactly, and that undo takes them back. */
async function roundTrip(root, script, options) {
  const before = contents(root);
  const repositoryState = () => sh(root, 'test ! -d .git || find .git -type f -exec cksum {} + | sort');
  const stateBefore = repositoryState();
  const { origin, start } = ends();
  const trip = await start(root, options);
  assert.deepEqual(contents(trip.tree), before);
  trip.status = sh(trip.tree, 'git status --porcelain');
  sh(trip.tree, script);
  trip.files = await trip.finish();
  trip.patch = (binary) => buffer(origin.diff(trip.sent, trip.result, { binary }));
  await trip.apply();
  assert.deepEqual(contents(root), contents(trip.tree));
  assert.notDeepEqual(contents(root), before);
  await trip.undo();
  assert.deepEqual(contents(root), before);
  assert.equal(repositoryState(), stateBefore);
  return trip;
}

test('a dirty tree arrives as a repository at the same commit, and the result is listed and shown', async () => {
  const root = repository({ 'src/a.txt': 'a\n', 'b.txt': 'b\n', gone: 'x\n', '.gitignore': '*.log\n' });
  sh(root, 'git checkout -qb topic; echo 2 >> b.txt; git commit -qam second; echo k > kept.log; git add -f kept.log');
  sh(root, 'echo staged >> src/a.txt; git add src; echo dirty >> b.txt; rm gone; echo n > new; echo no > out.log');
  const { origin, start } = ends();
  const trip = await start(join(root, 'src'));
  assert.equal(trip.cwd, join(trip.tree, 'src'));
  assert.equal(sh(trip.tree, 'git status --porcelain'), ' M b.txt\n D gone\nA  kept.log\nM  src/a.txt\n?? new\n');
  assert.equal(
    sh(trip.tree, 'git branch --show-current; git log --format=%s; git config user.name'),
    'topic\nsecond\nfirst\nAda\n',
  );
  assert.deepEqual([existsSync(join(trip.tree, 'kept.log')), existsSync(join(trip.tree, 'out.log'))], [true, false]);
  sh(trip.tree, "echo agent >> b.txt; rm new; printf '\\0\\1' > :bin; echo no > agent.log");
  assert.deepEqual(await trip.finish(), [
    { path: ':bin', change: 'added', insertions: null, deletions: null },
    { path: 'b.txt', change: 'modified', insertions: 1, deletions: 0 },
    { path: 'new', change: 'deleted', insertions: 0, deletions: 1 },
  ]);
  assert.match(await text(origin.diff(trip.sent, trip.result)), /^ dirty\n\+agent$/m);
});

test('a task that changes nothing has no result', async () => {
  assert.equal((await ends().run(repository({ a: 'a' }), 'touch a')).files, null);
});

test('every kind of file and change makes the trip both ways, and as a patch', async () => {
  const names = ['with space', 'new\nline', '日本語/файл', '-dash', ':colon', 'q"uo\\te', '*', 'tab\there'];
  const root = repository({
    edit: '1',
    remove: '2',
    move: '3',
    file: '4',
    'dir/in': '5',
    run: '6',
    stop: '7',
    solid: '8',
  });
  write(root, {
    ...Object.fromEntries(names.map((name) => [name, name])),
    binary: Buffer.from([0, 255, 13, 10]),
    empty: '',
  });
  sh(root, 'chmod +x stop; ln -s edit link; ln -s missing dangling; ln -s dir to-dir');
  const trip = await roundTrip(
    root,
    `for f in with* new* 日本語/* ./-dash :colon q* tab* binary edit; do printf 'x\\0' >> "$f"; cp "$f" "$f.2"; done
     rm remove file link solid dangling; mv move moved; mkdir file; echo in > file/in; rm -r dir; echo f > dir
     chmod +x run; chmod -x stop; ln -s run link; ln -s edit solid; echo real > dangling
     rm to-dir; mkdir to-dir; : > to-dir/empty; printf 'caf\\351\\r\\nno end' > latin; yes long | head -c 9000000 > long`,
  );
  assert.doesNotMatch(`${await trip.patch(false)}`, /GIT binary patch/);
  writeFileSync(join(root, '../patch'), await trip.patch(true));
  sh(root, 'git apply ../patch');
  assert.deepEqual(contents(root), contents(trip.tree));
});

test(
  'a name that is not UTF-8 makes the trip',
  async () => {
    const root = repository({ a: 'a' });
    writeFileSync(Buffer.from(`${root}/caf\xe9`, 'latin1'), 'x');
    await roundTrip(root, 'for f in caf*; do echo more >> "$f"; mkdir "$f.d"; cp "$f" "$f.d/"; done');
  },
  { needs: { 'a file system that takes any bytes': process.platform === 'linux' } },
);

test('line endings and filtered files keep their bytes under any settings', async () => {
  for (const autocrlf of ['true', 'input']) {
    const root = repository({
      '.gitattributes': '*.bat eol=crlf\n*.id ident\n*.lfs filter=lfs\n*.u16 working-tree-encoding=UTF-16\n',
    });
    sh(root, `git config core.autocrlf ${autocrlf}; git config filter.lfs.clean cksum`);
    write(root, {
      'crlf.txt': 'a\r\nb\r\n',
      'lf.bat': 'a\nb\n',
      mixed: 'a\r\nb\n',
      'x.id': '$Id: 1 $\n',
      'big.lfs': 'real',
    });
    write(root, { 'w.u16': Buffer.from('\ufeffhi\n', 'utf16le') });
    sh(root, `${COMMIT} second`);
    const trip = await roundTrip(root, "for f in *.txt *.bat mixed *.id *.lfs; do printf 'c\\r\\nd\\n' >> $f; done");
    assert.doesNotMatch(trip.status, /crlf\.txt/);
  }
});

const KINDS = {
  'with no commits': `rm -rf .git; ${INIT}; git add a`,
  detached: 'git checkout -q --detach',
  'with long history': 'for n in $(seq 25); do echo $n > a; git commit -qam $n; done',
  shallow:
    'echo 2 > a; git commit -qam 2; mv .git ../full; git clone -qn --depth 1 file://$PWD/../full ../c; mv ../c/.git .; git reset -q',
  sparse: 'git sparse-checkout init --cone --sparse-index; git sparse-checkout set in',
  'partial and sparse': `git config uploadpack.allowFilter true; mv .git ../full; rm -r *
    git clone -q --filter=blob:none --sparse file://$PWD/../full .; rm -rf ../full`,
  'mid-merge':
    'git checkout -qb side; echo s > a; git commit -qam s; git checkout -q main; echo m > a; git commit -qam m; ! git merge side',
  'that is linked': 'mv .git ../main.git; rm -r *; git -C ../main.git worktree add -q -b linked "$PWD"',
  'with SHA-256 objects': `rm -rf .git; ${INIT.replace('-q', '-q --object-format=sha256')}; ${COMMIT} first`,
};
for (const [kind, prepare] of Object.entries(KINDS)) {
  test(`a repository ${kind} makes the trip, and the agent can commit in it`, async () => {
    const root = repository({ a: 'a\n', 'in/b': 'b\n', 'out/c': 'c\n' });
    sh(root, prepare);
    const commit = kind.startsWith('partial') ? '' : `${COMMIT} mine; git log > /dev/null; git fsck`;
    const trip = await roundTrip(root, `echo agent >> a; echo n > new; ${commit}`);
    assert.doesNotMatch(trip.status, / D /);
    if (commit) assert.equal(trip.result.tip, sh(trip.tree, 'git rev-parse HEAD').trim());
  });
}

test('submodules and nested repositories arrive as plain files, under their own ignore rules', async () => {
  const library = repository({ 'lib.c': 'lib\n', '.gitignore': '*.o\n' });
  const root = repository({ a: 'a\n', 'sub.txt': 'sorts between\n' });
  const add = `git -c protocol.file.allow=always submodule -q add ${library}`;
  sh(root, `${add} sub; ${add} unused; ${COMMIT} subs; git submodule -q deinit unused; echo dirty >> sub/lib.c`);
  sh(root, `echo sub >> .git/info/exclude; mkdir nest; cd nest; ${INIT}; echo n > n`);
  await roundTrip(root, 'test ! -e sub/.git; echo agent >> sub/lib.c; echo agent >> nest/n');
  write(root, { 'sub/lib.o': 'built' });
  assert.equal(existsSync(join((await ends().start(root)).tree, 'sub/lib.o')), false);
});

test('--workspace takes a plain directory, a part of a repository, or one that the repository ignores', async () => {
  const plain = tempDir();
  write(plain, Object.fromEntries(Array.from({ length: 250 }, (_, at) => [`d${at % 3}/f${at}`, `${at}`])));
  await roundTrip(plain, 'echo more >> d0/f0; rm -r d1', { explicit: '.' });
  const root = repository({ 'part/a': 'a', 'other/b': 'b', '.gitignore': 'ignored/\n' });
  write(root, { 'ignored/c': 'c' });
  await roundTrip(join(root, 'part'), 'echo more >> a', { explicit: '.' });
  await roundTrip(join(root, 'ignored'), 'echo more >> c', { explicit: '.' });
  await roundTrip(tempDir(), 'echo first > a', { explicit: '.' });
});

test('apply keeps the permission bits of a local file, and undo brings back those of a deleted one', async () => {
  const root = repository({ private: 'a\n', shared: 'b\n', gone: 'c\n' });
  sh(root, 'chmod 600 private gone; chmod 640 shared');
  const trip = await ends().run(root, 'echo more >> private; chmod +x shared; rm gone');
  const bits = (...paths) => paths.map((path) => statSync(join(root, path)).mode & 0o777);
  await trip.apply();
  assert.deepEqual(bits('private', 'shared'), [0o600, 0o750]);
  await trip.undo();
  assert.deepEqual(bits('private', 'shared', 'gone'), [0o600, 0o640, 0o600]);
});

test('a branch gets the commits and the rest of the work, as git would store them, and the tree is left alone', async () => {
  const root = repository({ a: 'a\n', 'dos.txt': 'x\n', 'out/c': 'c\n' });
  sh(root, "git sparse-checkout init --cone; git config core.autocrlf true; printf 'x\\r\\n' > dos.txt");
  const { origin, run } = ends();
  const trip = await run(
    root,
    "echo 1 >> a; git commit -qam mine; git gc -q; printf 'y\\r\\n' >> dos.txt; ln -s a link",
  );
  const before = [contents(root), readFileSync(join(root, '.git/index')), read(root, '.git/HEAD')];
  await origin.branch(trip.sent, trip.result, 'agent/work');
  assert.deepEqual([contents(root), readFileSync(join(root, '.git/index')), read(root, '.git/HEAD')], before);
  assert.equal(sh(root, 'git log --format=%s agent/work'), `Result of task ${trip.sent.task}\nmine\nfirst\n`);
  assert.equal(
    sh(root, 'git fsck; git diff --name-only main agent/work; git show agent/work:dos.txt').replace(
      /dangling.*\n/g,
      '',
    ),
    'a\ndos.txt\nlink\nx\ny\n',
  );
  for (const name of ['main', 'agent/work', '-f', 'a..b']) {
    await assert.rejects(origin.branch(trip.sent, trip.result, name), { code: 'bad_request' });
  }
});

test('the agent starts in the same subdirectory even if it is empty', async () => {
  const root = repository({ a: 'a' });
  mkdirSync(join(root, 'new/deep'), { recursive: true });
  assert.ok(statSync((await ends().start(join(root, 'new/deep'))).cwd).isDirectory());
});

test.run();
