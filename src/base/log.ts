import { type Logger, pino } from 'pino';
import type { Secrets } from './secrets.ts';

export type Log = Logger;

/** One JSON object a line. Masking the finished line catches a secret in any field, an error's stack included. */
export function createLog(secrets: Secrets, write: (line: string) => void, level = 'info'): Log {
  return pino(
    {
      level,
      base: null,
      timestamp: pino.stdTimeFunctions.isoTime,
      formatters: { level: (label) => ({ level: label }) },
    },
    { write: (line) => write(secrets.mask(line)) },
  );
}
