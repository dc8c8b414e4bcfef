// Starts agents: with their own HOME and environment, and confined as far as this machine allows.

import { execFile } from 'node:child_process';
import { existsSync, mkdirSync, readdirSync, rmSync } from 'node:fs';
import { homedir } from 'node:os';
import { isAbsolute, join } from 'node:path';
import { errnoOf, MeshError, messageOf } from '../../base/errors.ts';
import type { Health } from '../../base/health.ts';
import type { Log } from '../../base/log.ts';
import type { AgentConfig } from '../../config/agents.ts';
import type { Environment } from '../../config/presets.ts';
import { findProgram } from '../../config/program.ts';
import type { ConfigFile } from '../../config/schema.ts';
import { agentEnvironment } from '../../policy/environment.ts';
import { capMode } from '../../policy/permissions.ts';
import { realPaths } from '../../policy/sandbox-paths.ts';
import { interpreterOf, ProgramFiles, versionManagers } from '../../policy/sandbox-programs.ts';
import { hiddenDirectories, type Mount, type Rule, sandboxRules } from '../../policy/sandbox-rules.ts';
import type { Child } from './child.ts';
import { lingering } from './linger.ts';
import { prepareMount } from './mount-points.ts';
import { type GitIdentity, PNPM_STORE, PrivateHome } from './private-home.ts';
import { findSandbox, type Sandbox } from './sandbox-trial.ts';
import { type Launch, startBare } from './start-process.ts';
import { type Autoload, coverAutoloads } from './workspace-settings.ts';

export interface LauncherOptions {
  nodeHome: string;
  configFile: string | undefined;
  config: Pick<ConfigFile, 'sandbox'>;
  agents: AgentConfig[];
  /** The node's tokens. No agent's environment holds one, under any name. */
  tokens: () => string[];
  health: Health;
  log: Log;
}

export interface SpawnOptions {
  agent: AgentConfig;
  /** Safe as a file name. It picks the private HOME. */
  project: string;
  command: string;
  args: string[];
  cwd: string;
  /** These may lie inside the node's home. */
  writable: string[];
  readable: string[];
  /** Each `to` is inside one of `writable`. */
  mounts: Mount[];
  /** Keeps what the command started alive after it exits. See linger.ts. */
  linger?: string | undefined;
  autoloads?: Autoload[];
  /** Gives `Child.mostRead`. Not for a command: its input has ended, and opening /dev/stdin would then block. */
  countsInput?: boolean;
  /** The project's. */
  env: Environment;
}

function gitSetting(key: string): Promise<string> {
  return new Promise((resolve) => {
    execFile('git', ['config', '--global', '--includes', key], { cwd: '/' }, (_, value) => resolve(value.trim()));
  });
}

export function programOf({ agent, command }: Pick<SpawnOptions, 'agent' | 'command'>, env: NodeJS.ProcessEnv): string {
  const program = findProgram(command, env.PATH);
  const interpreter = program && interpreterOf(program);
  if (program && (!interpreter || existsSync(interpreter))) return program;
  const install = command === agent.preset?.command ? agent.preset.install : undefined;
  let fault = `${command} is not ${isAbsolute(command) ? 'there' : "on the node's PATH"}. `;
  fault += install ? `Run: ${install}` : `Install it, or correct agents.${agent.name}.command.`;
  if (isAbsolute(command) && existsSync(command))
    fault = `${command} is not an executable file. Try: chmod +x ${command}`;
  if (interpreter) fault = `${program} needs ${interpreter}, which is not there. Install it.`;
  throw new MeshError('agent_missing', `The agent ${agent.name} cannot start: ${fault}`);
}

export class Launcher {
  readonly #userHome = homedir();

  private constructor(
    private readonly options: LauncherOptions,
    private readonly sandbox: Sandbox | undefined,
    private readonly identity: GitIdentity,
  ) {}

  static async create(options: LauncherOptions): Promise<Launcher> {
    const { nodeHome, agents, health } = options;
    mkdirSync(nodeHome, { recursive: true, mode: 0o700 });
    // A node that was killed may have left these.
    for (const entry of readdirSync(nodeHome).filter((each) => /^(trial|pipes)-\w{6}$/.test(each)))
      rmSync(join(nodeHome, entry), { recursive: true, force: true });
    const [found, name, email] = await Promise.all([
      findSandbox(nodeHome, homedir()),
      gitSetting('user.name'),
      gitSetting('user.email'),
    ]);
    if (typeof found === 'string') {
      health.report({ code: 'no_sandbox', severity: 'warning', message: `Agents run with no sandbox: ${found}` });
    }
    const sandbox = typeof found === 'string' ? undefined : found;
    const identity = { name: name || 'a2a-mesh agent', email: email || 'agent@a2a-mesh.invalid' };
    const launcher = new Launcher(options, sandbox, identity);
    launcher.warnAbout(agents);
    return launcher;
  }

  warnAbout(agents: AgentConfig[]): void {
    const { health } = this.options;
    for (const agent of agents.filter(({ trust }) => trust === 'unrestricted')) {
      health.report({
        code: `unrestricted_agent:${agent.name}`,
        severity: 'warning',
        message:
          `The agent ${agent.name} is unrestricted: it can read and change all that you can, ` +
          `the node's tokens included. Remove agents.${agent.name}.trust to confine it.`,
      });
    }
    for (const agent of agents) {
      const mode = capMode(undefined, agent, this.confines(agent));
      if (mode === agent.permissions) continue;
      const why = agent.max_permissions ? 'that is its max_permissions' : 'it has no sandbox';
      health.report({
        code: `lowered_permissions:${agent.name}`,
        severity: 'warning',
        message:
          `The agent ${agent.name} runs in ${mode} mode, not ${agent.permissions}, because ${why}. ` +
          `To allow more, set agents.${agent.name}.max_permissions: ${agent.permissions}.`,
      });
    }
  }

