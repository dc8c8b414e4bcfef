// The programs that plainly only read, and the arguments with which they stop being so.
import { UNKNOWN, WILDCARD } from '../action.ts';
import { type Behaviour, byName, words } from './behaviour.ts';
import { Options } from './options.ts';

interface Reader {
  /** Flags whose value is not a file. */
  text?: string;
  /** Flags whose value is a file that it reads. */
  files?: string;
  /** Flags that make it write, run something, or read files that the arguments do not name. */
  unsafe?: string;
  /** Its first operand is an expression, unless one of these flags gives that. */
  expressionBy?: string;
  isPlain?: (expression: string) => boolean;
  /** An operand past this many is an output file. */
  inputs?: number;
  searches?: boolean;
}

const ADDRESS = String.raw`(\d+|\$|/[^/\\\[\n]*/)`;
const SED_COMMAND = String.raw`(${ADDRESS}(,(\+?\d+|\$|/[^/\\\[\n]*/))?)?([pdq=]|s/([^/\\\[\n]|\\[^\n]|\[[^/\\\[\]\n]+\])*/([^/\\\n]|\\[^\n])*/[gipI\d]*)`;
const PLAIN_SED = new RegExp(`^${SED_COMMAND}(; ?${SED_COMMAND})*;?$`);
const MATCHING = '-e --regexp -A -B -C -m --max-count';

const READERS = byName<Reader>({
  'cat tac nl rev stat readlink realpath cmp comm od hexdump strings df fold expand': {},
  ls: { text: '-I --ignore' },
  'head tail': { text: '-n -c --lines --bytes' },
  'wc du': { text: '-d --max-depth', files: '-X', unsafe: '--files0-from' },
  'md5sum sha1sum sha256sum sha512sum shasum cksum': { unsafe: '-c --check' },
  'cut paste column': { text: '-d -f -c -s --delimiter' },
  diff: { text: '-U -x', files: '-X', searches: true },
  file: { unsafe: '-C --compile -f --files-from -m -z -Z' },
  tree: { text: '-L -I -P', unsafe: '-o -R' },
  sort: { text: '-t -k', unsafe: '-o --output --compress-program --files0-from -T --temporary-directory' },
  'uniq xxd': { inputs: 1 },
  base64: { text: '-w', files: '-i', unsafe: '-o --output' },
  'grep egrep fgrep': {
    text: `${MATCHING} --include --exclude --exclude-dir`,
    files: '-f --file',
    unsafe: '-R --dereference-recursive',
    expressionBy: '-e --regexp -f --file',
    searches: true,
  },
  rg: {
    text: `${MATCHING} -g --glob -t --type -T -r --replace`,
    files: '-f --file',
    unsafe: '--pre --hostname-bin -z --search-zip -L --follow',
    expressionBy: '-e --regexp -f --file --files',
    searches: true,
  },
  jq: {
    unsafe: '-f --from-file -L',
    expressionBy: '',
    isPlain: (filter) => !/\b(env|ENV|import|include)\b/.test(filter),
  },
  sed: {
    text: '-e --expression',
    unsafe: '-i -I --in-place -f --file -l',
    expressionBy: '-e --expression',
    isPlain: (script) => script.length < 1000 && PLAIN_SED.test(script),
  },
  awk: {
    text: '-F -v',
    unsafe:
      '-f --file -e --source -E --exec -i --include -l --load -o --pretty-print -p --profile -d --dump-variables -D --debug -W',
    expressionBy: '',
    isPlain: (program) => !/system|getline|ARGV|ENVIRON|SYMTAB|[|>@\\]/.test(program),
  },
});

/** These open no file, whatever their arguments are. */
const FILELESS = new Set(
  words(`echo printf true false : pwd basename dirname seq sleep tr which type whoami id uname nproc test [
    exit return break continue wait`),
);
const VERSION_ONLY = new Set(words('node npm python python3 pip uv cargo rustc gcc clang make ruby git'));

/** A word that the shell fills in may turn out to be any flag. */
export const mayBeFlag = (arg: string): boolean => arg.includes(UNKNOWN) || arg.startsWith(WILDCARD);

export function readerBehaviour(name: string, args: string[]): Behaviour | undefined {
  if (name === 'printf' && (args[0]?.startsWith('-v') || mayBeFlag(args[0] ?? ''))) return undefined;
  // With -v, these evaluate the subscript in a variable's name.
  if (/^(test|\[|wait)$/.test(name) && args.some((arg) => mayBeFlag(arg) || /^-(v|\w*p)/.test(arg))) return undefined;
  if (FILELESS.has(name)) return { nature: 'read-only', mention: args.filter((arg) => arg.startsWith('/')) };
  if (name === 'date' && args.every((arg) => /^(\+|-u$|-I\w*$)/.test(arg))) return { nature: 'read-only' };
  if (VERSION_ONLY.has(name) && args.join(' ') === '--version') return { nature: 'read-only' };
  const reader = READERS.get(name);
  if (!reader) return undefined;

  const { text = '', files = '', unsafe = '', expressionBy, isPlain = () => true, inputs } = reader;
  const options = new Options(args, `${text} ${files}`);
  const leading = expressionBy !== undefined && !options.has(expressionBy) ? 1 : 0;
  const expressions = [...options.operands.slice(0, leading), ...options.values('-e --expression')];
  const operands = options.operands.slice(leading);
  const named = options.given.flatMap(({ flag, value }) => (words(text).includes(flag) ? [] : (value ?? [])));
  const paths = [...operands, ...named];
  const writes = inputs !== undefined && (operands.length > inputs || operands.some((arg) => arg.includes(WILDCARD)));
  // Letting `grep word *.ts` through is worth it: a file named like a flag can only make it follow links.
  const steerable = /^(rg|sed|awk|sort|tree|file|base64)$/.test(name) && args.some(mayBeFlag);
  const plain = !options.has(unsafe) && !writes && !steerable && expressions.every(isPlain);
  const recursive =
    reader.searches &&
    (!name.endsWith('grep') || options.has('-r -R -d --recursive --directories --dereference-recursive'));
  return {
    nature: plain ? 'read-only' : 'other',
    mention: [],
    ...(recursive ? { search: operands.length > 0 ? paths : ['.', ...paths] } : { read: paths }),
  };
}
