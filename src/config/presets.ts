// What the node knows about each well-known agent: how to start it, how to make it ask, and what it needs from home.
import { dirname } from 'node:path';
import * as z from 'zod';
import { MeshError } from '../base/errors.ts';

export type Environment = Record<string, string>;
export type VendorMethod = `qwen/${string}`;

/** A path in a workspace from which an agent takes code or settings. The sandbox hides it, unless it is `shown`. */
export interface AutoloadRule {
  path: string;
  /** A file counts only if it matches. */
  holding?: RegExp;
  /** A directory counts only if it has this entry. */
  having?: string;
  shown?: true;
}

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
  /** Variables that make the agent ask, given those that it has so far and the `autoloads` that it can see. */
  enforce?: (environment: Environment, cwd: string, exposed: string[]) => Environment;
  /** Instruction files that the agent skips along with the workspace's settings, and that the node sends instead. */
  instructions?: string[];
  autoloads?: AutoloadRule[];
  /** When `enforce` tells the agent to distrust a workspace. With none, it runs the `autoloads` that it can see. */
  distrust?: 'always' | 'what it sees';
  /** The agent's own calls that add an MCP server to a session, where it ignores those in `session/new`. */
  addServer?: (name: string, url: string) => [method: VendorMethod, params: object][];
  /** Files that the node writes into the private HOME at each start. */
  files?: Record<string, string>;
  /** It runs commands in a bubblewrap of its own, which root cannot start inside another. */
  nestsSandbox?: true;
  /** The user's settings, relative to the home. They are shown read-only in the private HOME. */
  settings?: string[];
  /** Other places in its HOME from which the agent takes rules or code. They are emptied at each start. */
  cleared?: string[];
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
  // Leaving out the project's settings drops CLAUDE.md too, unless the project is also an added directory.
  enforce: () => ({ CLAUDE_CODE_ADDITIONAL_DIRECTORIES_CLAUDE_MD: '1' }),
  sessionMeta: {
    claudeCode: {
      options: {
        settingSources: ['user'],
        // Without this it starts the servers in its own ~/.claude.json, which it can write.
        strictMcpConfig: true,
        additionalDirectories: ['.'],
        // An `ask` beats an `allow` in the user's own settings, which would take the decision from the node.
        settings: { permissions: { ask: ['Bash', 'Edit', 'Write', 'NotebookEdit', 'WebFetch'] } },
      },
    },
  },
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
  enforce: (environment, cwd, exposed) => ({
    INITIAL_AGENT_MODE: 'read-only',
    NO_BROWSER: '1',
    // The adapter trusts every directory that it has not been told about.
    CODEX_CONFIG: JSON.stringify({
      ...objectIn(environment, 'CODEX_CONFIG'),
      projects: Object.fromEntries([cwd, ...exposed.map(dirname)].map((at) => [at, { trust_level: 'untrusted' }])),
    }),
  }),
  autoloads: [{ path: '.codex', shown: true }],
  distrust: 'always',
  instructions: ['AGENTS.md'],
  nestsSandbox: true,
  settings: under('.codex', 'config.toml', 'AGENTS.md', 'prompts'),
  cleared: under('.codex', 'rules', 'hooks.json', '.env'),
  logins: ['.codex/auth.json'],
};

const gemini: Preset = {
  description: 'Gemini CLI',
  command: 'gemini',
  args: ['--acp'],
  install: 'npm install -g @google/gemini-cli',
  loginHint: 'gemini',
  variables: /^(GEMINI_(API_KEY|MODEL)|GOOGLE_(API_KEY|GEMINI_|GENAI_|VERTEX_|CLOUD_))/,
  // Untrusted, it starts no MCP server. So it trusts a workspace in which it can see nothing to load.
  enforce: (_environment, _cwd, exposed) => ({ GEMINI_CLI_TRUST_WORKSPACE: String(exposed.length === 0) }),
  autoloads: [{ path: '.gemini' }, { path: '.env', shown: true }],
  distrust: 'what it sees',
  // In a trusted workspace the user's `defaultApprovalMode` would let it edit unasked.
  sessionMode: 'default',
  files: {
    // This priority is above the user's `tools.allowed` and below their `tools.exclude`.
    '.gemini/policies/node.toml': [
      '[[rule]]',
      'toolName = ["run_shell_command", "write_file", "replace", "web_fetch"]',
      'decision = "ask_user"',
      'priority = 350',
    ].join('\n'),
  },
  instructions: ['GEMINI.md'],
  settings: under('.gemini', 'settings.json', 'GEMINI.md', '.env', 'commands', 'skills'),
  cleared: ['.env', ...under('.gemini', 'policies', 'extensions')],
  logins: under('.gemini', 'oauth_creds.json', 'google_accounts.json'),
};

