import { existsSync, readFileSync } from 'node:fs';
import { outdated, type Problem } from '../base/health.ts';
import { VERSION } from '../base/version.ts';

// Bundled files are named by their content, so this one goes when another build of the same version replaces it.
const OWN_FILE = new URL(import.meta.url);
const MANIFEST = new URL('../package.json', OWN_FILE);

function installedVersion(): string {
  try {
    return JSON.parse(readFileSync(MANIFEST, 'utf8')).version;
  } catch {
    return VERSION;
  }
}

/** Whether the package has been replaced under this process. */
export function checkInstalled(): Problem[] {
  const installed = installedVersion();
  if (installed !== VERSION) return [outdated(VERSION, `${installed} is installed`)];
  return existsSync(OWN_FILE) ? [] : [outdated(VERSION, 'its files have been replaced or removed')];
}
