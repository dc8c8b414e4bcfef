import assert from 'node:assert/strict';
import { mkdirSync, symlinkSync } from 'node:fs';
import { join } from 'node:path';
import { findSandbox } from '../../src/agents/processes/sandbox-trial.ts';
import { findAutoloads } from '../../src/agents/processes/workspace-settings.ts';
import { findProgram } from '../../src/config/program.ts';
import { tempDir, test } from '../support/suite.ts';
import { confined, finish, machine, plant, setEnv, TOKEN } from './launching.ts';

/** A PATH with what the launcher itself needs, and no bubblewrap. */
function pathWithoutSandbox() {
  const bin = tempDir();
  symlinkSync(findProgram('git', process.env.PATH), join(bin, 'git'));
  setEnv({ PATH: bin });
  return bin;
}
const linux = { needs: { linux: process.platform === 'linux' } };

test(
  'with no bubblewrap agents still run, and health says what to install',
  async () => {
    pathWithoutSandbox();
    const { launcher, agent, health, run } = await machine().launcher();
    assert.equal(launcher.confines(agent), false);
    assert.match(health.list()[0].message, /no sandbox.*Install bubblewrap/);
    assert.equal((await run('echo ran')).out, 'ran');
  },
  linux,
);

test(
  'with no sandbox, auto is lowered with a notice, and workspace settings are distrusted or refused',
  async () => {
    pathWithoutSandbox();
    const { slot, launcher } = machine();
    for (const path of ['.opencode/plugins/a.js', '.gemini/settings.json']) plant(join(slot, path));
    const start = async (section, script) => {
      const { agent, run } = await launcher(section);
      return run(script, { autoloads: findAutoloads(agent.preset, slot, slot) });
    };
    const { health } = await launcher({ permissions: 'auto' });
    assert.match(health.list()[1].message, /accept-edits mode, not auto, because it has no sandbox/);
    await assert.rejects(start({ preset: 'opencode' }, 'true'), /would run the code in .*plugins unasked/);
    assert.equal((await start({ preset: 'opencode', max_permissions: 'auto' }, 'true')).code, 0);
    assert.equal((await start({ preset: 'gemini' }, 'echo $GEMINI_CLI_TRUST_WORKSPACE')).out, 'false');
  },
  linux,
);

for (const [what, script, reason] of [
  [
    'fails',
    'echo "no permission to make a namespace" >&2; exit 1',
    /no permission to make a namespace.*user namespaces/,
  ],
  ['runs nothing', 'exit 0', /did not run the command/],
  ['confines nothing', 'cd "$NODE"/trial-*/slot; shift 5; exec "$@"', /confined nothing/],
]) {
  test(
    `a bubblewrap that ${what} is not trusted`,
    async () => {
      const { nodeHome, launcher: create } = machine();
      plant(join(pathWithoutSandbox(), 'bwrap'), `#!/bin/sh\nNODE='${nodeHome}'\n${script}\n`, 0o755);
      const { launcher, agent, health } = await create();
      assert.equal(launcher.confines(agent), false);
      assert.match(health.list()[0].message, reason);
    },
    linux,
  );
}

test(
  'a trial that cannot be set up stops the start, and does not leave agents with no sandbox',
  async () => {
    await assert.rejects(findSandbox(join(tempDir(), 'gone'), tempDir()), /The sandbox could not be tried: ENOENT/);
  },
  confined,
);

test('an unrestricted agent is flagged, and is not confined', async () => {
  const { user, launcher: create } = machine();
  const { launcher, agent, health, run } = await create({ trust: 'unrestricted' });
  assert.equal(launcher.confines(agent), false);
  assert.ok(health.list().some(({ message }) => /tester is unrestricted/.test(message)));
  assert.equal((await run(`cat ${plant(join(user, 'notes'), 'mine')}`)).out, 'mine');
});

test('a program that cannot start is named, with the fix', async () => {
  const { root, launcher } = machine();
  const { spawn } = await launcher();
  mkdirSync(join(root, 'folder'));
  for (const [command, message] of [
    ['no-such-agent', /not on the node's PATH.*agents\.tester\.command/],
    [plant(join(root, 'plain')), /chmod \+x/],
    [join(root, 'folder'), /not an executable file/],
    [plant(join(root, 'orphan'), '#!/no/such/python\n', 0o755), /needs \/no\/such\/python/],
  ]) {
    await assert.rejects(spawn({ command }), { code: 'agent_missing', message });
  }
  const claude = await launcher({ preset: 'claude', command: undefined, env: { PATH: root } });
  await assert.rejects(claude.spawn(), { code: 'agent_missing', message: /npm install -g .*claude-agent-acp/ });
  await assert.rejects(spawn({ cwd: join(root, 'gone') }), { code: 'bad_config', message: /working_dir/ });
  await assert.rejects(spawn({ args: ['x'.repeat(3_000_000)] }), { code: 'too_large' });
});

for (const [trust, options] of [
  ['sandboxed', confined],
  ['unrestricted', {}],
]) {
  test(
    `the ${trust} agent gets listed variables and its vendor's, and never a token`,
    async () => {
      setEnv({ DATABASE_PASSWORD: 'hunter2', ANTHROPIC_API_KEY: 'own', OPENAI_API_KEY: 'other', ANTHROPIC_X: TOKEN });
      setEnv({
        LANG: 'C',
        PIP_INDEX_URL: 'https://me:hunter2@mirror.test/',
        npm_config_registry: 'https://mirror.test',
      });
      const env = { MINE: 'a b\n"c"', BOTH: 'agent', HEADER: `Bearer ${TOKEN}` };
      const { spawn, home } = await machine().launcher({ preset: 'claude', trust, env });
      const args = ['-p', 'JSON.stringify(process.env)'];
      const { out } = await finish(await spawn({ command: process.execPath, args, env: { BOTH: 'project' } }));
      const { HOME, MINE, BOTH, LANG, ANTHROPIC_API_KEY, npm_config_registry } = JSON.parse(out);
      assert.deepEqual(
        [HOME, MINE, BOTH, LANG, ANTHROPIC_API_KEY, npm_config_registry],
        [home, env.MINE, 'project', 'C', 'own', 'https://mirror.test'],
      );
      assert.doesNotMatch(out, new RegExp(`hunter2|OPENAI|${TOKEN}`));
    },
    options,
  );
}

test.run();
