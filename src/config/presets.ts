// What the node knows about each well-known agent: how to start it, how to make it ask, and what it needs from home.
import { z } from 'zod';
import { MeshError } from '../base/errors.ts';

export type Environment = Record<string, string>;

export interface Preset {
  description: string;
  command: string;
  args: string[];
  /** The prompt is a shell command. */
  shell?: true;
  /** The vendor's own program, where `command` is an adapter for it. */
  adapts?: string;
  /** The command that installs `command`. */
  install?: string;
  /** What to run to log in. */
  loginHint: string;
  /** The vendor's variables, which pass from the node's environment. */
  variables?: RegExp;
  /** Variables that make the agent ask, given those that it has so far. */
  enforce?: (environment: Environment) => Environment;
  /** The user's settings, relative to the home. They are shown read-only in the private HOME. */
  settings?: string[];
  /** JSON files that hold the login, relative to the home. They are kept in step with the user's. */
  logins?: string[];
  /** Sent as `_meta` in `session/new` and `session/load`. */
  sessionMeta?: Record<string, unknown>;
  /** Set with `session/set_mode` on each session. */
  sessionMode?: string;
}

const under = (directory: string, ...names: string[]): string[] => names.map((name) => `${directory}/${name}`);
const jsonObject = z.record(z.string(), z.unknown());

/** The JSON object in one of the user's variables, for a preset to add to. */
function objectIn(environment: Environment, name: string): Record<string, unknown> {
  try {
    return jsonObject.parse(JSON.parse(environment[name] || '{}'));
  } catch {
    throw new MeshError('bad_config', `${name} must hold a JSON object. Correct it in the agent's env.`);
  }
}

const claude: Preset = {
  description: 'Claude Code',
  command: 'claude-agent-acp',
  args: [],
  adapts: 'claude',
  install: 'npm install -g @agentclientprotocol/claude-agent-acp',
  loginHint: 'claude auth login',
  variables: /^(ANTHROPIC_|CLAUDE_CODE_)/,
  settings: under('.claude', 'settings.json', 'CLAUDE.md', 'rules', 'agents', 'commands', 'skills', 'hooks'),
  logins: ['.claude/.credentials.json'],
  sessionMeta: { claudeCode: { options: { settingSources: ['user'] } } },
  sessionMode: 'default',
};

const codex: Preset = {
  description: 'OpenAI Codex',
  command: 'codex-acp',
  args: [],
  adapts: 'codex',
  install: 'npm install -g @agentclientprotocol/codex-acp',
  loginHint: 'codex login',
  variables: /^(OPENAI_|AZURE_OPENAI_|CODEX_API_KEY$)/,
  enforce: () => ({ INITIAL_AGENT_MODE: 'read-only', NO_BROWSER: '1' }),
  settings: under('.codex', 'config.toml', 'AGENTS.md', 'prompts'),
  logins: ['.codex/auth.json'],
};

const gemini: Preset = {
  description: 'Gemini CLI',
  command: 'gemini',
  args: ['--acp'],
  install: 'npm install -g @google/gemini-cli',
  loginHint: 'gemini',
  variables: /^(GEMINI_(API_KEY|MODEL)|GOOGLE_(API_KEY|GEMINI_|GENAI_|VERTEX_|CLOUD_))/,
  enforce: () => ({ GEMINI_CLI_TRUST_WORKSPACE: 'true' }),
  settings: under('.gemini', 'settings.json', 'GEMINI.md', '.env', 'commands', 'skills'),
  logins: under('.gemini', 'oauth_creds.json', 'google_accounts.json'),
};

const opencode: Preset = {
  description: 'opencode',
  command: 'opencode',
  args: ['acp'],
  install: 'npm install -g opencode-ai',
  loginHint: 'opencode auth login',
  variables: /^OPENCODE_/,
  enforce: (environment) => ({
    OPENCODE_DISABLE_PROJECT_CONFIG: '1',
    OPENCODE_DISABLE_AUTOUPDATE: '1',
    OPENCODE_CONFIG_CONTENT: JSON.stringify({
      ...objectIn(environment, 'OPENCODE_CONFIG_CONTENT'),
      permission: { '*': 'ask' },
    }),
  }),
  settings: under('.config/opencode', 'opencode.json', 'opencode.jsonc', 'AGENTS.md', 'agents', 'commands', 'skills'),
  logins: ['.local/share/opencode/auth.json'],
};

const qwen: Preset = {
  description: 'Qwen Code',
  command: 'qwen',
  args: ['--acp', '--approval-mode', 'default'],
  install: 'npm install -g @qwen-code/qwen-code',
  loginHint: 'qwen',
  variables: /^(OPENAI_|DASHSCOPE_|BAILIAN_|QWEN_(API_KEY|MODEL)$)/,
  settings: under('.qwen', 'settings.json', 'QWEN.md', '.env', 'agents', 'commands', 'skills'),
  logins: ['.qwen/oauth_creds.json'],
};

const kiro: Preset = {
  description: 'Kiro CLI',
  command: 'kiro-cli',
  args: ['acp'],
  loginHint: 'kiro-cli login',
  variables: /^KIRO_/,
  settings: under('.kiro', 'settings', 'steering', 'agents'),
};

const zero: Preset = {
  description: 'Zero',
  command: 'zero',
  args: ['acp'],
  loginHint: 'zero setup',
  variables: /^ZERO_/,
  settings: ['.config/zero/config.json'],
};

const shell: Preset = {
  description: 'Runs its prompt as a shell command',
  command: 'bash',
  args: ['-c', '--'],
  shell: true,
  loginHint: '',
  // A pipe would otherwise hold back a long job's progress.
  enforce: (environment) => ({ PYTHONUNBUFFERED: environment.PYTHONUNBUFFERED ?? '1' }),
};

export const PRESETS: ReadonlyMap<string, Preset> = new Map(
  Object.entries({ claude, codex, gemini, opencode, qwen, kiro, zero, shell }),
);
