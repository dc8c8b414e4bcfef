import { appendFileSync, renameSync, statSync } from 'node:fs';
import type { Home } from '../config/home.ts';

const ROTATE_AT_BYTES = 10 << 20;

/** Appends each line at once, so that a crash loses none. One older file is kept. */
export function logFile({ log: path, olderLog }: Home): (line: string) => void {
  let size = statSync(path, { throwIfNoEntry: false })?.size ?? 0;
  return (line) => {
    try {
      if (size > ROTATE_AT_BYTES) {
        size = 0;
        renameSync(path, olderLog);
      }
      size += line.length;
      appendFileSync(path, line, { mode: 0o600 });
    } catch {
      // A full disk must not take the node down by way of its log.
    }
  };
}