  /** A reload may change these. */
  get settings(): ConfigFile['sandbox'] {
    return this.options.config.sandbox;
  }

  /** Whether the agent runs under an OS sandbox that passed its trial. */
  confines(agent: AgentConfig): boolean {
    return this.sandbox !== undefined && agent.trust !== 'unrestricted';
  }

  homeOf(agent: AgentConfig, project: string): string {
    return this.#home(agent, project).path;
  }

  async spawn(request: SpawnOptions): Promise<Child> {
    const { agent, args, cwd, countsInput } = request;
    const sandbox = this.confines(agent) ? this.sandbox : undefined;
    const home = this.#home(agent, request.project);
    const { hidden, exposed } = coverAutoloads(agent, request.autoloads ?? [], sandbox !== undefined);
    const env = this.#environment(request, home.path, exposed);
    const program = programOf(request, env);
    if (!existsSync(cwd)) {
      throw new MeshError('bad_config', `${cwd} is not there. Create it, or correct agents.${agent.name}.working_dir.`);
    }
    const unprotected = sandbox ? undefined : request.mounts.find((mount) => !mount.rw);
    if (unprotected) {
      throw new MeshError(
        'bad_config',
        `${unprotected.from} cannot be mounted read-only, because ${agent.name} runs with no sandbox. Give it one, or mark the mount rw.`,
      );
    }
    const way = sandbox?.hasBindMounts ? 'bind' : 'link';
    const mounts = request.mounts.map((mount) => prepareMount(mount, request.writable, way));
    const settings = home.prepare(sandbox !== undefined, this.identity);
    const { nodeHome } = this.options;
    const launch: Launch = { program, args, cwd, env, nodeHome, countsInput, cleanUp: home.shareLogin() };
    const started = request.linger ? { ...launch, ...lingering(request.linger, [program, ...args]) } : launch;
    try {
      if (!sandbox) return await startBare(started);
      const rules = this.#rules(launch, hidden, {
        ...request,
        writable: [...request.writable, home.path],
        readable: [...request.readable, ...settings],
        mounts: way === 'bind' ? mounts : mounts.map((mount) => ({ ...mount, to: mount.from })),
      });
      return await sandbox.start(
        { rules, gpu: this.options.config.sandbox.gpu, nests: agent.preset?.nestsSandbox ?? false },
        started,
      );
    } catch (error) {
      launch.cleanUp();
      if (error instanceof MeshError) throw error;
      if (errnoOf(error) === 'E2BIG') {
        throw new MeshError(
          'too_large',
          'The prompt is too long for a command line. Put it in a file in the workspace.',
        );
      }
      throw new MeshError('agent_failed', `The agent ${agent.name} cannot start: ${messageOf(error)}`);
    }
  }

  #home(agent: AgentConfig, project: string): PrivateHome {
    const directory = join(this.options.nodeHome, 'homes', agent.name, project);
    return new PrivateHome(directory, this.#userHome, agent.preset, this.options.log);
  }

  #environment({ agent, env, cwd }: SpawnOptions, home: string, exposed: string[]): Environment {
    const ownTmp = this.confines(agent) && this.sandbox?.hasBindMounts;
    const defaults = {
      ...versionManagers(this.#userHome, process.env),
      HOME: home,
      // The HOME and the slot are separate mounts, so nothing can be hard-linked from a cache. Left alone, uv warns
      // of that at each install, and pnpm may move its store into the tree.
      UV_LINK_MODE: 'copy',
      pnpm_config_store_dir: join(home, PNPM_STORE),
      TMPDIR: ownTmp ? '/tmp' : join(home, 'tmp'),
    };
    return agentEnvironment({
      agent,
      inherited: process.env,
      defaults,
      project: env,
      cwd,
      exposed,
      tokens: this.options.tokens(),
    });
  }

  #rules({ program, env }: Launch, hidden: string[], { agent, writable, readable, mounts }: SpawnOptions): Rule[] {
    const { nodeHome, configFile, config } = this.options;
    const userHome = this.#userHome;
    const trust = agent.trust === 'workspace' ? 'workspace' : 'sandboxed';
    const files = new ProgramFiles({
      userHome,
      nodeHome: realPaths([nodeHome])[0] ?? nodeHome,
      hidden: hiddenDirectories({ userHome, trust }),
      writable: realPaths([...writable, ...config.sandbox.allowed_roots]),
    });
    files.addToolchains(env);
    files.addProgram(program);
    // Only the config's arguments: a prompt that names a file must not uncover it.
    for (const argument of agent.args) {
      const path = argument.replace(/^(--[\w-]+=)?(file:\/\/)?/, '');
      if (isAbsolute(path)) files.addArgument(path);
    }
    return sandboxRules({
      trust,
      userHome,
      secrets: [nodeHome, ...(configFile ? [configFile] : []), ...config.sandbox.blacklist, ...hidden],
      writable,
      readable,
      allowedRoots: config.sandbox.allowed_roots,
      programs: [...files.paths],
      mounts,
    });
  }
}
