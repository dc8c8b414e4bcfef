// The files that well-known programs change, as far as their arguments tell.
import { basename, dirname } from 'node:path';
import { type Behaviour, byName } from './behaviour.ts';
import { Options } from './options.ts';
import { PRIVILEGED } from './risks.ts';

type Writer = (args: string[]) => Behaviour;

const editsOperands =
  (valued: string, skip = 0): Writer =>
  (args) => ({ edit: new Options(args, valued).operands.slice(skip) });
const editsValues =
  (flags: string): Writer =>
  (args) => ({ edit: new Options(args, flags).values(flags) });

function transfer(
  args: string[],
  valued = '',
): { sources: string[]; target: string; edit: string[]; options: Options } {
  const options = new Options(args, `-t --target-directory -S --suffix ${valued}`);
  const sources = [...options.operands];
  const target = options.values('-t --target-directory')[0] ?? (sources.length > 1 ? sources.pop() : '.') ?? '.';
  // The target may be a directory, in which each source then lands under its own name.
  const landings = sources.map((source) => `${target}/${basename(source).replace(/^\.\.$/, '.')}`);
  return { sources, target, edit: [target, ...landings], options };
}

const WRITERS = byName<Writer>({
  'rm rmdir unlink': (args) => ({ delete: new Options(args).operands, mention: [] }),
  tee: editsOperands(''),
  mkdir: editsOperands('-m --mode'),
  touch: editsOperands('-d -t -r --date --reference'),
  truncate: editsOperands('-s -r --size --reference'),
  'gzip gunzip bzip2 bunzip2 xz unxz': (args) =>
    new Options(args).has('-c --stdout -l -t') ? {} : editsOperands('')(args),
  'uniq xxd': editsOperands('-f -s -w -l -c -g', 1),
  'chown chgrp': editsOperands(''),
  chmod: (args) => ({
    ...editsOperands('')(args),
    risk: args.some((arg) => /^0?[2-7][0-7]{3}$|^([ugoa]*[+=-][rwxXt]*,)*[ugoa]*[+=][rwxXt]*s/.test(arg))
      ? PRIVILEGED
      : undefined,
  }),
  cp: (args) => {
    const { sources, edit } = transfer(args);
    return { search: sources, edit };
  },
  install: (args) => {
    const { edit, options } = transfer(args, '-m -o -g');
    return { edit: options.has('-d --directory') ? options.operands : edit };
  },
  mv: (args) => {
    const { sources, edit } = transfer(args);
    return { delete: sources, edit };
  },
  // A link is a way to write to its target, even later in the same command.
  ln: (args) => {
    const { sources, target, edit, options } = transfer(args);
    const from = options.has('-s --symbolic') && !options.has('-r') ? dirname(`${target}x`) : '.';
    return {
      mention: [],
      edit: [...edit, ...sources.map((source) => (source.startsWith('/') ? source : `${from}/${source}`))],
    };
  },
  rsync: (args) => {
    const options = new Options(args, '-e --rsh --exclude --include -f --filter');
    const [sources, target] = [options.operands.slice(0, -1), options.operands.slice(-1)];
    const prunes = args.some((arg) => arg.startsWith('--del'));
    return {
      search: sources,
      edit: target,
      delete: [...(prunes ? target : []), ...(options.has('--remove-source-files') ? sources : [])],
      risk: options.operands.some((arg) => /^[^/]*:/.test(arg)) ? 'reaches another machine' : undefined,
    };
  },
  dd: (args) => ({ edit: args.filter((arg) => arg.startsWith('of=')).map((arg) => arg.slice(3)) }),
  'sed perl': (args) => {
    const options = new Options(args, '-e -f --expression --file');
    const files = options.operands.slice(options.has('-e -f --expression --file') ? 0 : 1);
    return { edit: args.some((arg) => /^(-[a-zA-LN-Z0-9]*i|--i)/.test(arg)) ? files : [] };
  },
  tar: ([first = '', ...rest]) => {
    const options = new Options(
      [first.startsWith('-') ? first : `-${first}`, ...rest],
      '-f --file -C --directory --exclude',
    );
    const directories = options.values('-C --directory');
    const escapes = options.has('-P --absolute-names --to-command --checkpoint-action --remove-files');
    const risk = escapes ? 'lets an archive reach beyond its directory' : undefined;
    if (options.has('-x --extract')) return { edit: directories, risk };
    const search = options.operands.map((path) => (path.startsWith('/') ? path : `${directories[0] ?? '.'}/${path}`));
    return { search, edit: options.has('-t --list') ? [] : options.values('-f --file'), risk };
  },
  zip: (args) => {
    const { operands } = new Options(args, '-x');
    return { edit: operands.slice(0, 1), search: operands.slice(1) };
  },
  unzip: editsValues('-d'),
  curl: (args) => {
    const output = '-o --output --output-dir -D --dump-header -c --cookie-jar';
    return { edit: new Options(args, `${output} -d -H -X -u -A -F -w -b -e -T`).values(output) };
  },
  wget: editsValues('-O --output-document -P --directory-prefix -o --output-file'),
  'sort tree base64 patch gcc g++ cc c++ clang clang++ rustc go pandoc': editsValues('-o --output'),
  'pip pip3 uv': editsValues('-t --target --prefix --root'),
  'npm pnpm yarn': editsValues('--prefix --dir --cwd'),
  make: editsValues('-C --directory'),
});

export function writerBehaviour(name: string, args: string[]): Behaviour | undefined {
  return WRITERS.get(name)?.(args);
}