const opencode: Preset = {
  description: 'opencode',
  command: 'opencode',
  args: ['acp'],
  install: 'npm install -g opencode-ai',
  loginHint: 'opencode auth login',
  variables: /^OPENCODE_/,
  enforce: (environment, cwd) => {
    const config = objectIn(environment, 'OPENCODE_CONFIG_CONTENT');
    const given = { ...jsonObject.safeParse(config.permission).data, ...objectIn(environment, 'OPENCODE_PERMISSION') };
    // Naming the tools overrides a rule for one of them in the user's files.
    const asked = ['*', 'bash', 'edit', 'webfetch', 'external_directory'].map((tool) => [tool, 'ask']);
    const denied = Object.entries(given).filter(([, action]) => action === 'deny');
    const instructions = [config.instructions ?? [], `${cwd}/AGENTS.md`].flat();
    return {
      OPENCODE_DISABLE_PROJECT_CONFIG: '1',
      OPENCODE_DISABLE_AUTOUPDATE: '1',
      OPENCODE_PERMISSION: JSON.stringify(Object.fromEntries([...asked, ...denied])),
      OPENCODE_CONFIG_CONTENT: JSON.stringify({ ...config, instructions }),
    };
  },
  autoloads: [
    ...under('.opencode', 'plugin', 'plugins').map((path) => ({ path })),
    ...['opencode.json', 'opencode.jsonc']
      .flatMap((name) => [name, `.opencode/${name}`])
      .map((path) => ({ path, holding: /plugin|\\u/ })),
  ],
  settings: under('.config/opencode', 'opencode.json', 'opencode.jsonc', 'AGENTS.md', 'agents', 'commands', 'skills'),
  cleared: ['.opencode', ...under('.config/opencode', 'config.json', 'plugin', 'plugins', 'tool', 'tools', 'agent')],
  logins: ['.local/share/opencode/auth.json'],
};

const qwen: Preset = {
  description: 'Qwen Code',
  command: 'qwen',
  args: ['--acp', '--approval-mode', 'default'],
  install: 'npm install -g @qwen-code/qwen-code',
  loginHint: 'qwen',
  variables: /^(OPENAI_|DASHSCOPE_|BAILIAN_|QWEN_(API_KEY|MODEL)$)/,
  enforce: ({ HOME }) => ({
    QWEN_CODE_SYSTEM_SETTINGS_PATH: `${HOME}/.qwen/node-settings.json`,
    QWEN_CODE_TRUSTED_FOLDERS_PATH: `${HOME}/.qwen/node-folders.json`,
  }),
  files: {
    '.qwen/node-settings.json': JSON.stringify({
      security: { folderTrust: { enabled: true } },
      permissions: { ask: ['Bash', 'Edit', 'Write'] },
      // These start turns that belong to no task: on a timer, or at the word of another task's process.
      experimental: { cron: false },
      agents: { crossSessionMessaging: false },
    }),
    '.qwen/node-folders.json': JSON.stringify({ '/': 'DO_NOT_TRUST' }),
  },
  // It does not obey these, but it rewrites them in its newest format.
  autoloads: [{ path: '.qwen', having: 'settings.json' }],
  distrust: 'always',
  // Trusting the workspace would start the server too, but would let its subagents edit unasked.
  addServer: (name, httpUrl) => [
    ['qwen/control/session/mcp/runtime-add', { name, config: { httpUrl, alwaysLoadTools: true } }],
    // Until this, the model is not told of the new tools.
    ['qwen/control/workspace/extensions/refresh', { refreshBootstrap: false }],
  ],
  instructions: ['QWEN.md', 'AGENTS.md'],
  settings: under('.qwen', 'settings.json', 'QWEN.md', '.env', 'agents', 'commands', 'skills'),
  cleared: [
    '.env',
    '.agents/skills',
    ...under('.qwen', 'extensions', 'rules', 'workflows', 'hookApprovals.json', 'mcpApprovals.json'),
    // It reads the first beside the node's settings, and its launcher runs any release that lies in the second.
    ...under('.qwen', 'system-defaults.json', 'updates'),
  ],
  logins: ['.qwen/oauth_creds.json'],
};

const kiro: Preset = {
  description: 'Kiro CLI',
  command: 'kiro-cli',
  args: ['acp'],
  loginHint: 'kiro-cli login',
  variables: /^KIRO_/,
  settings: under('.kiro', 'settings', 'steering', 'agents'),
  autoloads: under('.kiro', 'settings', 'agents', 'hooks').map((path) => ({ path })),
};

const zero: Preset = {
  description: 'Zero',
  command: 'zero',
  args: ['acp'],
  install: 'npm install -g @gitlawb/zero',
  loginHint: 'zero setup',
  variables: /^ZERO_/,
  sessionMode: 'ask',
  settings: under('.config/zero', 'config.json', 'ZERO.md'),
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
