// What is known about a shell at one point of a script. States are never changed in place.
import { UNKNOWN } from '../action.ts';

export interface State {
  /** A variable that is missing here may hold anything. */
  variables: ReadonlyMap<string, string>;
  /** Every directory that the shell may be in. */
  directories: string[];
}

// Enough for any command line, and it keeps copying a state cheap.
const MAX_VARIABLES = 64;
const MAX_DIRECTORIES = 8;

export function assign(state: State, name: string, value: string): State {
  const variables = new Map(state.variables);
  if (variables.has(name) || variables.size < MAX_VARIABLES || name === 'IFS') variables.set(name, value);
  return { ...state, variables };
}

export function moveTo(state: State, candidates: string[]): State {
  const directories = [...new Set(candidates)];
  return { ...state, directories: directories.length > MAX_DIRECTORIES ? [UNKNOWN] : directories };
}

/** What is still known when either of two branches may have run. */
export function either(one: State, other: State): State {
  if (one === other) return one;
  const variables = new Map([...one.variables, ...other.variables]);
  for (const name of variables.keys()) {
    if (one.variables.get(name) !== other.variables.get(name)) variables.set(name, UNKNOWN);
  }
  return moveTo({ ...one, variables }, [...one.directories, ...other.directories]);
}

/** Whether `wider`, which came from `either(state, …)`, has lost nothing that `state` knew. */
export function isSettled(state: State, wider: State): boolean {
  return (
    (state.directories.includes(UNKNOWN) || wider.directories.every((at) => state.directories.includes(at))) &&
    wider.variables.has('IFS') === state.variables.has('IFS') &&
    state.variables.entries().every(([name, value]) => wider.variables.get(name) === value)
  );
}

export function withParameters(state: State, parameters: string[]): State {
  const variables = new Map([...state.variables].filter(([name]) => !/^\d/.test(name)));
  return parameters
    .slice(0, 10)
    .reduce((next, value, index) => assign(next, String(index), value), { ...state, variables } as State);
}

export function without(state: State, variable: string): State {
  return { ...state, variables: new Map([...state.variables].filter(([name]) => name !== variable)) };
}
