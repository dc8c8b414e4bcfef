import { existsSync } from 'node:fs';
import { mkdtemp, rm } from 'node:fs/promises';
import { homedir } from 'node:os';
import { basename, dirname, join } from 'node:path';
import type { Child } from '../agents/processes/child.ts';
import { type Launcher, programOf } from '../agents/processes/launcher.ts';
import { orAbort } from '../agents/turn.ts';
import { messageOf } from '../base/errors.ts';
import { notice, type Problem, warning } from '../base/health.ts';
import type { Secrets } from '../base/secrets.ts';
import type { AgentConfig } from '../config/agents.ts';
import type { Config } from '../config/load.ts';

const TRIAL_MS = 30_000;
// A real agent takes hundreds of megabytes, and tasks may be running.
const AT_ONCE = 3;

export interface TrialParts {
  home: string;
  config: Config;
  launcher: Launcher;
  secrets: Secrets;
}

/** What can be seen without starting the agent. */
export function inspectAgent(agent: AgentConfig): Problem[] {
  const { name, command, env, working_dir } = agent;
  try {
    programOf({ agent, command }, { ...process.env, ...env });
    if (!working_dir || existsSync(`${working_dir}/`)) return [];
    return [
      warning(`agent_files:${name}`, `Create the directory ${working_dir}, or correct agents.${name}.working_dir.`),
    ];
  } catch (error) {
    return [warning(`agent_files:${name}`, messageOf(error))];
  }
}

/** Some agents open a session with no login, and refuse only a prompt, which would cost money to try. */
function missingLogin({ name, preset, env }: AgentConfig): Problem[] {
  if (!preset?.logins || preset.logins.some((login) => existsSync(join(homedir(), login)))) return [];
  if (Object.keys({ ...process.env, ...env }).some((variable) => preset.variables?.test(variable))) return [];
  const message = `${name} starts, but it has no login file or key here. If its tasks fail, run \`${preset.loginHint}\`.`;
  return [notice(`agent_trial:${name}`, message)];
}

/** Starts the agent as a task would, in a HOME of its own, and opens a session. It sends no prompt. */
async function tryAgent(agent: AgentConfig, { home, config, launcher, secrets }: TrialParts): Promise<Problem[]> {
  const { AcpProcess } = await import('../agents/acp/acp-process.ts');
  const { name, command, args, preset } = agent;
  const cwd = await mkdtemp(join(home, 'trial-'));
  const [project, signal] = [basename(cwd), AbortSignal.timeout(TRIAL_MS)];
  let child: Child | undefined;
  try {
    child = await launcher.spawn({
      agent,
      project,
      command,
      args,
      cwd,
      writable: [cwd],
      readable: [],
      mounts: [],
      env: {},
    });
    const acp = new AcpProcess(agent, child, config.limits);
    await orAbort(acp.initialize(), signal);
    await orAbort(acp.request('session/new', { cwd, mcpServers: [], _meta: preset?.sessionMeta }), signal);
    return missingLogin(agent);
  } catch (error) {
    const silent = `${name} opened no ACP session in ${TRIAL_MS / 1000} s. Check agents.${name}.acp_args, or set its mode to command.`;
    const fault = signal.aborted ? silent : secrets.mask(messageOf(error));
    return [warning(`agent_trial:${name}`, `${fault} (\`a2a-mesh doctor\` tries it again.)`)];
  } finally {
    await child?.kill();
    for (const path of [cwd, dirname(launcher.homeOf(agent, project))])
      await rm(path, { recursive: true, force: true });
  }
}

/** A command agent is not tried, since starting it is running it. */
export async function tryAgents(parts: TrialParts): Promise<Problem[]> {
  const agents = parts.config.agents.filter((agent) => agent.mode === 'acp' && inspectAgent(agent).length === 0);
  const [queue, found] = [agents.entries(), [] as Problem[][]];
  const worker = async (): Promise<void> => {
    for (const [index, agent] of queue) found[index] = await tryAgent(agent, parts);
  };
  await Promise.all(Array.from({ length: AT_ONCE }, worker));
  return found.flat();
}
