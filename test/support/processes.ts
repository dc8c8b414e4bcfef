import { existsSync, readdirSync, readlinkSync } from 'node:fs';

/** The ids of the processes whose working directory is under `directory`. Empty where there is no /proc. */
export function processesIn(directory) {
  return (existsSync('/proc/self') ? readdirSync('/proc') : []).filter((pid) => {
    try {
      return /^\d+$/.test(pid) && readlinkSync(`/proc/${pid}/cwd`).startsWith(directory);
    } catch {
      return false;
    }
  });
}
