// Which uses of git only read, and which throw work away.
import { UNKNOWN, WILDCARD } from '../action.ts';
import { type Behaviour, byName, words } from './behaviour.ts';
import { Options } from './options.ts';
import { mayBeFlag } from './read-only.ts';
import { UNREADABLE } from './risks.ts';

type Test = (options: Options, args: string[]) => boolean;
const always: Test = () => true;
const flagged =
  (flags: string): Test =>
  (options) =>
    options.has(flags);
const verb =
  (verbs: string): Test =>
  ({ operands: [first = ''] }) =>
    words(verbs).includes(first);
const LISTING = words('-a -r -v -l -n --all --remotes --list --verbose --show-current --sort --format --no-color');

const READS = byName<Test>({
  [`status diff log show blame shortlog describe rev-parse rev-list ls-files ls-tree cat-file merge-base grep
    show-ref for-each-ref diff-tree name-rev check-ignore count-objects`]: always,
  'branch tag': (options) =>
    options.given.every(({ flag }) => LISTING.includes(flag)) &&
    (options.operands.length === 0 || options.has('-l --list')),
  remote: ({ operands }) => operands.length === 0 || operands[0] === 'get-url',
  'stash worktree': (_, [first]) => first === 'list' || first === 'show',
  reflog: (_, [first = 'show']) => first === 'show',
});
const WRITES_OR_RUNS = '--output --ext-diff -O --open-files-in-pager --show-signature --help';

const DISCARDS = byName<Test>({
  reset: flagged('--hard'),
  clean: (options) => !options.has('-n --dry-run') || options.has('--no-dry-run'),
  // A lone operand with an extension is more likely a file than a branch.
  checkout: (options, args) =>
    options.has('-f --force -p --ours --theirs --pathspec-from-file') ||
    args.includes('--') ||
    (!options.has('-b -B --orphan') &&
      (options.operands.length > 1 ||
        options.operands.some((arg) => /^[.:]|\/$|\*|\.[a-z]\w*$/i.test(arg) || arg.includes(WILDCARD)))),
  restore: (options) => !options.has('-S --staged') || options.has('-W --worktree'),
  switch: flagged('-f --force --discard-changes'),
  stash: verb('drop clear'),
  branch: (options) => options.has('-D -M -f --force'),
  push: (options) =>
    options.has('-f --force-with-lease --force-if-includes -d --delete --mirror --prune') ||
    options.operands.some((arg) => /^[+:]/.test(arg)),
  reflog: verb('expire delete'),
  gc: flagged('--prune'),
  'update-ref': flagged('-d'),
  'rm worktree submodule': flagged('-f --force'),
  'filter-branch filter-repo prune': always,
});

/** Settings whose value git runs, or from which it takes more settings. */
const RUNS_VALUE =
  /^(alias\.|include|credential|filter\.|protocol\.|core\.(hookspath|fsmonitor|sshcommand|askpass|gitproxy)|diff\.external)/i;
const INERT_PROGRAM = /^[^=]*=(|cat|true|false|:|\/dev\/null)$/;
const setsProgram = (setting: string) =>
  (RUNS_VALUE.test(setting) || /^[\w.]*(pager|editor)=/i.test(setting) || setting.startsWith(UNKNOWN)) &&
  !INERT_PROGRAM.test(setting);

export function gitBehaviour(args: string[]): Behaviour {
  const global = new Options(args, '-C -c --git-dir --work-tree --namespace --config-env', true);
  const [subcommand = '', ...rest] = global.operands;
  const options = new Options(
    rest,
    /^(commit|stash|tag|merge)$/.test(subcommand) ? '-m --message' : subcommand === 'clean' ? '-e --exclude' : '',
  );
  const plain =
    global.given.every(({ flag }) => ['-C', '--no-pager', '-P', '--no-optional-locks'].includes(flag)) &&
    !options.has(WRITES_OR_RUNS) &&
    !(rest.includes('--') ? rest.slice(0, rest.indexOf('--')) : rest).some(mayBeFlag);
  const readOnly = (plain && READS.get(subcommand)?.(options, rest)) || args.join(' ') === '--version';
  const creates = /^(clone|init|worktree)$/.test(subcommand) && !readOnly;
  return {
    nature: readOnly ? 'read-only' : 'other',
    alias: ['git', ...global.operands].join(' '),
    directory: global
      .values('-C')
      .reduce<string | undefined>((from, to) => (from && !to.startsWith('/') ? `${from}/${to}` : to), undefined),
    risk: global.values('-c --config-env').some(setsProgram)
      ? 'makes git run another program'
      : gitRisk(subcommand, options, rest),
    mention: [...options.operands, ...options.values('--file')],
    search: readOnly ? [...options.operands, ...options.given.flatMap(({ value }) => value ?? [])] : [],
    edit: [
      ...options.values('--output'),
      ...(rest.includes('--output') ? rest.slice(rest.indexOf('--output') + 1).slice(0, 1) : []),
      ...global.values('--work-tree'),
      ...(READS.has(subcommand) ? [] : global.values('--git-dir')),
      ...(creates ? options.operands.slice(subcommand === 'init' ? 0 : 1) : []),
    ],
    commands: subcommand === 'bisect' && rest[0] === 'run' ? [rest.slice(1)] : [],
    scripts: scriptsOf(subcommand, rest),
  };
}

function gitRisk(subcommand: string, options: Options, args: string[]): string | undefined {
  if (mayBeFlag(subcommand)) return UNREADABLE;
  if (subcommand.startsWith('credential')) return 'touches credentials';
  if (DISCARDS.get(subcommand)?.(options, args)) return 'discards work or history';
  if (/^(reset|push)$/.test(subcommand) && args.some((arg) => arg.startsWith(UNKNOWN))) return UNREADABLE;
  const setting = options.operands.slice(options.operands[0] === 'set' ? 1 : 0);
  if (subcommand !== 'config' || setting.length < 2) return undefined;
  if (options.has('--global --system --file -f')) return 'writes outside the workspace';
  return setsProgram(setting.join('=')) ? 'makes git run another program' : undefined;
}

function scriptsOf(subcommand: string, args: string[]): string[] {
  if (subcommand === 'rebase') return new Options(args, '-x --exec').values('-x --exec');
  if (subcommand !== 'submodule' || !args.includes('foreach')) return [];
  return [new Options(args.slice(args.indexOf('foreach') + 1), '', true).operands.join(' ')];
}
