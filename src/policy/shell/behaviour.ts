import type { Run } from '../action.ts';

/** What one program does with its arguments, as far as they tell. Paths are as written. */
export interface Behaviour {
  nature?: Run['nature'];
  /** Why it is asked about in every mode. */
  risk?: string | undefined;
  alias?: string;
  /** Where it goes before it does anything. */
  directory?: string | undefined;
  /** Arguments that may be files. When left out, all of them may be. */
  mention?: string[];
  read?: string[];
  search?: string[];
  edit?: string[];
  delete?: string[];
  /** NAME=value, for the commands that it starts. */
  assignments?: string[];
  commands?: string[][];
  /** Shell source that a new shell runs, with `parameters` as $0, $1 and so on. */
  scripts?: string[];
  parameters?: string[];
  /** It runs its standard input, as shell source or in another language. */
  runsInput?: 'shell' | 'code';
  /** The file that it runs. */
  program?: string | undefined;
}

export const words = (list: string): string[] => list.split(/\s+/).filter(Boolean);

/** A table whose keys may each list several names. */
export function byName<T>(table: Record<string, T>): Map<string, T> {
  return new Map(Object.entries(table).flatMap(([names, entry]) => words(names).map((name) => [name, entry] as const)));
}
