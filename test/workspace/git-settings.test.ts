// The user's git may be set up in any way, and be of any version.
import assert from 'node:assert/strict';
import { existsSync } from 'node:fs';
import { join } from 'node:path';
import { gitMinorVersion } from '../../src/workspace/git.ts';
import { tempDir, test } from '../support/suite.ts';
import { COMMIT, contents, ends, failure, INIT, lines, read, repository, setEnvironment, sh, write } from './trip.ts';

const minor = await gitMinorVersion();
const pathsOf = ({ files }) => files.map(({ path }) => path);

/** Takes a staged edit there, and a commit and a merge back, onto a branch and into the tree. */
async function assertWholeTrip(root, meanwhile = () => {}) {
  write(root, { list: lines(20), 'é f': 'x' });
  sh(root, `${COMMIT} second; git checkout -qb topic; git mv 'é f' 'é g'`);
  const { origin, start } = ends();
  meanwhile();
  const trip = await start(root);
  const plainly = (cwd, script) => sh(cwd, `env -i PATH="$PATH" sh -ec '${script}'`);
  assert.equal(plainly(trip.tree, 'git status -sbz; git log -1 --format=%s'), '## topic\0R  é g\0é f\0second\n');
  plainly(trip.tree, `echo agent >> list; ${COMMIT} agent; echo n > new`);
  await trip.finish();
  write(root, { list: lines(20, { 0: 'user' }) });
  await origin.branch(trip.sent, trip.result, 'work');
  await trip.apply();
  assert.equal(read(root, 'list'), `${lines(20, { 0: 'user' })}agent\n`);
  assert.equal(plainly(root, 'git fsck --no-dangling; git log -2 --format=%s work^'), 'agent\nsecond\n');
}

test("no setting or variable that changes git's output, index or repository changes a trip", async () => {
  const [root, elsewhere] = [repository({ a: 'a' }), repository({ b: 'b' })];
  const settings = `color.ui=always core.abbrev=4 core.pager=false core.untrackedCache=true core.splitIndex=true
    core.ignoreStat=true core.preferSymlinkRefs=true index.version=4 index.skipHash=true feature.manyFiles=true
    diff.renames=copies diff.noprefix=true diff.external=false diff.relative=true diff.orderFile=/missing
    log.showSignature=true log.decorate=full commit.gpgSign=true gpg.program=false merge.conflictStyle=diff3
    submodule.recurse=true grep.patternType=fixed user.useConfigOnly=true i18n.logOutputEncoding=UTF-16
    safe.bareRepository=explicit init.defaultObjectFormat=sha256 init.defaultRefFormat=reftable`;
  const file = join(tempDir(), 'config');
  sh(root, settings.replace(/(\S+)=(\S+)\s*/g, `git config -f ${file} $1 $2;`));
  await assertWholeTrip(root, () =>
    setEnvironment({
      ...{
        GIT_CONFIG_GLOBAL: file,
        GIT_CONFIG: '/missing',
        GIT_DIR: join(elsewhere, '.git'),
        GIT_WORK_TREE: elsewhere,
      },
      ...{
        GIT_INDEX_FILE: '/missing',
        GIT_OBJECT_DIRECTORY: '/missing',
        GIT_NAMESPACE: 'x',
        GIT_DEFAULT_HASH: 'sha256',
      },
      ...{ GIT_FLUSH: '0', GIT_TRACE: '1', GIT_LITERAL_PATHSPECS: '1', GIT_DIFF_OPTS: '-u0', LANGUAGE: 'de' },
    }),
  );
});

// Older versions can neither make nor read such a repository.
for (const format of ['sha1', 'sha256']) {
  const flags = `--object-format=${format}${minor >= 45 ? ' --ref-format=reftable' : ''}`;
  test(`a repository made with ${flags} makes a whole trip`, async () => {
    const root = tempDir();
    sh(root, INIT.replace('-q', `-q ${flags}`));
    await assertWholeTrip(root);
  });
}

test('commits that cannot be read, since the agent moved its refs to a reftable, are reported', async () => {
  const migrate = minor >= 48 ? 'git refs migrate --ref-format=reftable' : 'echo ref: refs/heads/.invalid > .git/HEAD';
  const trip = await ends().run(repository({ a: 'a' }), `echo b > a; ${COMMIT} b; ${migrate}`);
  assert.deepEqual(pathsOf(trip), ['a']);
  assert.match(trip.result.dropped, /reftable/);
});

