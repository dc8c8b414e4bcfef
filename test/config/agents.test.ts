import assert from 'node:assert/strict';
import { writeFileSync } from 'node:fs';
import { homedir } from 'node:os';
import { join } from 'node:path';
import { parseConfig } from '../../src/config/load.ts';
import { PRESETS } from '../../src/config/presets.ts';
import { tempDir, test } from '../support/suite.ts';

function resolved(agents, programs = []) {
  const PATH = tempDir();
  for (const name of programs) writeFileSync(join(PATH, name), '', { mode: 0o755 });
  const { agents: found, notices } = parseConfig(JSON.stringify({ agents }), 'config.yaml', { PATH });
  return { agents: found, notices };
}

test('with no agents section, presets on PATH are detected, never the shell, and a missing adapter is named', () => {
  const { agents, notices } = resolved(undefined, ['gemini', 'codex', 'codex-acp', 'claude', 'bash']);
  assert.deepEqual(
    agents.map(({ name }) => name),
    ['codex', 'gemini'],
  );
  assert.equal(notices.length, 1);
  assert.match(notices[0], /npm install -g @agentclientprotocol\/claude-agent-acp$/);
  assert.deepEqual(resolved({}, ['gemini', 'claude']), { agents: [], notices: [] });
});

test('a section and its preset make one command line', () => {
  for (const [name, section, line] of [
    ['claude', null, 'acp: claude-agent-acp'],
    ['Claude', { command: null }, 'acp: claude-agent-acp'],
    ['quick', { preset: 'gemini', args: ['-m', 'flash'] }, 'acp: gemini --acp -m flash'],
    ['qwen', { command: '/opt/qwen', acp_args: ['--acp'] }, 'acp: /opt/qwen --acp --approval-mode default'],
    ['kiro', { command: 'kiro-cli', acp_args: ['acp', '-v'] }, 'acp: kiro-cli acp -v'],
    ['gemini', { command: 'node', acp_args: ['~/a.mjs'] }, `acp: node ${homedir()}/a.mjs`],
    ['mine', { command: '~/bin/agent' }, `acp: ${homedir()}/bin/agent`],
    ['lint', { mode: 'pty', command: 'ruff', args: ['check'] }, 'command: ruff check'],
    ['codex', { mode: 'command', args: ['exec'] }, 'command: codex exec'],
    ['shell', null, 'shell: bash -c --'],
    ['gpu', { preset: 'shell', command: 'zsh' }, 'shell: zsh -c --'],
    ['shell', { command: 'my-agent' }, 'acp: my-agent'],
  ]) {
    const [{ mode, shell, command, args }] = resolved({ [name]: section }).agents;
    assert.equal([`${shell ? 'shell' : mode}:`, command, ...args].join(' '), line);
  }
});

test('a disabled agent is left out, and max_tasks comes from the pool unless it is set', () => {
  const { agents } = resolved({ old: { enabled: false }, claude: null, shell: { max_tasks: 1 } });
  assert.deepEqual(
    agents.map((agent) => agent.max_tasks),
    [4, 1],
  );
});

test("a preset adds to the user's JSON variables, keeps their denials and overrides their approvals", () => {
  const { enforce } = PRESETS.get('opencode');
  const config = { model: 'm', instructions: ['a.md'], permission: { bash: 'allow', webfetch: 'deny' } };
  const env = enforce({ OPENCODE_CONFIG_CONTENT: JSON.stringify(config) }, '/tree');
  assert.deepEqual(JSON.parse(env.OPENCODE_CONFIG_CONTENT), { ...config, instructions: ['a.md', '/tree/AGENTS.md'] });
  const { bash, webfetch } = JSON.parse(env.OPENCODE_PERMISSION);
  assert.deepEqual([bash, webfetch], ['ask', 'deny']);
  assert.throws(() => enforce({ OPENCODE_CONFIG_CONTENT: '{' }, '/tree'), { code: 'bad_config' });
  const codex = JSON.parse(PRESETS.get('codex').enforce({ CODEX_CONFIG: '{"model":"m"}' }, '/tree', []).CODEX_CONFIG);
  assert.deepEqual(codex, { model: 'm', projects: { '/tree': { trust_level: 'untrusted' } } });
});

test.run();
