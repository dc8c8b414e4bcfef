import assert from 'node:assert/strict';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { tempDir, test } from '../support/suite.ts';
import { COMMIT, contents, ends, failure, INIT, read, repository, setEnvironment, sh, write } from './trip.ts';

const making = (paths) => paths.map((path) => `mkdir -p "$(dirname "${path}")"; echo x > "${path}"`).join('\n');
const fillers = (count) => Array.from({ length: count }, (_, at) => `/generated/file-${at}.tmp\n`).join('');
const UNTRACKED = 'git -c core.quotePath=false ls-files -z --others --exclude-standard';

/** Of the files that the agent makes, those come home, and are seen by its git, that the user's git would not ignore. */
async function assertIgnoredAlike(directory, paths, count) {
  const trip = await ends().run(directory, making(paths), { explicit: '.' });
  sh(directory, making(paths));
  const expected = sh(directory, UNTRACKED).split('\0').slice(0, -1);
  assert.deepEqual(
    trip.files.map(({ path }) => path),
    expected,
  );
  assert.equal(expected.length, count);
  const seen = sh(trip.tree, UNTRACKED).split('\0');
  assert.deepEqual(
    seen.filter((path) => path && !path.endsWith('tracked')),
    expected,
  );
}

test('the last of thousands of personal ignore rules count, and too many are refused', async () => {
  const root = repository({ tracked: '' });
  write(root, { '../ignore': `*.log\n${fillers(5000)}`, '.git/info/exclude': '!wanted.log\nprivate\n' });
  sh(root, 'git config core.excludesFile ../ignore');
  await assertIgnoredAlike(root, ['wanted.log', 'other.log', 'private'], 1);
  write(root, { '../ignore': fillers(50_000) });
  await assert.rejects(ends().start(root), failure('too_large', /\/ignore, .*exclude\) hold more than 1048576 bytes/));
});

test('personal ignore rules keep their bytes: carriage returns, a byte order mark, any encoding', async () => {
  const root = repository({ tracked: '' });
  write(root, { '../ignore': 'Icon\r\r\nThumb[\r]\ndos\r\nnaïve\n#kept\n\\#hash\nlast' });
  sh(root, 'git config core.excludesFile ../ignore');
  writeFileSync(join(root, '.git/info/exclude'), '\xef\xbb\xbffirst\ncaf\xe9\n', 'latin1');
  const paths = ['Icon/index.ts', 'Icon\r', 'Thumb\r', 'dos', 'naïve', '#kept', '#hash', 'last', 'first', 'caf\ufffd'];
  await assertIgnoredAlike(root, paths, 3);
});

test('core.excludesFile may be a path that only git can expand', async () => {
  const [root, elsewhere] = [repository({ tracked: '' }), tempDir()];
  write(elsewhere, { ignore: 'private\n' });
  sh(root, `git config core.excludesFile '%(prefix)/${elsewhere}/ignore'`);
  await assertIgnoredAlike(root, ['private', 'public'], 1);
});

test('a part of a repository has the rules from above it, each tied to its own directory', async () => {
  const root = repository({
    'apps/(web)/tracked': '',
    '.gitignore': 'node_modules/\n/build\n*.log\napps/*/dist/\n**/(web)/a\napps/**/deep/b\nother/c\n/[a-c]pp?/(w*/d \n',
    'apps/.gitignore': '!wanted.log\n/(web)/e\n/f\n',
  });
  write(root, { '../ignore': '/g\nh\n', '.git/info/exclude': 'i\n/apps/(web)/j\n' });
  sh(root, 'git config core.excludesFile ../ignore');
  const paths = ['node_modules/x', 'build', 'x.log', 'wanted.log', 'dist/x', 'in/dist/x', 'in/(web)/a', 'in/a'];
  await assertIgnoredAlike(join(root, 'apps/(web)'), [...paths, 'deep/b', 'in/deep/b', 'other/c', ...'acdefghij'], 8);
});

