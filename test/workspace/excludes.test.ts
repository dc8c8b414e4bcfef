import assert from 'node:assert/strict';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { tempDir, test } from '../support/suite.ts';
import { ends, failure, repository, sh, write } from './trip.ts';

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

test.run();
