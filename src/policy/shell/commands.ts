// Gathers the effects of simple commands, whose words are already expanded.
import { basename } from 'node:path';
import { type Effect, type FileUse, type Run, UNKNOWN, WILDCARD } from '../action.ts';
import { absolute, MAX_PATH } from '../paths.ts';
import type { Behaviour } from './behaviour.ts';
import type { Budget } from './budget.ts';
import { gitBehaviour } from './git.ts';
import { readerBehaviour } from './read-only.ts';
import { DOWNLOADED, riskOf, UNREADABLE } from './risks.ts';
import { assign, moveTo, type State, withParameters } from './state.ts';
import { pathsIn, wrapperBehaviour } from './wrappers.ts';
import { writerBehaviour } from './writers.ts';

/** Judging an effect takes about as long as handling this many characters. A wildcard is tried on every guarded place. */
const [EFFECT_COST, WILDCARD_COST] = [100, 600];
const DOWNLOADERS = new Set(['curl', 'wget', 'aria2c', 'http', 'https', 'fetch']);
const STREAMS = /^(-|\/dev\/(null|zero|u?random|tty|std(in|out|err)|fd\/\d+))$/;
/** `sh` may be dash, which finds commands in these where bash finds none: `[[ a || b ]]` runs b. */
const BASH_ONLY = /\$'|\[\[\s|&>|(?<!\$)\(\(/;
const HARMLESS_VARIABLES = /^(LANG|LC_\w+|TZ|CI|NO_COLOR|FORCE_COLOR|TERM|COLUMNS|IFS)$/;
/** Shells and loaders run these variables' values, or stop finding commands and directories where we look. */
const LOADING_VARIABLES = new RegExp(
  '^(BASH_ENV|BASH_FUNC.*|PROMPT_COMMAND|PS4|CDPATH|GLOBIGNORE|LD_PRELOAD|DYLD_INSERT_LIBRARIES|' +
    'GIT_(SSH_COMMAND|EXTERNAL_DIFF|DIR|WORK_TREE|CONFIG_(COUNT|PARAMETERS)))$',
);

export class Commands {
  readonly effects: Effect[] = [];
  /** The names of files that may hold what an earlier command downloaded. */
  private downloads: Set<string> | undefined;

  constructor(
    private readonly budget: Budget,
    private readonly runScript: (source: string, state: State) => void,
  ) {}

  risk(reason: string): void {
    this.add({ kind: 'risk', reason });
  }

  run(argv: string[], nature: Run['nature'], aliases: string[] = []): Run {
    const run: Run = { kind: 'run', text: argv.join(' ').replaceAll(WILDCARD, '*'), aliases, nature };
    this.add(run);
    return run;
  }