/** Each repository's own git says which new files in it count. */
async function assertEachKeepsItsRules(root, repositories, count) {
  const names = ['x.log', 'build/x', 'x.o', 'private', 'in/private', 'personal', 'plain'];
  const script = making(repositories.flatMap((directory) => names.map((name) => directory + name)));
  const { run, start } = ends();
  const trip = await run(root, script, { explicit: '.' });
  const kept = Object.keys(contents((await start(root, { slot: trip.slot, explicit: '.' })).tree));
  const before = Object.keys(contents(root));
  sh(root, script);
  const expected = repositories.flatMap((directory) =>
    (sh(join(root, directory), UNTRACKED).match(/[^\0]+/g) ?? [])
      .filter((name) => names.includes(name))
      .map((name) => directory + name),
  );
  assert.deepEqual(trip.files.map(({ path }) => path).sort(), expected.sort());
  assert.equal(expected.length, count);
  const staying = Object.keys(contents(root)).filter((path) => before.includes(path) || !expected.includes(path));
  assert.deepEqual(kept.sort(), staying.sort(), 'a reset keeps just the ignored ones');
}

test('a submodule or nested repository has its own rules, and none of those around it', async () => {
  const library = repository({ '.gitignore': '*.o\n' });
  const root = repository({ '.gitignore': '*.log\nbuild/\n' });
  sh(root, `git -c protocol.file.allow=always submodule -q add ${library} sub; ${COMMIT} sub`);
  write(root, { '.git/modules/sub/info/exclude': '/private\n', '.git/info/exclude': 'sub\nplain\n' });
  for (const nested of ['sub/deep', 'tools/nest']) {
    write(root, { [`${nested}/file`]: '' });
    sh(join(root, nested), INIT);
  }
  write(root, { '../ignore': 'personal\n', 'tools/nest/.git/info/exclude': 'private\n' });
  sh(root, `git -C tools/nest config core.excludesFile ${root}/../ignore`);
  await assertEachKeepsItsRules(root, ['', 'sub/', 'sub/deep/', 'tools/nest/'], 4 + 5 + 7 + 4);
});

test('repositories in a plain directory have the personal rules, which count once against the limit', async () => {
  const [root, settings] = [tempDir(), tempDir()];
  write(settings, { 'git/ignore': `${fillers(25_000)}personal\n` });
  setEnvironment({ XDG_CONFIG_HOME: settings });
  write(root, { 'a/file': '', 'b/file': '' });
  sh(root, 'git init -q a; git init -q b');
  await assertEachKeepsItsRules(root, ['a/', 'b/'], 12);
  write(root, { 'b/.git/info/exclude': 'private\n' });
  await assert.rejects(ends().start(root, { explicit: '.' }), failure('too_large', /"a", "b"/));
});

test('a sent file that is moved to an ignored name comes home, and no other ignored file does', async () => {
  const root = repository({ '.gitignore': '*.log\nout\n', 'lib/code': '1', same: '2', gone: '3', kept: '4' });
  write(root, { 'lib/fixture.log': '5', notes: '6', 'nest/own.log': '7' });
  sh(root, 'git add -f lib; git init -q nest');
  const agent = `git mv lib src; mv nest nest2; mkdir -p out/in; mv notes out/in; echo more >> out/in/notes
    cp same out/copy; rm same gone; echo new > out/new; mv kept kept.log; echo 8 > kept`;
  const trip = await ends().run(root, agent);
  await trip.apply();
  const expected = ['.gitignore', 'kept', 'nest2/own.log', 'out/in/notes', 'src/code', 'src/fixture.log'];
  assert.deepEqual(Object.keys(contents(root)).sort(), expected);
  assert.equal(read(root, 'out/in/notes'), '6more\n');
});

test(
  'a nested repository whose path is not UTF-8 is refused for that reason',
  async () => {
    const root = repository({ tracked: '' });
    sh(root, String.raw`git init -q "$(printf 'caf\351')"`);
    await assert.rejects(ends().start(root), failure('bad_workspace', /"caf.*not UTF-8/));
  },
  { needs: { 'any bytes in names': process.platform === 'linux' } },
);

test.run();
