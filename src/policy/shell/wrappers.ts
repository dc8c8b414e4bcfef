// Programs that start other commands.
import { UNKNOWN } from '../action.ts';
import { type Behaviour, byName, words } from './behaviour.ts';
import { findBehaviour } from './find.ts';
import { Options } from './options.ts';
import { mayBeFlag } from './read-only.ts';
import { DOWNLOADED, UNREADABLE } from './risks.ts';

type Wrapper = (args: string[]) => Behaviour | undefined;

/** `skip` counts the operands that come before the command, such as timeout's duration. */
function prefix(valued: string, nature: Behaviour['nature'] = 'neutral', skip = 0): Wrapper {
  return (args) => {
    const { operands, given } = new Options(args, valued, true);
    const doubtful = args.slice(0, args.length - operands.length + skip).some(mayBeFlag);
    return {
      nature: doubtful ? 'other' : nature,
      commands: [operands.slice(skip)],
      mention: given.flatMap(({ value }) => value ?? []),
    };
  };
}

function env(args: string[]): Behaviour {
  const options = new Options(args, '-u --unset -C --chdir -S --split-string -P -a --argv0', true);
  const operands = options.operands.filter((arg, index) => arg !== '-' || index > 0);
  const start = operands.findIndex((arg) => !arg.includes('='));
  const command = start < 0 ? [] : operands.slice(start);
  const unclear = options.given.some(
    ({ flag }) => !words('-i --ignore-environment -u --unset -C --chdir').includes(flag),
  );
  return {
    // With no command it prints the environment, which holds the agent's own key.
    nature: command.length > 0 ? 'neutral' : 'other',
    risk: unclear ? UNREADABLE : undefined,
    directory: options.values('-C --chdir').at(-1),
    assignments: operands.slice(0, operands.length - command.length),
    commands: [command],
    scripts: options.values('-S --split-string'),
    mention: [],
  };
}

function xargs(args: string[]): Behaviour {
  const valued = '-a -d -E -I -J -L -n -P -s --arg-file --delimiter --max-args --max-procs --max-chars';
  const options = new Options(args, valued, true);
  const [slot = options.has('-i --replace') ? '{}' : undefined] = options.values('-I -J --replace');
  const command = options.operands.length > 0 ? options.operands : ['echo'];
  return {
    ...prefix(valued)(args),
    ...(options.has('--process-slot-var -i -e -l') ? { nature: 'other' } : {}),
    read: options.values('-a --arg-file'),
    commands: [slot ? command.map((arg) => arg.replaceAll(slot, UNKNOWN)) : [...command, UNKNOWN]],
  };
}

function shell(args: string[]): Behaviour {
  const options = new Options(
    args.map((arg) => arg.replace(/^\+(?=[a-zA-Z]+$)/, '-')),
    '-o -O --rcfile --init-file',
    true,
  );
  const [first, ...parameters] = options.operands;
  const plain = options.given.every(
    ({ flag, value }) => /^-[celux]$|^--no(rc|profile)$/.test(flag) || value === 'pipefail',
  );
  if (options.has('-c'))
    return { nature: plain ? 'neutral' : 'other', scripts: [first ?? UNKNOWN], parameters, mention: [] };
  if (options.has('--version --help')) return {};
  return first === undefined || options.has('-s') || isInput(first) ? { runsInput: 'shell' } : { program: first };
}

const isInput = (path: string) => path === '-' || path === '/dev/stdin' || path === '/dev/fd/0';

function interpreter(inline: string, valued = ''): Wrapper {
  return (args) => {
    const options = new Options(args, `${inline} ${valued}`, true);
    const [first] = options.operands;
    if (options.has('-m') && inline === '-c') {
      const module = args.slice(args.findIndex((arg) => /^-[a-zA-Z]*m/.test(arg)) + 1);
      return { commands: module[0] === 'pip' ? [module] : [] };
    }
    const code = options.values(inline).join('\n');
    if (code)
      return {
        mention: [...args, ...pathsIn(code)],
        program: code.includes(UNKNOWN) || /\b(exec|eval)\b/.test(code) ? UNKNOWN : undefined,
      };
    if (options.has('--version -V -v --help --test')) return { program: first };
    return first === undefined || isInput(first) ? { runsInput: 'code' } : { program: first };
  };
}

