// The commands that change the shell itself: its directory and its variables.
import { normalize } from 'node:path';
import { UNKNOWN, WILDCARD } from '../action.ts';
import { absolute, type Inspect, realPath } from '../paths.ts';
import type { Commands } from './commands.ts';
import { Options } from './options.ts';
import { mayBeFlag } from './read-only.ts';
import { UNREADABLE } from './risks.ts';
import { moveTo, type State, withParameters } from './state.ts';

export interface Outcome {
  succeeded: State;
  /** Left out when the command cannot fail in a way that matters. */
  failed?: State | undefined;
}

/** The shell after `argv`, or undefined if that is no such command. */
export function runBuiltin(argv: string[], state: State, commands: Commands, inspect: Inspect): Outcome | undefined {
  const [name, ...args] = argv;
  const forget = (names: string[]) => ({
    succeeded: names.reduce(
      (next, variable) => commands.assign(variable.replace(/\[.*/s, ''), UNKNOWN, next, false),
      state,
    ),
  });
  if (/^(test|\[|let|read|unset|wait|mapfile|readarray)$/.test(name ?? '') || args[0]?.startsWith('-v')) {
    for (const arg of args) commands.checkSubscript(arg);
  }
  switch (name) {
    case 'cd':
    case 'pushd':
    case 'popd':
      return changeDirectory(argv, state, commands, inspect);
    case 'export':
    case 'declare':
    case 'typeset':
    case 'local':
    case 'readonly':
      return declare(argv, state, commands);
    case 'read':
    case 'unset':
    case 'getopts':
    case 'mapfile':
    case 'readarray': {
      const options = new Options(args, name === 'read' ? '-a -d -n -N -p -t -u -i' : '-C');
      commands.run(argv, name === 'read' ? 'read-only' : 'other');
      if (options.has('-C') || options.operands.some((arg) => mayBeFlag(arg))) commands.risk(UNREADABLE);
      if (options.operands.some((arg) => !/^\w+$/.test(arg))) commands.run(argv, 'other');
      return forget([...options.operands, ...options.values('-a')]);
    }
    case 'printf':
      if (!args[0]?.startsWith('-v')) return undefined;
      commands.run(argv, 'other');
      return forget(new Options(args, '-v', true).values('-v'));
    case 'set':
    case 'shift': {
      const plain = args.length > 0 && args.every((arg) => /^([-+][euxo]+|pipefail|errexit|nounset)$/.test(arg));
      commands.run(argv, plain ? 'neutral' : 'other');
      return { succeeded: plain ? state : withParameters(state, []) };
    }
    default:
      return undefined;
  }
}

function changeDirectory(argv: string[], state: State, commands: Commands, inspect: Inspect): Outcome {
  const options = new Options(argv.slice(1));
  const [given = argv[0] === 'cd' ? state.variables.get('HOME') : undefined] = options.operands;
  const by = commands.run(argv, 'neutral');
  const back =
    argv[0] === 'popd' || given === '-' ? state.variables.get(argv[0] === 'popd' ? 'DIRSTACK' : 'OLDPWD') : undefined;
  const target = back ?? (given === undefined || /^[-+]/.test(given) || options.has('-n') ? UNKNOWN : given);
  const arrivals = state.directories.map((from) => {
    const path = absolute(target, from);
    if (path.includes(UNKNOWN)) return UNKNOWN;
    // The shell takes `..` off the path as written, unless told otherwise or nothing is there.
    const written = normalize(path).replace(/(?<=.)\/$/, '');
    return realPath(written, inspect) === realPath(path, inspect) ? written : UNKNOWN;
  });
  const variables = new Map(state.variables);
  const left = state.directories.length === 1 ? (state.directories[0] ?? UNKNOWN) : UNKNOWN;
  variables.set('OLDPWD', left).delete('PWD');
  if (argv[0] !== 'cd') variables.set('DIRSTACK', argv[0] === 'pushd' ? left : UNKNOWN);
  const succeeded = moveTo({ ...state, variables }, arrivals);
  commands.use('read', '.', succeeded, by);
  const certain = arrivals.every(
    (at) => !at.includes(UNKNOWN) && !at.includes(WILDCARD) && inspect(realPath(at, inspect)) === 'directory',
  );
  return { succeeded, failed: certain && options.operands.length < 2 ? undefined : state };
}

function declare(argv: string[], state: State, commands: Commands): Outcome {
  const options = new Options(argv.slice(1));
  commands.run(
    argv,
    options.operands.length > 0 && options.given.length === 0 && argv[0] !== 'readonly' ? 'neutral' : 'other',
  );
  // A name reference lets one variable change another.
  if (options.has('-n') && argv[0] !== 'export') commands.risk(UNREADABLE);
  let next = state;
  for (const operand of options.operands) {
    const [, name = '', append, value] = /^([^=+]*)(?:(\+)?=(.*))?$/s.exec(operand) ?? [];
    if (!/^\w+$/.test(name)) commands.risk(UNREADABLE);
    const known = value ?? (argv[0] === 'export' ? state.variables.get(name) : undefined);
    const plain = !append && options.given.every(({ flag }) => /^-[rxg]$/.test(flag));
    next = commands.assign(name, plain ? (known ?? UNKNOWN) : UNKNOWN, next, argv[0] === 'export' || options.has('-x'));
  }
  return { succeeded: next };
}
