import { existsSync } from 'node:fs';
import { join } from 'node:path';
import type { Home } from '../../config/home.ts';

export const variablesFile = ({ directory }: Home): string => join(directory, 'service.env');

/** A config that loads for the service then loads from any shell too. The shell's own values win. */
export function loadServiceVariables(home: Home): void {
  if (existsSync(variablesFile(home))) process.loadEnvFile(variablesFile(home));
}
