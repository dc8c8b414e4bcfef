import { readFileSync } from 'node:fs';
import { errnoOf, MeshError, messageOf } from '../base/errors.ts';
import { utf8 } from '../base/text.ts';
import { IGNORED_KEYS } from './acp-bridge.ts';
import { type AgentConfig, resolveAgents } from './agents.ts';
import { type ConfigFile, configSchema } from './schema.ts';
import { YamlFile } from './yaml-file.ts';

export interface Config extends Omit<ConfigFile, 'agents'> {
  agents: AgentConfig[];
  /** The projects that this node is set up to run. A standing `include` alone only says what to send. */
  hostedProjects: string[];
  notices: string[];
  /** The name of each `${VAR}` in the file. */
  variables: string[];
}

// Keys under these are names that the user chose, and keep their letter case.
const NAMED = /^(agents|projects|(agents|projects)\.\*\.(env|mounts))$/;

/** Reads the YAML in `text`. `source` names it in messages. */
export function parseConfig(text: string, source: string, environment: NodeJS.ProcessEnv): Config {
  const file = new YamlFile(text, source, 'bad_config');
  const [ignored, unset]: [string[], string[]] = [[], []];
  const variables = new Set<string>();

  const raw = file.read(NAMED, (value, path, shape) => {
    if (IGNORED_KEYS.includes(shape)) return void ignored.push(path.join('.'));
    if (typeof value !== 'string') return value;
    let missing: string | undefined;
    const expanded = value.replace(/\$(\$?)\{(\w+)(\}?)/g, (whole, escaped, name, closed) => {
      if (escaped) return whole.slice(1);
      // Kept as it is, `${TOKEN:-default}` would itself be the token.
      if (!closed)
        throw file.refuse(path, `only \${${name}} is filled in. To pass another form on, start it with $\${`);
      variables.add(name);
      if (environment[name] === undefined) missing = name;
      return environment[name] ?? '';
    });
    if (missing === undefined) return expanded;
    if (shape.endsWith('.env.*')) return void unset.push(missing);
    throw file.refuse(path, `\${${missing}} is not set. Export it, or take it out of the config`);
  });
  const data = file.parse(configSchema, raw, []);
  if (data.mesh.token !== undefined && data.mesh.token === data.security.auth_token) {
    throw file.refuse(['security', 'auth_token'], 'must differ from mesh.token, or every peer could operate this node');
  }

  const { agents, notices } = resolveAgents(
    Object.hasOwn(Object(raw), 'agents') ? data.agents : undefined,
    data.pool,
    environment,
    (path, problem) => file.refuse(path, problem),
  );
  if (ignored.length > 0) notices.push(`These acp-bridge keys have no effect here: ${ignored.join(', ')}.`);
  if (unset.length > 0)
    notices.push(`Agents do not get these variables, which are not set: ${[...new Set(unset)].join(', ')}.`);
  const hostedProjects = Object.entries(data.projects)
    .filter(
      ([, { include, setup, mounts, env }]) =>
        include.length === 0 || setup || Object.keys({ ...mounts, ...env }).length > 0,
    )
    .map(([name]) => name);
  return { ...data, agents, hostedProjects, notices, variables: [...variables] };
}

/** A file that was not asked for by name may be missing. */
export function loadConfig(path: string, required: boolean, environment: NodeJS.ProcessEnv): Config {
  try {
    return parseConfig(utf8(readFileSync(path), path, 'bad_config'), path, environment);
  } catch (error) {
    if (errnoOf(error) === 'ENOENT' && !required) return parseConfig('', path, environment);
    if (error instanceof MeshError) throw error;
    throw new MeshError('bad_config', `Cannot read ${path}: ${messageOf(error)}.`);
  }
}
