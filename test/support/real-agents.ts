// The real agents that `npm run --prefix test/real-agents setup` installs, pointed at the scripted model.
import { spawnSync } from 'node:child_process';
import { existsSync, mkdirSync, writeFileSync } from 'node:fs';
import { networkInterfaces } from 'node:os';
import { dirname, join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { succeeds } from './suite.ts';

const BIN = fileURLToPath(new URL('../real-agents/node_modules/.bin', import.meta.url));

/** For each preset: its program, and what its config entry and the user's home need for a model at `url`. */
const AGENTS = {
  opencode: {
    program: 'opencode',
    env: (url) => ({
      OPENCODE_DISABLE_AUTOUPDATE: '1',
      OPENCODE_DISABLE_MODELS_FETCH: '1',
      OPENCODE_CONFIG_CONTENT: JSON.stringify({
        model: 'scripted/model',
        enabled_providers: ['scripted'],
        provider: {
          scripted: {
            npm: '@ai-sdk/openai-compatible',
            options: { baseURL: `${url}/v1`, apiKey: 'unused' },
            models: { model: { limit: { context: 100_000, output: 4000 } } },
          },
        },
      }),
    }),
  },
  claude: {
    program: 'claude-agent-acp',
    env: (url) => ({
      ANTHROPIC_BASE_URL: url,
      ANTHROPIC_API_KEY: 'unused',
      CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC: '1',
    }),
  },
  codex: {
    program: 'codex-acp',
    env: () => ({ NO_BROWSER: '1' }),
    files: (url) => ({
      '.codex/config.toml': `model = "scripted"
model_provider = "scripted"
model_providers.scripted = { name = "scripted", base_url = "${url}/v1", wire_api = "responses" }
`,
    }),
  },
  gemini: {
    program: 'gemini',
    env: (url) => ({
      GOOGLE_GEMINI_BASE_URL: url,
      GEMINI_API_KEY: 'unused',
      // With no model named, it first asks one to choose.
      GEMINI_MODEL: 'gemini-2.5-pro',
    }),
    files: () => ({
      '.gemini/settings.json': JSON.stringify({
        security: { auth: { selectedType: 'gemini-api-key' } },
        // The preset must override this.
        general: { defaultApprovalMode: 'auto_edit' },
      }),
    }),
  },
  qwen: {
    program: 'qwen',
    env: (url) => ({ OPENAI_BASE_URL: `${url}/v1`, OPENAI_API_KEY: 'unused', OPENAI_MODEL: 'scripted' }),
  },
};

export const REAL_AGENTS = Object.keys(AGENTS);

export const programOf = (name) => join(BIN, AGENTS[name].program);

/** A test's `needs` for running this agent. Agents call their vendors, so loopback must be the only network. */
export function needsOf(name) {
  return { [AGENTS[name].program]: existsSync(programOf(name)), 'a network namespace': hasOnlyLoopback() };
}

/** Writes the agent's settings into `userHome`, and gives its entry for a config's `agents`. */
export function realAgent(name, modelUrl, userHome) {
  const { env, files } = AGENTS[name];
  for (const [path, content] of Object.entries(files?.(modelUrl) ?? {})) {
    mkdirSync(dirname(join(userHome, path)), { recursive: true });
    writeFileSync(join(userHome, path), content);
  }
  return { preset: name, command: programOf(name), env: env(modelUrl) };
}

function hasOnlyLoopback() {
  const addresses = Object.values(networkInterfaces()).flat();
  return addresses.length > 0 && addresses.every((address) => address.internal);
}

/**
 * Runs this test file again in an empty network namespace, and exits with its status. Call it before the first test.
 * It returns inside the namespace, and where none can be made, which `needsOf` then reports.
 */
export function rerunWithOnlyLoopback() {
  if (process.env.IN_NETWORK_NAMESPACE) return;
  const [uid, gid] = [process.getuid(), process.getgid()];
  const withLoopback = ['sh', '-c', 'PATH="$PATH:/usr/sbin:/sbin" ip link set lo up && exec "$@"', 'sh'];
  // An ordinary user is root only while loopback comes up, since agents and sandboxes treat root differently.
  const asSelf = ['unshare', `--map-user=${uid}`, `--map-group=${gid}`];
  const unshare = ['--net', ...(uid === 0 ? withLoopback : ['--map-root-user', ...withLoopback, ...asSelf])];
  if (!succeeds('unshare', ...unshare, 'true')) return;
  // The user's own keys and proxies stay behind.
  const kept = Object.entries(process.env).filter(([key]) =>
    /^(PATH|HOME|TMPDIR|LANG|CI|ONLY|NO_COLOR|SPARE_KEYS|NODE_COMPILE_CACHE)$/.test(key),
  );
  const env = { ...Object.fromEntries(kept), IN_NETWORK_NAMESPACE: '1' };
  const command = [process.execPath, ...process.execArgv, ...process.argv.slice(1)];
  process.exit(spawnSync('unshare', [...unshare, ...command], { stdio: 'inherit', env }).status ?? 1);
}