/** The words of a program's source that look like paths from the root or from home. */
export function pathsIn(code: string): string[] {
  return code.split(/[\s'"`(),;]+/).filter((word) => /^~?\/./.test(word));
}

/** Package runners: `verbs` are the subcommands that start a command, or empty if the program always does. */
function runner(verbs: string, valued = ''): Wrapper {
  return (args) => {
    const [verb = '', ...rest] = new Options(args, valued, true).operands;
    if (verbs && !words(verbs).includes(verb)) return undefined;
    const options = new Options(verbs ? rest : args, `${valued} -c --call`, true);
    const [name, ...operands] = options.operands;
    const remote = [name ?? '', ...options.values('-p --package --from')].some((arg) =>
      /^(git\+)?https?:|^github:/.test(arg),
    );
    return {
      risk: remote ? DOWNLOADED : undefined,
      commands: name === undefined ? [] : [[name.replace(/(?<=.)@[^/@]*$/, ''), ...operands]],
      scripts: options.values('-c --call'),
    };
  };
}

const UV = '--with --from -p --python --project --directory --package --extra --group --env-file';

const WRAPPERS = byName<Wrapper>({
  env,
  xargs,
  find: findBehaviour,
  'sh bash dash zsh ksh ash': shell,
  command: (args) => (new Options(args, '', true).has('-v -V') ? { nature: 'read-only' } : prefix('')(args)),
  builtin: prefix(''),
  exec: prefix('-a'),
  nice: prefix('-n --adjustment'),
  stdbuf: prefix('-i -o -e --input --output --error'),
  timeout: prefix('-s -k --signal --kill-after', 'neutral', 1),
  'nohup setsid busybox caffeinate unbuffer xvfb-run fakeroot noglob': prefix('', 'other'),
  time: (args) => ({
    ...prefix('-o -f --output --format', 'other')(args),
    edit: new Options(args, '-o -f --output --format', true).values('-o --output'),
  }),
  'strace ltrace': prefix('-o -e -p -s', 'other'),
  ionice: prefix('-c -n --class --classdata', 'other'),
  'taskset chrt': prefix('', 'other', 1),
  'sudo doas pkexec': prefix('-u -g -C -D -h -p --user --group', 'other'),
  unshare: prefix('', 'other'),
  flock: (args) => {
    const [, ...command] = new Options(args, '-w -E --timeout', true).operands;
    return command[0] === '-c' || command[0] === '--command' ? { scripts: command.slice(1) } : { commands: [command] };
  },
  watch: (args) => ({ scripts: [new Options(args, '-n --interval', true).operands.join(' ')] }),
  'su script': (args) => ({ scripts: new Options(args, '-c --command').values('-c --command') }),
  trap: (args) => ({ scripts: new Options(args, '', true).operands.slice(0, 1), mention: [] }),
  'source .': ([file = '']) => (isInput(file) ? { runsInput: 'shell' } : { program: file }),
  'python pypy': interpreter('-c', '-m -W -X'),
  'node nodejs tsx': interpreter('-e -p --eval --print', '-r --require --import'),
  'perl ruby lua rscript': interpreter('-e -E'),
  php: interpreter('-r'),
  'npx bunx pnpx uvx': runner('', UV),
  uv: runner('run', UV),
  'poetry pipenv pdm hatch pipx deno': runner('run'),
  'conda mamba micromamba': runner('run', '-n --name -p --prefix'),
  'npm pnpm yarn bundle': runner('exec dlx x', '--filter -F -C -w --workspace --package'),
});

export function wrapperBehaviour(name: string, args: string[]): Behaviour | undefined {
  return WRAPPERS.get(name.replace(/^(python|pypy)[\d.]+$/, '$1'))?.(args);
}
