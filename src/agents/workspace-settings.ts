// A workspace may hold an agent's instructions, which should reach the model, and its hooks, which must not run.
import { join } from 'node:path';
import type { Preset } from '../config/presets.ts';
import { routeTo } from '../policy/sandbox-paths.ts';
import { readPlainFile } from './guarded-directory.ts';

function readBeside(directory: string, name: string): string | undefined {
  const [real, root] = [routeTo(join(directory, name))?.real, routeTo(directory)?.real];
  // One name is often a link to another. A link to anywhere else is not followed.
  if (!real || join(real, '..') !== root) return undefined;
  return readPlainFile(real)?.text;
}

/** Text to send before a conversation's first prompt. It is empty if the agent reads its instructions by itself. */
export function workspaceInstructions(preset: Preset | undefined, cwd: string): string {
  const sections = (preset?.instructions ?? []).flatMap((name) => {
    const text = readBeside(cwd, name)?.trim();
    return text ? `This project's instructions, from ${name}:\n\n${text}\n\n` : [];
  });
  return sections.join('');
}

/** What the sandbox must hide, because the agent would run it unasked and has no switch against that. */
export function autoloadedPaths(preset: Preset | undefined, cwd: string): string[] {
  return (preset?.autoloads ?? []).flatMap(({ path, holding }) => {
    const real = routeTo(join(cwd, path))?.real;
    const text = real && holding && readPlainFile(real)?.text;
    return real && (text === undefined || holding?.test(text)) ? real : [];
  });
}
