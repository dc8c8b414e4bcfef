import { readFileSync, writeFileSync } from 'node:fs';
import { homedir } from 'node:os';
import { delimiter } from 'node:path';
import { parseEnv } from 'node:util';
import { MeshError } from '../../base/errors.ts';
import { type Config, loadConfig } from '../../config/load.ts';
import { pathDirectories } from '../../config/program.ts';
import { agentEnvironment } from '../../policy/environment.ts';
import { versionManagers } from '../../policy/sandbox-programs.ts';

const SET_BY_MANAGER = { HOME: homedir(), USER: process.env.USER, LOGNAME: process.env.LOGNAME };
const OF_THE_TERMINAL = /^(TERM|NO_COLOR|LC_\w+)$/;

export interface ServiceEnvironment {
  config: Config;
  /** What goes into the service's file, which others may be able to read, so no secret. */
  carried: Record<string, string>;
  /** Variables that the config names or that agents get from this shell, and that the service will not have. */
  lacking: string[];
}

/** Makes `envFile` if it is not there. Throws if the node could not start with what the service will have. */
export function serviceEnvironment(configFile: string, required: boolean, envFile: string): ServiceEnvironment {
  writeFileSync(envFile, '', { flag: 'a', mode: 0o600 });
  const supplied = parseEnv(readFileSync(envFile, 'utf8'));
  const { PATH, SHELL, LANG } = process.env;
  const carried = {
    PATH: pathDirectories(PATH).join(delimiter),
    ...(SHELL && { SHELL }),
    ...(LANG && { LANG }),
    ...versionManagers(homedir(), process.env),
  };
  const had: NodeJS.ProcessEnv = { ...supplied, ...SET_BY_MANAGER, ...carried };
  const config = loadConfig(configFile, required, { ...process.env, ...had });
  const place = { inherited: process.env, defaults: {}, project: {}, cwd: '/', exposed: [], tokens: [] };
  const inherited = config.agents
    .flatMap((agent) => Object.keys(agentEnvironment({ ...place, agent })).filter((name) => !(name in agent.env)))
    .filter((name) => name in process.env && !OF_THE_TERMINAL.test(name));
  const lacking = [...new Set([...config.variables, ...inherited])].filter((name) => had[name] === undefined);
  try {
    loadConfig(configFile, required, had);
  } catch {
    const named = lacking.filter((name) => config.variables.includes(name));
    throw new MeshError(
      'bad_config',
      `The node could not start, so nothing was installed. ${describeLack(named, envFile)}`,
    );
  }
  return { config, carried, lacking };
}

export function describeLack(names: string[], envFile: string): string {
  return `The service will lack ${names.map((name) => `\${${name}}`).join(', ')}. Put NAME=value lines in ${envFile}.`;
}
