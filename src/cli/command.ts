import { resolve } from 'node:path';
import type { Failure } from '../base/errors.ts';
import type { Home } from '../config/home.ts';
import type { Place } from '../doors/operator/place.ts';
import type { Client } from './client.ts';

export const EXIT = { done: 0, failed: 1, usage: 2, notApplied: 3, cancelled: 130 } as const;

/** What a command is given. */
export interface Invocation<Options = object> {
  args: string[];
  options: Options;
  json: boolean;
  home: Home;
  client: Client;
  /** Prints `value` under `--json`, and otherwise calls `forPeople`. */
  show<T>(value: unknown, forPeople: () => T): T | undefined;
}

export function exitCodeOf({ code }: Failure): number {
  if (code === 'conflict' || code === 'needs_review') return EXIT.notApplied;
  return code === 'bad_config' || code === 'bad_request' || code === 'bad_workspace' ? EXIT.usage : EXIT.failed;
}

export interface PlaceOptions {
  workspace?: string | false;
  include?: string[];
}

export function placeOf({ workspace, include }: PlaceOptions): Place {
  return {
    cwd: process.cwd(),
    workspace: typeof workspace === 'string' ? resolve(workspace) : workspace !== false,
    include,
  };
}
