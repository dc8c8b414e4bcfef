import { accessSync, constants, statSync } from 'node:fs';
import { delimiter, isAbsolute, join } from 'node:path';

/** Relative entries are left out: they would let a workspace supply the program. */
export function pathDirectories(searchPath: string | undefined): string[] {
  return (searchPath ?? '').split(delimiter).filter(isAbsolute);
}

function isExecutable(file: string): boolean {
  try {
    accessSync(file, constants.X_OK);
    return statSync(file).isFile();
  } catch {
    return false;
  }
}

/** The executable file that an absolute path or a bare name stands for. */
export function findProgram(command: string, searchPath: string | undefined): string | undefined {
  const candidates = isAbsolute(command) ? [command] : pathDirectories(searchPath).map((dir) => join(dir, command));
  return candidates.find(isExecutable);
}
