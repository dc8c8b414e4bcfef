// Which variables an agent gets. The node's environment holds the user's secrets, so nothing passes unless listed.
import type { AgentConfig } from '../config/agents.ts';
import type { Environment } from '../config/presets.ts';

const PASSED = [
  /^(PATH|USER|LOGNAME|SHELL|TERM|TZ|LANG|LANGUAGE|LC_[A-Z]+|NO_COLOR)$/,
  /^(https?|all|no)_proxy$/i,
  /^((NIX_)?SSL_CERT_(FILE|DIR)|NODE_EXTRA_CA_CERTS|(REQUESTS|CURL)_CA_BUNDLE|GIT_SSL_CAINFO|CARGO_HTTP_CAINFO|PIP_CERT)$/,
  /^(CUDA_(HOME|PATH|DEVICE_ORDER)|(CUDA|HIP|ROCR|NVIDIA)_VISIBLE_DEVICES|ROCM_PATH|LD_LIBRARY_PATH)$/,
  /^(JAVA_HOME|GOROOT|SDKROOT|DEVELOPER_DIR|PKG_CONFIG_PATH|RUSTUP_TOOLCHAIN|PYENV_VERSION)$/,
];
/** These pass only when they hold no password. */
const REGISTRIES = /^((npm_config|COREPACK_NPM)_registry|(PIP|UV)_(EXTRA_)?INDEX_URL|UV_DEFAULT_INDEX|GOPROXY)$/i;
export const URL_WITH_PASSWORD = /:\/\/[^/\s]*@/;

function passes(name: string, value: string, agent: AgentConfig): boolean {
  if (REGISTRIES.test(name)) return !URL_WITH_PASSWORD.test(value);
  return [...PASSED, agent.preset?.variables].some((pattern) => pattern?.test(name));
}

export function agentEnvironment(options: {
  agent: AgentConfig;
  inherited: NodeJS.ProcessEnv;
  /** The node's own choices, such as HOME. The config may override them. */
  defaults: Environment;
  project: Environment;
  cwd: string;
  /** The workspace's settings that the agent can see. */
  exposed: string[];
  tokens: string[];
}): Environment {
  const { agent, inherited, defaults, project, cwd, exposed, tokens } = options;
  const passed: Environment = {};
  for (const [name, value] of Object.entries(inherited)) {
    if (value !== undefined && passes(name, value, agent)) passed[name] = value;
  }
  const chosen = { ...passed, ...defaults, ...agent.env, ...project };
  const holdsToken = (value: string): boolean => tokens.some((token) => token && value.includes(token));
  const entries = Object.entries({ ...chosen, ...agent.preset?.enforce?.(chosen, cwd, exposed) });
  return Object.fromEntries(entries.filter(([, value]) => !holdsToken(value)));
}
