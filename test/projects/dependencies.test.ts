// Real package managers under the default sandbox. Every package is a file in the tree, so nothing needs a network.
import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { startNode } from '../support/nodes.ts';
import { makeProject } from '../support/project.ts';
import { perFile, succeeds, tempDir, test } from '../support/suite.ts';

const bubblewrap = succeeds('bwrap', '--ro-bind', '/', '/', '--unshare-user', '--unshare-pid', 'true');
const PYTHON = '/usr/bin/python3';
const PATH = `${fileURLToPath(new URL('../../node_modules/.bin', import.meta.url))}:${process.env.PATH}`;
const inTree = ({ cwd }, command) =>
  execFileSync('sh', ['-ec', command], { cwd, env: { PATH, HOME: tempDir() }, stdio: 'pipe' });

const projects = {
  pnpm: { setup: 'pnpm install --frozen-lockfile --offline' },
  python: {
    setup: `test -d .venv || ${PYTHON} -m venv .venv; .venv/bin/pip install --no-index -f . -r requirements.txt`,
  },
};
const shared = perFile(() =>
  startNode('a', { agents: { shell: { permissions: 'auto' } }, projects }, { env: { PATH } }),
);

/** `pack(version)` puts that version of the dependency in the tree and its lockfile, and `check` prints the one in use. */
async function assertInstallsOnlyWhenNeeded(app, { check, installed, pack }) {
  const node = await shared();
  app.write('job.sh', `test ! -e ${node.home}/config.yaml && ${check}`);
  const run = async () => {
    const { code, stdout, stderr } = await node.cli(['run', 'shell', 'sh job.sh'], app);
    assert.equal(code, 0, stdout + stderr);
    const { outputs, changes } = await node.api('/api/tasks/last');
    assert.equal(changes, null);
    return {
      version: /uses (\d)/.exec(stdout + stderr)?.[1],
      setUp: stderr.includes('Setting up'),
      wrote: outputs.some(({ path }) => installed.test(path)),
    };
  };
  pack(1);
  assert.deepEqual(await run(), { version: '1', setUp: true, wrote: true });
  app.write('notes', 'an edit that is not to a lockfile');
  assert.deepEqual(await run(), { version: '1', setUp: false, wrote: false });
  pack(2);
  assert.deepEqual(await run(), { version: '2', setUp: true, wrote: true });
}

test(
  'the second task in a pnpm workspace installs nothing and runs its tests in the sandbox',
  async () => {
    const files = {
      '.gitignore': 'node_modules\npackage\n',
      'package.json': '{ "private": true }',
      'pnpm-workspace.yaml': 'packages: [packages/*]\nupdateNotifier: false\n',
      'packages/core/index.js': "module.exports = require('dep');",
      'packages/web/package.json': JSON.stringify({
        name: 'web',
        scripts: { test: 'node --test' },
        dependencies: { core: 'workspace:*' },
      }),
      'packages/web/core.test.js': "require('node:test')('core', () => console.log('uses', require('core')));",
    };
    const app = makeProject(files, 'pnpm');
    await assertInstallsOnlyWhenNeeded(app, {
      check: 'pnpm -r test',
      // pnpm notes there each run of a script, which installs nothing.
      installed: /(^|\/)node_modules\/(?!\.pnpm-task-run-state-)/,
      pack(version) {
        const dependencies = { dep: `file:../../dep-${version}.tgz` };
        app.write('package/package.json', JSON.stringify({ name: 'dep', version: `${version}.0.0` }));
        app.write('package/index.js', `module.exports = '${version}';`);
        app.write('packages/core/package.json', JSON.stringify({ name: 'core', version: '1.0.0', dependencies }));
        inTree(app, `tar czf dep-${version}.tgz package; pnpm install --lockfile-only --offline`);
      },
    });
  },
  { needs: { bubblewrap } },
);

test(
  'the second task in a Python project installs nothing and runs its tests in the sandbox',
  async () => {
    const files = {
      '.gitignore': '.venv\n__pycache__\n/wheel\n',
      'test_dep.py': `import unittest, dep
class Dep(unittest.TestCase):
    def test_dep(self): print('uses', dep.VERSION)
`,
    };
    const app = makeProject(files, 'python');
    await assertInstallsOnlyWhenNeeded(app, {
      check: '.venv/bin/python -m unittest',
      installed: /^\.venv\//,
      pack(version) {
        const info = `dep-${version}.dist-info`;
        app.write('wheel/dep.py', `VERSION = ${version}\n`);
        app.write(join('wheel', info, 'METADATA'), `Metadata-Version: 2.1\nName: dep\nVersion: ${version}\n`);
        app.write(join('wheel', info, 'WHEEL'), 'Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n');
        app.write(join('wheel', info, 'RECORD'), '');
        app.write('requirements.txt', `dep==${version}\n`);
        inTree(app, `cd wheel; ${PYTHON} -m zipfile -c ../dep-${version}-py3-none-any.whl dep.py ${info}`);
      },
    });
  },
  { needs: { bubblewrap, 'python3-venv': succeeds(PYTHON, '-c', 'import ensurepip') } },
);

test.run();