  use(kind: FileUse['kind'], path: string, state: State, by?: Run): void {
    if (path === '' || (STREAMS.test(path) && !(kind === 'delete' && path !== '-'))) return;
    if (kind === 'mention' && path.length > MAX_PATH) return;
    if (/^\/dev\/(tcp|udp)\//.test(path)) this.risk('reaches another machine');
    if (kind === 'edit') this.noteDownload(path);
    const perhaps = state.directories.length > 1 && !path.startsWith('/');
    for (const directory of state.directories) this.add({ kind, path: absolute(path, directory), by, perhaps });
  }

  /** A variable that a command may see can change what that command does, so it counts as a command itself. */
  assign(name: string, value: string, state: State, exported: boolean): State {
    const isLocal = !exported && /^[a-z_][a-z\d_]*$/.test(name) && !/path$|proxy$|^npm_/.test(name);
    if (!isLocal && !HARMLESS_VARIABLES.test(name)) this.run([`${name}=${value}`], 'other');
    if (LOADING_VARIABLES.test(name)) this.risk(`sets ${name}, which changes what commands do`);
    if (value.startsWith('/') && !value.includes(':')) this.use('mention', value, state);
    this.checkSubscript(value);
    // An empty variable may yet be filled by `${name:=default}`.
    return assign(state, name, value || UNKNOWN);
  }

  /** Bash runs a substitution inside a subscript, even a quoted one, wherever it takes text as a number or a name. */
  checkSubscript(text: string): void {
    const open = text.search(/\w\[/);
    if (open >= 0 && /\$\(|`/.test(text.slice(open))) this.risk(UNREADABLE);
  }

  /** `input` is the command's here-document, if it has one. */
  invoke(argv: string[], outer: State, input: string | undefined, vouched = false): void {
    const [path, ...args] = argv;
    if (path === undefined) return;
    const name = basename(path).toLowerCase();
    this.budget.spend(argv.reduce((sum, arg) => sum + arg.length + 1, 0));
    const { nature = 'other', ...behaviour } = behaviourOf(name, args);
    // A file in the tree may be named like any harmless program.
    const isSystem = path.replace(/^(\/usr)?\/bin\//, '') === name;
    const own = isSystem ? nature : 'other';
    const aliases = [
      [name, ...args].join(' ').replaceAll(WILDCARD, '*'),
      ...(behaviour.alias ? [behaviour.alias] : []),
    ];
    const by = this.run(argv, vouched ? 'neutral' : own, aliases);
    const risk =
      path.includes(WILDCARD) || path.includes(UNKNOWN) || /[\s;|&]|^=/.test(path)
        ? UNREADABLE
        : (riskOf(name, args) ?? behaviour.risk);
    if (risk) this.risk(risk);

    const { directory } = behaviour;
    let state = directory
      ? moveTo(
          outer,
          outer.directories.map((from) => absolute(directory, from)),
        )
      : outer;
    if (directory) this.use('read', '.', state, by);
    // Any program may write where it runs.
    if (own === 'other' && !vouched) this.use('workdir', '.', state, by);
    for (const arg of behaviour.mention ?? args) {
      for (const candidate of pathsOf(arg, state)) this.use('mention', candidate, state, by);
    }
    for (const kind of ['read', 'search', 'edit', 'delete'] as const) {
      for (const file of behaviour[kind] ?? []) this.use(kind, file, state, by);
    }
    if (path.includes('/')) this.runFile(path, state, by);
    if (behaviour.program) this.runFile(behaviour.program, state, by);
    if (DOWNLOADERS.has(name)) {
      this.downloads ??= new Set();
      for (const arg of [...args, ...(behaviour.edit ?? [])]) this.downloads.add(basename(arg.replace(/\?.*/s, '')));
    }

    for (const assignment of behaviour.assignments ?? []) {
      const cut = assignment.indexOf('=');
      state = this.assign(assignment.slice(0, cut), assignment.slice(cut + 1), state, true);
    }
    // An allow rule for `uv run *` should not need another for what it starts.
    const vouches = vouched || own === 'other';
    this.budget.nested(() => {
      for (const command of behaviour.commands ?? [])
        this.invoke(command, state, name === 'xargs' ? undefined : input, vouches);
      const scripts = behaviour.runsInput === 'shell' ? [input ?? UNKNOWN] : (behaviour.scripts ?? []);
      if (!/^(bash|zsh|trap)$/.test(name) && scripts.some((script) => BASH_ONLY.test(script))) this.risk(UNREADABLE);
      for (const script of scripts)
        this.runScript(script, name === 'trap' ? state : childShell(state, behaviour.parameters));
    });
    if (behaviour.runsInput === 'code') {
      if (this.downloads && (input ?? UNKNOWN).includes(UNKNOWN)) this.risk(DOWNLOADED);
      for (const word of pathsIn(input ?? '').flatMap((found) => pathsOf(found, state)))
        this.use('mention', word, state, by);
    }
  }

  /** Reports source that cannot be read until it runs. */
  unreadable(): void {
    this.risk(this.downloads ? DOWNLOADED : UNREADABLE);
  }

  /** A file that is written after a download may hold it. */
  noteDownload(path: string): void {
    this.downloads?.add(basename(path));
  }

  private runFile(path: string, state: State, by: Run): void {
    const generated = path.startsWith('/dev/fd/');
    const suspect =
      generated || path.includes(UNKNOWN) || path.includes(WILDCARD) || this.downloads?.has(basename(path));
    if (generated || (this.downloads && suspect)) this.unreadable();
    this.use('mention', path, state, by);
  }

  private add(effect: Effect): void {
    const text = effect.kind === 'run' ? effect.text : 'path' in effect ? effect.path : '';
    this.budget.spend(text.length + (text.includes(WILDCARD) || text.includes(UNKNOWN) ? WILDCARD_COST : EFFECT_COST));
    this.effects.push(effect);
  }
}

function behaviourOf(name: string, args: string[]): Behaviour {
  if (name === 'git') return gitBehaviour(args);
  return { ...readerBehaviour(name, args), ...writerBehaviour(name, args), ...wrapperBehaviour(name, args) };
}

/** A new shell sees only the variables that were exported, and we do not follow which those are. */
function childShell(state: State, parameters: string[] = []): State {
  const variables = new Map([...state.variables].filter(([name]) => name === 'HOME' || name === 'TMPDIR'));
  return withParameters({ ...state, variables }, parameters);
}

/** The paths that an argument may hold: itself, or the tail of `--key=path`, `@path`, `-ipath` or `file://path`. */
function pathsOf(arg: string, { variables }: State): string[] {
  const tail = /^(?:-\w(?=[/~.])|[^=]*=[@<]?|@|file:\/\/)(.+)$/s.exec(arg)?.[1];
  const candidates = [...(arg.startsWith('-') ? [] : [arg]), ...(tail ? [tail] : [])];
  return candidates.map((path) => path.replace(/^~(?=\/)/, () => variables.get('HOME') ?? UNKNOWN));
}
