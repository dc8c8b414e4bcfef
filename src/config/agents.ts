// Turns the config's `agents` section, or what is on PATH, into the agents that a node runs.
import { homedir } from 'node:os';
import { isAbsolute, resolve } from 'node:path';
import { didYouMean } from '../base/suggest.ts';
import { PRESETS, type Preset } from './presets.ts';
import { findProgram } from './program.ts';
import { type AgentSection, type ConfigFile, configSchema } from './schema.ts';

type Resolved = 'preset' | 'mode' | 'command' | 'acp_args' | 'max_tasks' | 'description' | 'enabled';

export type AgentConfig = Omit<AgentSection, Resolved> & {
  name: string;
  mode: 'acp' | 'command';
  /** An absolute path, or a name to look for on PATH. */
  command: string;
  /** In command mode the prompt follows these. */
  args: string[];
  max_tasks: number;
  description: string;
  preset: Preset | undefined;
  /** The prompt is a shell command. */
  shell: boolean;
};

/** Makes the error for a mistake at that place in the config. */
type Refuse = (path: string[], problem: string) => Error;

const PRESET_NAMES = [...PRESETS.keys()];

const presetsLike = (typed: string): string =>
  [didYouMean(typed, PRESET_NAMES), `The presets are ${PRESET_NAMES.join(', ')}`].filter(Boolean).join(' ');

function presetOf(name: string, section: AgentSection, refuse: Refuse): Preset | undefined {
  const preset = PRESETS.get((section.preset ?? name).toLowerCase());
  if (section.preset !== undefined && !preset)
    throw refuse(['agents', name, 'preset'], `unknown preset. ${presetsLike(section.preset)}`);
  // Another program that happens to be called `shell` does not take shell commands.
  return preset?.shell && section.command && !section.preset ? undefined : preset;
}

/** The preset's arguments make the agent ask, so they stay unless the user starts a program of their own. */
function argumentsOf(section: AgentSection, mode: AgentConfig['mode'], preset: Preset | undefined): string[] {
  const given = mode === 'acp' ? [...section.acp_args, ...section.args] : section.args;
  if (!preset || (mode === 'command' && !preset.shell)) return given;
  const own = section.command !== undefined && section.command.split('/').at(-1) !== preset.command;
  if (own && (mode === 'acp' ? section.acp_args : section.args).length > 0) return given;
  if (preset.shell) return [...given, ...preset.args];
  const [start, ...flags] = preset.args;
  if (start === undefined) return given;
  return [...(given.includes(start) ? [] : [start]), ...given, ...(given.includes(flags[0] ?? '') ? [] : flags)];
}

function resolveAgent(name: string, section: AgentSection, pool: ConfigFile['pool'], refuse: Refuse): AgentConfig {
  const { preset: _preset, acp_args: _acpArgs, enabled: _enabled, ...rest } = section;
  const preset = presetOf(name, section, refuse);
  const mode = preset?.shell || (section.mode ?? 'acp') !== 'acp' ? 'command' : 'acp';
  const command = section.command || (mode === 'command' && preset?.adapts) || preset?.command;
  if (!command) throw refuse(['agents', name], `set command or preset. ${presetsLike(name)}`);
  const atHome = (word: string): string => word.replace(/^~(?=\/)/, homedir);
  if (/[/\s]/.test(command) && !isAbsolute(atHome(command))) {
    const fix = 'a name on PATH, or a path that starts with / or ~. Its arguments go in acp_args or args';
    throw refuse(['agents', name, 'command'], `expected ${fix}`);
  }
  return {
    ...rest,
    name,
    mode,
    command: command.includes('/') ? resolve(atHome(command)) : command,
    args: argumentsOf(section, mode, preset).map(atHome),
    max_tasks: section.max_tasks ?? pool.max_per_agent,
    description: section.description ?? preset?.description ?? name,
    preset,
    shell: preset?.shell ?? false,
  };
}

function detect(searchPath: string | undefined): Record<string, AgentSection> {
  const found = [...PRESETS].filter(([, preset]) => !preset.shell && findProgram(preset.command, searchPath));
  return configSchema.parse({ agents: Object.fromEntries(found.map(([name]) => [name, {}])) }).agents;
}

/** With no `sections`, the agents are those found on PATH. */
export function resolveAgents(
  sections: Record<string, AgentSection> | undefined,
  pool: ConfigFile['pool'],
  environment: NodeJS.ProcessEnv,
  refuse: Refuse,
): { agents: AgentConfig[]; notices: string[] } {
  const agents = Object.entries(sections ?? detect(environment.PATH))
    .filter(([, section]) => section.enabled)
    .map(([name, section]) => resolveAgent(name, section, pool, refuse));
  const wanted = (preset: Preset): boolean => !sections || agents.some(({ command }) => command === preset.command);
  const onPath = (command: string | undefined): boolean => Boolean(command && findProgram(command, environment.PATH));
  const notices = [...PRESETS.values()]
    .filter((preset) => wanted(preset) && onPath(preset.adapts) && !onPath(preset.command))
    .map((preset) => `${preset.adapts} is installed, but its ACP adapter is not. Run: ${preset.install}`);
  return { agents, notices };
}
