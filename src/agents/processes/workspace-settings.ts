// A workspace may hold an agent's instructions, which should reach the model, and its hooks, which must not run.
import { lstatSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { MeshError } from '../../base/errors.ts';
import type { AgentConfig } from '../../config/agents.ts';
import type { AutoloadRule, Preset } from '../../config/presets.ts';
import { isWithin } from '../../policy/paths.ts';
import { routeTo } from '../../policy/sandbox-paths.ts';
import type { Child } from './child.ts';
import { readPlainFile } from './guarded-directory.ts';

/** Something in a workspace from which the agent would take code or settings. */
export interface Autoload {
  path: string;
  real: string;
  shown: boolean;
  /** Changes when the file is replaced, which also takes away whatever a sandbox had put over it. */
  identity: string;
}

function readBeside(directory: string, name: string): string | undefined {
  const [real, root] = [routeTo(join(directory, name))?.real, routeTo(directory)?.real];
  // One name is often a link to another. A link to anywhere else is not followed.
  if (!real || join(real, '..') !== root) return undefined;
  return readPlainFile(real)?.text;
}

/** Text to send before a conversation's first prompt. It is empty if the agent reads its instructions by itself. */
export function workspaceInstructions(
  preset: Preset | undefined,
  root: string,
  cwd: string,
  shielded: boolean,
): string {
  if (preset?.distrust === 'what it sees' && !shielded) return '';
  const files = levels(root, cwd).flatMap((at) => (preset?.instructions ?? []).map((name) => [at, name] as const));
  const sections = files.flatMap(([directory, name]) => {
    const text = readBeside(directory, name)?.trim();
    return text ? `This project's instructions, from ${join(directory, name)}:\n\n${text}\n\n` : [];
  });
  return sections.join('');
}

/** The directories from `root` down to `cwd`. Agents look for a project's files in each. */
function levels(root: string, cwd: string): string[] {
  return cwd === root || !isWithin(cwd, root) ? [root] : [...levels(root, dirname(cwd)), cwd];
}

function candidates(preset: Preset | undefined, root: string, cwd: string): AutoloadRule[] {
  return levels(root, cwd).flatMap((directory) =>
    (preset?.autoloads ?? []).map((autoload) => ({ ...autoload, path: join(directory, autoload.path) })),
  );
}

export function findAutoloads(preset: Preset | undefined, root: string, cwd: string): Autoload[] {
  return candidates(preset, root, cwd).flatMap(({ path, holding, having, shown = false }) => {
    if (having && !routeTo(join(path, having))) return [];
    const real = routeTo(path)?.real;
    const text = real && holding && readPlainFile(real)?.text;
    if (!real || (text !== undefined && !holding?.test(text))) return [];
    const { ino, birthtimeMs } = lstatSync(real);
    return { path, real, shown, identity: `${path} ${ino} ${birthtimeMs}` };
  });
}

/** Where the agent takes rules or code from, whether or not anything is there yet. */
export function settingsOf(preset: Preset | undefined, home: string, root: string, cwd: string): string[] {
  const { settings = [], cleared = [], files = {} } = preset ?? {};
  return [
    ...[...settings, ...cleared, ...Object.keys(files)].map((name) => join(home, name)),
    ...candidates(preset, root, cwd).map(({ path }) => path),
  ];
}

/** Sorts autoloads into those that the sandbox hides, and those that the agent can see and must be told to distrust. */
export function coverAutoloads(
  agent: AgentConfig,
  found: Autoload[],
  confined: boolean,
): { hidden: string[]; exposed: string[] } {
  if (confined && !found.some(({ shown }) => shown)) return { hidden: found.map(({ real }) => real), exposed: [] };
  const exposed = found.map(({ path }) => path);
  if (exposed.length > 0 && !agent.preset?.distrust && agent.max_permissions !== 'auto') {
    throw new MeshError(
      'forbidden',
      `${agent.name} would run the code in ${exposed[0]} unasked, and has no sandbox to hide it. ` +
        `Give it one, or set agents.${agent.name}.max_permissions: auto.`,
    );
  }
  return { hidden: [], exposed };
}

const SKIP_MS = 60_000;
const SKIP_HIDDEN = `exec >/dev/null 2>&1
git --literal-pathspecs ls-files -z -- "$@" | git update-index -z --skip-worktree --stdin`;

/**
 * Tells git not to take the hidden files for deleted, or `git commit -a` would drop them. It runs in a sandbox, since
 * a warm agent may have changed the repository's config by now.
 */
export async function skipHidden(hidden: string[], spawnShell: (args: string[]) => Promise<Child>): Promise<void> {
  if (hidden.length === 0) return;
  const child = await spawnShell(['-c', SKIP_HIDDEN, 'sh', ...hidden]);
  for (const output of [child.stdout, child.stderr]) output.resume();
  const timer = setTimeout(() => child.kill(), SKIP_MS);
  await child.exited;
  clearTimeout(timer);
}