test('a .gitignore that a sparse checkout leaves out still counts, at both ends', async () => {
  const root = repository({
    '.gitignore': '*.log\n',
    'in/.gitignore': '/built\nprivate\n',
    'in/a.c': '',
    'in/deep/b.c': '',
  });
  sh(root, "git config core.sparseCheckout true; echo '*.c' > .git/info/sparse-checkout; git read-tree -mu HEAD");
  write(root, { 'in/x.log': '', 'in/built': '', 'in/deep/built': '', 'in/deep/private': '', private: '' });
  assert.equal(sh(root, 'git ls-files -o --exclude-standard'), 'in/deep/built\nprivate\n');
  const { run } = ends();
  const trip = await run(root, 'test ! -e in/x.log; test ! -e in/deep/private; touch new y.log in/private in/built');
  assert.deepEqual(pathsOf(trip), ['new']);
  const part = await run(join(root, 'in/deep'), 'test ! -e private; touch new y.log private', { explicit: '.' });
  assert.deepEqual(pathsOf(part), ['new']);
});

test('a branch in a partial clone downloads nothing', async () => {
  const [full, root] = [repository({ a: 'a\n', absent: 'absent\n', 'out/c': 'c\n' }), tempDir()];
  sh(full, 'git config uploadpack.allowFilter true');
  sh(root, `git clone -qn --filter=blob:none file://${full} .; git config core.sparseCheckout true`);
  sh(root, `echo /a > .git/info/sparse-checkout; git read-tree -mu HEAD; mv ${full} ${full}.gone`);
  const { origin, run } = ends();
  const trip = await run(root, 'echo b >> a');
  await origin.branch(trip.sent, trip.result, 'work');
  assert.equal(sh(root, 'git diff-tree -r --name-only main work'), 'a\n');
});

test("the agent's history is the true one, under a graft or a remote that says it is no promisor", async () => {
  const root = repository({ a: 'a' });
  sh(root, `for n in 2 3; do echo $n > a; ${COMMIT} $n; done; git config remote.origin.promisor false`);
  const { start } = ends();
  assert.equal(sh((await start(root)).tree, 'git log --format=%s'), '3\n2\nfirst\n');
  sh(root, 'git rev-parse HEAD > .git/info/grafts');
  assert.equal(sh((await ends().start(root)).tree, 'git log --format=%s'), '3\n2\nfirst\n');
});

test('a staged move of a submodule is carried, though the submodule is set to be ignored', async () => {
  const root = repository({ a: 'a' });
  sh(root, `git -c protocol.file.allow=always submodule -q add ${repository({ b: 'b' })} sub; ${COMMIT} sub`);
  sh(root, `git update-index --cacheinfo 160000,${'1'.repeat(40)},sub; git config submodule.sub.ignore all`);
  assert.equal(sh((await ends().start(root)).tree, 'git ls-files -s sub'), sh(root, 'git ls-files -s sub'));
});

test('a result waits if it changes a script that a hook in the config runs', async () => {
  const root = repository({ 'tools/lint.sh': '', 'src/a': 'a' });
  sh(root, "git config hook.lint.event pre-commit; git config hook.lint.command 'sh tools/lint.sh src'");
  const { run } = ends();
  await assert.rejects((await run(root, 'echo x > tools/lint.sh')).apply, failure('needs_review', /tools\/lint.sh/));
  await (await run(root, 'echo b > src/a')).apply();
});

test("writing a branch runs none of the user's hooks", async () => {
  const [root, ran] = [repository({ a: 'a' }), join(tempDir(), 'ran')];
  for (const event of ['reference-transaction', 'post-index-change']) {
    write(root, { [`.git/hooks/${event}`]: `#!/bin/sh\ntouch ${ran}\n` });
    sh(root, `chmod +x .git/hooks/${event}; git config --add hook.mine.event ${event}`);
  }
  sh(root, `git config hook.mine.command 'touch ${ran}; :'`);
  const { origin, run } = ends();
  const trip = await run(root, 'echo b > a');
  await origin.branch(trip.sent, trip.result, 'work');
  assert.equal(existsSync(ran), false);
});

test('a nested repository that git cannot read is refused, since its ignore rules are unknown', async () => {
  const root = repository({ a: 'a' });
  sh(root, `mkdir nest; cd nest; ${INIT}; echo private > .git/info/exclude; touch private`);
  sh(root, 'cd nest; git config core.repositoryFormatVersion 1; git config extensions.fromTheFuture true');
  await assert.rejects(ends().start(root), failure('bad_workspace', /"nest\/".*fromthefuture/s));
  sh(root, 'rm -r nest/.git; echo nonsense > nest/.git');
  assert.deepEqual(Object.keys(contents((await ends().start(root)).tree)), ['a', 'nest/private']);
});

test.run();
