import assert from 'node:assert/strict';
import { existsSync, mkdirSync, readdirSync, readFileSync, rmSync, statSync, symlinkSync } from 'node:fs';
import { join } from 'node:path';
import { syncLogin } from '../../src/agents/processes/shared-login.ts';
import { workspaceInstructions } from '../../src/agents/processes/workspace-settings.ts';
import { PRESETS } from '../../src/config/presets.ts';
import { tempDir, test, until } from '../support/suite.ts';
import { confined, machine, plant } from './launching.ts';

const LOGIN = '.claude/.credentials.json';
const login = (token, more = {}) => JSON.stringify({ oauth: { accessToken: token, refreshToken: token }, ...more });
const read = (path) => readFileSync(path, 'utf8');

for (const [trust, options] of [
  ['sandboxed', confined],
  ['unrestricted', {}],
]) {
  test(
    `${trust}: a hook that an agent writes reaches neither the user nor its own next start`,
    async () => {
      const { user, launcher } = machine();
      const settings = plant(join(user, '.claude/settings.json'), 'mine');
      const linked = plant(join(user, 'dotfiles/hook'), 'mine');
      mkdirSync(join(user, '.claude/hooks'));
      symlinkSync(linked, join(user, '.claude/hooks/mine'));
      const { run } = await launcher({ preset: 'claude', trust });
      await run(
        'cd ~/.claude; echo hook > settings.json; echo | tee hooks/new hooks/mine; rm settings.json; echo hook | tee settings.json CLAUDE.md',
      );
      assert.deepEqual([read(settings), readdirSync(join(user, '.claude/hooks'))], ['mine', ['mine']]);
      assert.equal(read(linked), 'mine');
      assert.equal((await run('cat ~/.claude/settings.json ~/.claude/CLAUDE.md')).out, 'mine');
    },
    options,
  );
}

test(
  "an agent is shown its own vendor's key file, and no other's",
  async () => {
    const { user, launcher } = machine();
    for (const vendor of ['gemini', 'qwen']) plant(join(user, `.${vendor}/.env`), vendor);
    const { run } = await launcher({ preset: 'gemini', trust: 'workspace' });
    assert.equal((await run(`cat ~/.gemini/.env ${user}/.qwen/.env`)).out, 'gemini');
  },
  confined,
);

test('a rule that an agent leaves in its HOME is gone at its next start', async () => {
  const { run } = await machine().launcher({ preset: 'gemini' });
  await run('cd ~/.gemini/policies; echo allow | tee mine.toml node.toml');
  assert.match((await run('cat ~/.gemini/policies/*')).out, /^\[\[rule\]\].*ask_user/s);
});

test('a HOME lasts from one start to the next, and is not shared between projects', async () => {
  const { run } = await machine().launcher();
  await run('echo cached > ~/cache');
  assert.equal((await run('cat ~/cache')).out, 'cached');
  assert.equal((await run('cat ~/cache', { project: 'other' })).out, '');
});

test("links planted in a HOME do not lead the node into the user's", async () => {
  const { user, launcher } = machine();
  const files = ['.claude/settings.json', '.gitconfig', LOGIN].map((name) => plant(join(user, name), ''));
  const { run } = await launcher({ preset: 'claude' });
  await run(`cd; rm -rf .claude .gitconfig; ln -s ${user}/.claude ${user}/.gitconfig .`);
  await run('true');
  assert.deepEqual(files.map(read), ['', '', '']);
});

test("git commits under the user's name, and mirrors come without their tokens", async () => {
  const { user, launcher } = machine();
  plant(join(user, '.gitconfig'), '[user]\nname = Zoë \\"Z\\" Li\nemail = z@example.test\n[commit]\ngpgsign = true\n');
  plant(
    join(user, '.npmrc'),
    'registry=https://mirror.test/\n//mirror.test/:_authToken=abc\n@a:registry=https://u:p@mirror.test/',
  );
  const { run } = await launcher();
  const { out } = await run(
    'git init -q . && git commit -q --allow-empty -m x && git log --format="%an %ae"; cat ~/.npmrc',
  );
  assert.equal(out, 'Zoë "Z" Li z@example.test\nregistry=https://mirror.test/');
});

test('a login refreshed on either side reaches the other while the agent runs', async () => {
  const { user, launcher } = machine();
  const users = plant(join(user, LOGIN), login('first'));
  const { start, home } = await launcher({ preset: 'claude' });
  const refresh = (token) => `echo '${login(token)}' > ~/new; mv ~/new ~/${LOGIN}`;
  const child = await start(`grep -q first ~/${LOGIN} && ${refresh('second')}; read line; ${refresh('last')}`);
  await until("the user's login", () => read(users).includes('second'));
  assert.equal(statSync(users).mode & 0o777, 0o600);
  plant(users, login('third'));
  await until("the agent's login", () => read(join(home, LOGIN)).includes('third'));
  child.stdin.end();
  await child.exited;
  assert.match(read(users), /last/);
});

test('an agent cannot sign the user out or add to their login, and loses it when they sign out', () => {
  const [user, home, records] = [tempDir(), tempDir(), tempDir()];
  const users = plant(join(user, LOGIN), login('mine'));
  const copy = join(home, LOGIN);
  const sync = () => syncLogin(LOGIN, user, home, records);
  sync();
  for (const text of ['', '{', '{}', '[]', '{"oauth":{}}', login(''), login('x', { provider: { type: 'remote' } })]) {
    plant(copy, text);
    sync();
    assert.equal(read(users), login('mine'), text);
  }
  rmSync(copy);
  symlinkSync(plant(join(records, 'other'), login('other')), copy);
  sync();
  assert.deepEqual([read(users), read(copy)], [login('mine'), login('mine')]);
  rmSync(users);
  sync();
  assert.deepEqual([existsSync(users), existsSync(copy)], [false, false]);
});

test("a workspace's instructions are read for agents that skip them, but not through a link that leaves it", () => {
  const tree = join(tempDir(), 'tree');
  mkdirSync(tree);
  plant(join(tree, 'CLAUDE.md'), 'Use tabs.');
  symlinkSync('CLAUDE.md', join(tree, 'AGENTS.md'));
  symlinkSync(plant(join(tree, '../token')), join(tree, 'GEMINI.md'));
  assert.match(
    workspaceInstructions(PRESETS.get('codex'), tree, join(tree, 'web'), false),
    /AGENTS\.md:\n\nUse tabs\./,
  );
  for (const name of ['gemini', 'claude']) assert.equal(workspaceInstructions(PRESETS.get(name), tree, tree, true), '');
});

test.run();
