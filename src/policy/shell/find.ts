// find only reads, until it is told to delete, write or run something.
import { UNKNOWN, WILDCARD } from '../action.ts';
import type { Behaviour } from './behaviour.ts';
import { withWildcards } from './expansion.ts';
import { mayBeFlag } from './read-only.ts';

/** Past this many pairs of a start and a name, what is found counts as unknown. */
const MAX_FINDS = 32;

export function findBehaviour(args: string[]): Behaviour {
  const { starts, tests, commands } = partsOf(args);
  const after = (flag: RegExp) => tests.filter((_, index) => flag.test(tests[index - 1] ?? ''));
  const names = isNarrowed(tests) ? after(/^-i?name$/).map(withWildcards) : [WILDCARD];
  const strays = args.some((arg) => /^-(L|follow|files0-from)$/.test(arg));
  const found =
    strays || starts.length * names.length > MAX_FINDS
      ? [UNKNOWN]
      : starts.flatMap((start) => names.map((name) => `${start}/${name}`));
  const outputs = after(/^-(fprint[0f]?|fls)$/);
  const deletes = tests.includes('-delete');
  const filled = (arg: string) => {
    if (!arg.includes('{}')) return arg;
    // In a script, a file's name would be read as code.
    return /\s|\{\}.*\{\}/.test(arg)
      ? arg.replaceAll('{}', UNKNOWN)
      : found.map((path) => arg.replace('{}', () => path));
  };
  return {
    nature: deletes || strays || outputs.length > 0 || args.some(mayBeFlag) ? 'other' : 'read-only',
    mention: [],
    [commands.length > 0 ? 'search' : 'read']: starts,
    edit: outputs,
    delete: deletes ? found : [],
    commands: commands.map((argv) => argv.flatMap(filled)),
  };
}

function partsOf(args: string[]) {
  const starts: string[] = [];
  const tests: string[] = [];
  const commands: string[][] = [];
  let command: string[] | undefined;
  for (const arg of args) {
    if (command && (arg === ';' || (arg === '+' && command.at(-1) === '{}'))) command = undefined;
    else if (command) command.push(arg);
    else if (tests.length === 0 && !/^[-(!]/.test(arg)) starts.push(arg);
    else if (tests.length + starts.length > 0 || !/^-([HLPEXdsx-]|O\d)$/.test(arg)) {
      tests.push(arg);
      if (!/^-(exec|ok)(dir)?$/.test(arg)) continue;
      command = [];
      commands.push(command);
    }
  }
  return { starts: starts.length > 0 ? starts : ['.'], tests, commands };
}

/** Names narrow what is found only if each alternative tests one before it acts, and none is negated. */
function isNarrowed(tests: string[]): boolean {
  let named = false;
  for (const [index, test] of tests.entries()) {
    if (/^(!|-not)$/.test(test) && tests[index + 1] !== '-path') return false;
    if (/^-i?name$/.test(test)) named = true;
    else if (/^(-o|-or|,|-delete|-exec.*|-ok.*)$/.test(test) && !named) return false;
    else if (/^(-o|-or|,)$/.test(test)) named = false;
  }
  return named;
}
