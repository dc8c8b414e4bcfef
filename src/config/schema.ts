// What a config file may say, and the default for everything that it leaves out.
import * as z from 'zod';
import { PERMISSION_MODES, TRUST_LEVELS } from './modes.ts';
import * as value from './values.ts';

const { count, duration, flag, list, name, oneOf, path, section, size, table, text, unlessEmpty, words } = value;
const environment = table(z.string(), text);

const standing = section({
  prompt: text.optional(),
  every: duration.optional(),
  at: value.timeOfDay.optional(),
  workspace: path.optional(),
  max_turns: count.optional(),
  max_tokens: count.optional(),
}).refine(
  ({ prompt, every, at }) => [every, at].filter((when) => when !== undefined).length === (prompt ? 1 : 0),
  'a prompt goes with exactly one of every and at',
);
// `true` is a heartbeat with no standing instruction.
const heartbeat = z
  .preprocess((input) => {
    const isOn = flag.safeParse(input).data;
    if (isOn === undefined) return input;
    return isOn ? {} : null;
  }, standing.nullable())
  .default(null);

const agent = section({
  enabled: flag.default(true),
  preset: name.optional(),
  // `pty` is acp-bridge's word for `command`.
  mode: oneOf(['acp', 'command', 'pty']).optional(),
  command: unlessEmpty(text),
  acp_args: words,
  args: words,
  env: environment,
  working_dir: path.optional(),
  description: unlessEmpty(text),
  model: unlessEmpty(text),
  permissions: oneOf(PERMISSION_MODES).default('accept-edits'),
  max_permissions: oneOf(PERMISSION_MODES).optional(),
  allow: list(text),
  ask: list(text),
  deny: list(text),
  trust: oneOf(TRUST_LEVELS).default('sandboxed'),
  max_tasks: count.optional(),
  requests_per_minute: count.optional(),
  idle_timeout: duration.prefault('10m'),
  max_duration: duration.prefault('24h'),
  heartbeat,
  mesh_tools: flag.default(true),
});

const mount = z.preprocess(
  (input) => (typeof input === 'string' ? { path: input } : input),
  section({ path, rw: flag.default(false) }),
);
const pathInTree = z
  .string()
  .overwrite((input) => input.replace(/^\.\/|\/$/g, ''))
  .refine(
    (input) => input.split('/').every((part) => !/^(|\.|\.\.|\.git)$/i.test(part)),
    'expected a path inside the tree',
  );

const project = section({
  mounts: table(pathInTree, mount),
  env: environment,
  setup: unlessEmpty(text),
  include: list(text),
});

export const configSchema = section({
  server: section({
    host: value.host.default('0.0.0.0'),
    port: value.port.default(value.DEFAULT_PORT),
    tls: unlessEmpty(z.strictObject({ cert: path, key: path }, 'expected only cert and key')),
    public_origins: list(value.httpsOrigin),
    shutdown_timeout: duration.prefault('30s'),
    log_level: oneOf(['debug', 'info', 'warn', 'error']).default('info'),
  }),
  security: section({
    auth_token: value.token.optional(),
    allowed_ips: list(value.ipRange),
    allowed_private_targets: list(text),
    plaintext_from: list(value.ipRange),
  }),
  mesh: section({
    enabled: flag.default(true),
    node_id: name.optional(),
    token: value.token.optional(),
    seeds: list(value.address),
    advertise: list(value.address),
    labels: list(name),
    mdns: flag.default(true),
    default_agent: unlessEmpty(text),
  }),
  pool: section({
    max_processes: count.default(20),
    max_per_agent: count.default(4),
    idle_shutdown: duration.prefault('30m'),
  }),
  approvals: section({ timeout: duration.prefault('1h') }),
  webhook: section({
    url: unlessEmpty(z.url({ protocol: /^https?$/, error: 'expected a URL that starts with http:// or https://' })),
    token: unlessEmpty(value.bearer),
    secret: unlessEmpty(text.transform((input) => input.trim()).refine(Boolean, 'expected more than spaces')),
  }),
  heartbeat: section({
    enabled: flag.default(false),
    interval: duration.prefault(60),
    max_turns: count.default(50),
    max_tokens: count.default(2_000_000),
  }),
  sandbox: section({ allowed_roots: list(path), blacklist: list(path), gpu: flag.default(true) }),
  limits: section({
    request_body: size.prefault('32MiB'),
    agent_frame: size.prefault('32MiB'),
    nesting: count.default(100),
    task_output: size.prefault('256MiB'),
    workspace_size: size.prefault('4GiB'),
    workspace_files: count.default(500_000),
    slot_disk: size.prefault('20GiB'),
    attachments: count.default(100),
    webhooks: count.default(10),
    queued_tasks: count.default(1000),
    failed_sign_ins: count.default(10),
    delegation_depth: count.default(3),
    subtasks: count.default(32),
    retention: duration.prefault('30d'),
  }),
  agents: table(name, agent),
  projects: table(z.string(), project),
});

export type ConfigFile = z.output<typeof configSchema>;
export type AgentSection = z.output<typeof agent>;
export type ProjectConfig = z.output<typeof project>;
export type Limits = ConfigFile['limits'];
export type Standing = z.output<typeof standing>;
