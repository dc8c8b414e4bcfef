import { readFileSync } from 'node:fs';
import { type Document, isMap, isNode, isScalar, LineCounter, parseDocument } from 'yaml';
import { errnoOf, MeshError, messageOf } from '../base/errors.ts';
import { IGNORED_KEYS } from './acp-bridge.ts';
import { type AgentConfig, resolveAgents } from './agents.ts';
import { type ConfigFile, configSchema } from './schema.ts';

export interface Config extends Omit<ConfigFile, 'agents'> {
  agents: AgentConfig[];
  notices: string[];
}

type Path = PropertyKey[];

const DEEPEST = 100;
// Keys under these are names that the user chose, and keep their letter case.
const NAMED = /^(agents|projects|(agents|projects)\.\*\.(env|mounts))$/;

function lineOf(document: Document, lines: LineCounter, path: Path): number {
  let [node, offset]: [unknown, number] = [document.contents, 0];
  for (const step of path) {
    const sameKey = (key: unknown): boolean =>
      isScalar(key) && String(key.value).toLowerCase() === String(step).toLowerCase();
    const pair = isMap(node) ? node.items.find(({ key }) => sameKey(key)) : undefined;
    if (!pair || !isNode(pair.key)) break;
    [node, offset] = [pair.value, pair.key.range?.[0] ?? offset];
  }
  return lines.linePos(offset).line;
}

/** Reads the YAML in `text`. `source` names it in messages. */
export function parseConfig(text: string, source: string, environment: NodeJS.ProcessEnv): Config {
  const lines = new LineCounter();
  // Every scalar stays text until the schema reads it, so a token of digits or a name like 1.10 is not turned into a number.
  const document = parseDocument(text, { lineCounter: lines, schema: 'failsafe', customTags: ['null'], merge: true });
  const [syntaxError] = document.errors;
  if (syntaxError) {
    // The message goes on to quote the line, which may hold a secret.
    throw new MeshError('bad_config', `${source} is not valid YAML: ${syntaxError.message.split(':\n')[0]}.`);
  }
  const refuse = (path: Path, problem: string): MeshError =>
    new MeshError(
      'bad_config',
      `${source} line ${lineOf(document, lines, path)}: ${path.join('.') || 'the file'}: ${problem}.`,
    );
  const [ignored, unset]: [string[], string[]] = [[], []];

  const expand = (value: string, path: Path, shape: string): string | undefined => {
    let missing: string | undefined;
    const expanded = value.replace(/\$(\$?)\{(\w+)\}/g, (whole, escaped, name) => {
      if (!escaped && environment[name] === undefined) missing = name;
      return escaped ? whole.slice(1) : (environment[name] ?? '');
    });
    if (missing === undefined) return expanded;
    if (!shape.endsWith('.env.*'))
      throw refuse(path, `\${${missing}} is not set. Export it, or take it out of the config`);
    unset.push(missing);
    return undefined;
  };

  /** Expands variables, folds the case of keys and drops acp-bridge's. `shape` is the path with `*` for each name. */
  const tidy = (value: unknown, path: Path, shape: string): unknown => {
    if (path.length > DEEPEST) throw refuse(path.slice(0, 2), `nested deeper than ${DEEPEST} levels`);
    if (typeof value === 'string') return expand(value, path, shape);
    if (Array.isArray(value)) return value.map((item, index) => tidy(item, [...path, index], `${shape}[]`));
    if (typeof value !== 'object' || value === null) return value;
    const entries = new Map<string, unknown>();
    for (const [given, child] of Object.entries(value)) {
      const key = NAMED.test(shape) ? given : given.toLowerCase();
      const childShape = NAMED.test(shape) ? `${shape}.*` : [shape, key].filter(Boolean).join('.');
      if (entries.has(key)) throw refuse([...path, key], 'given twice');
      if (IGNORED_KEYS.includes(childShape)) ignored.push([...path, key].join('.'));
      else entries.set(key, tidy(child, [...path, key], childShape));
    }
    return Object.fromEntries([...entries].filter(([, child]) => child !== undefined));
  };

  const raw = tidy(document.toJS(), [], '') ?? {};
  const { data, error } = configSchema.safeParse(raw);
  if (!data) {
    const issue = error.issues[0];
    const path = [...(issue?.path ?? []), ...(issue?.code === 'unrecognized_keys' ? issue.keys.slice(0, 1) : [])];
    throw refuse(path, (issue?.code === 'invalid_key' ? issue.issues[0] : issue)?.message ?? 'not valid');
  }
  if (data.mesh.token !== undefined && data.mesh.token === data.security.auth_token) {
    throw refuse(['security', 'auth_token'], 'must differ from mesh.token, or every peer could operate this node');
  }
  if (data.heartbeat.enabled) throw refuse(['heartbeat', 'enabled'], 'this version has no heartbeat. Set it to false');

  const { agents, notices } = resolveAgents(
    Object.hasOwn(raw, 'agents') ? data.agents : undefined,
    data.pool,
    environment,
  );
  if (ignored.length > 0) notices.push(`These acp-bridge keys have no effect here: ${ignored.join(', ')}.`);
  if (unset.length > 0)
    notices.push(`Agents do not get these variables, which are not set: ${[...new Set(unset)].join(', ')}.`);
  return { ...data, agents, notices };
}

/** A file that was not asked for by name may be missing. */
export function loadConfig(path: string, required: boolean, environment: NodeJS.ProcessEnv): Config {
  try {
    return parseConfig(new TextDecoder('utf-8', { fatal: true }).decode(readFileSync(path)), path, environment);
  } catch (error) {
    if (errnoOf(error) === 'ENOENT' && !required) return parseConfig('', path, environment);
    if (error instanceof MeshError) throw error;
    throw new MeshError('bad_config', `Cannot read ${path} as YAML in UTF-8: ${messageOf(error)}.`);
  }
}
