// Runs git. Text to and from it has one character for each byte, so that any file name survives (see paths.ts).
import { type ChildProcessWithoutNullStreams, spawn } from 'node:child_process';
import { PassThrough, type Readable } from 'node:stream';
import { pipeline } from 'node:stream/promises';
import { errnoOf, MeshError, messageOf } from '../base/errors.ts';

const OLDEST_MINOR = 34;
const NEED = `Workspaces need git 2.${OLDEST_MINOR} or later`;
const LONGEST_COMPLAINT = 4096;
const FULL_DISK = /no space left|out of diskspace|quota exceeded|unable to write file/i;
const OTHER_TROUBLE = /read-only file system|too many open files|not on the PATH|ended by SIG|spawn git/i;

/** With a promise, git starts while its input is still being worked out. */
export type Input = string | Promise<string> | AsyncIterable<Buffer>;

export interface Running {
  child: ChildProcessWithoutNullStreams;
  stdout: Readable;
  /** Never rejects. The code is null if git was killed or never started. */
  ended: Promise<{ code: number | null; complaint: string }>;
}

/** The node may have been started from a hook, where variables such as GIT_DIR point elsewhere. */
const inherited = (keep: RegExp): NodeJS.ProcessEnv =>
  Object.fromEntries(Object.entries(process.env).filter(([name]) => !name.startsWith('GIT_') || keep.test(name)));

export class Git {
  private constructor(
    private readonly cwd: string,
    private readonly env: NodeJS.ProcessEnv,
    private readonly flags: string[],
  ) {}

  /** In a repository of the node's, deaf to the machine's git settings. */
  static ours(directory: string, flags: string[] = []): Git {
    const { PATH, HOME, DEVELOPER_DIR } = process.env;
    const env = {
      GIT_DIR: directory,
      GIT_CONFIG_GLOBAL: '/dev/null',
      GIT_CONFIG_NOSYSTEM: '1',
      GIT_ATTR_NOSYSTEM: '1',
    };
    return new Git(directory, { PATH, HOME, DEVELOPER_DIR, LC_ALL: 'C', ...env }, flags);
  }

  /** In the user's repository, with their settings. An empty value turns fsmonitor off; 2.34 would run `false`. */
  static users(cwd: string, ...flags: string[]): Git {
    const kept = inherited(/^GIT_(CONFIG_|CEILING_|DISCOVERY_|EXEC_PATH)/);
    // Grafts, like replacements, would show parents that the commits do not have. No file can be at this path.
    const env = { ...kept, LC_ALL: 'C', GIT_OPTIONAL_LOCKS: '0', GIT_GRAFT_FILE: '/dev/null/none' };
    return new Git(cwd, env, ['--no-replace-objects', '-c', 'core.fsmonitor=', ...flags]);
  }

  /** In one below the top of the user's tree. If its .git is no repository, git must not find the one around it. */
  static nested(directory: string): Git {
    return Git.users(directory, '--git-dir=.git', '--work-tree=.');
  }

  with(env: NodeJS.ProcessEnv, ...settings: string[]): Git {
    const flags = settings.flatMap((setting) => ['-c', setting]);
    return new Git(this.cwd, { ...this.env, ...env }, [...this.flags, ...flags]);
  }

  inTree(tree: string, index: string): Git {
    return new Git(tree, { ...this.env, GIT_WORK_TREE: tree, GIT_INDEX_FILE: index }, this.flags);
  }

  /** Lets git read another object directory too. The quotes keep a colon from splitting the path. */
  borrowing(objects: string): Git {
    return this.with({ GIT_ALTERNATE_OBJECT_DIRECTORIES: JSON.stringify(objects) });
  }

  start(args: string[]): Running {
    const child = spawn('git', [...this.flags, ...args], { cwd: this.cwd, env: this.env });
    // With no descriptors left, Node gives the child no pipes. It then fails like any git that cannot start.
    child.stdin ??= new PassThrough().resume();
    child.stdout ??= new PassThrough().end();
    child.stderr ??= new PassThrough().end();
    let complaint = '';
    child.stderr.setEncoding('utf8').on('data', (text: string) => {
      if (complaint.length < LONGEST_COMPLAINT) complaint += text;
    });
    // If git stops reading, its exit code says why.
    child.stdin.on('error', () => {});
    const ended: Running['ended'] = new Promise((resolve) => {
      child.on('error', (error) => {
        const missing = `git is not on the PATH, or ${this.cwd} is gone. ${NEED}`;
        resolve({ code: null, complaint: errnoOf(error) === 'ENOENT' ? missing : messageOf(error) });
      });
      child.on('close', (code, signal) =>
        resolve({ code, complaint: signal ? `ended by ${signal}` : complaint.trim() }),
      );
    });
    return { child, stdout: child.stdout, ended };
  }

  /** For commands whose exit code is an answer. An error in `input` comes out unchanged. */
  async attempt(args: string[], input?: Input): Promise<{ code: number | null; output: string; complaint: string }> {
    const running = this.start(args);
    const output: Buffer[] = [];
    running.stdout.on('data', (chunk: Buffer) => output.push(chunk));
    const [failure, end] = await Promise.all([feed(running, input), running.ended]);
    if (failure) throw failure.error;
    return { ...end, output: Buffer.concat(output).toString('latin1') };
  }

  async run(args: string[], input?: Input): Promise<string> {
    const { code, output, complaint } = await this.attempt(args, input);
    if (code !== 0) throw gitFailure(args, complaint);
    return output;
  }

  /**
   * Undefined where git says "no" or "none", with exit code 1, or finds no repository. A failure is never taken for
   * that.
   */
  async ask(args: string[]): Promise<string | undefined> {
    const { code, output, complaint } = await this.attempt(args);
    if (code === 0) return output;
    if (code === 1 || complaint.includes('not a git repository')) return undefined;
    throw gitFailure(args, complaint);
  }

  async line(args: string[], input?: Input): Promise<string> {
    return (await this.run(args, input)).trimEnd();
  }

  /** Git starts at the first read, and is stopped if the reader leaves. */
  async *stream(args: string[], input?: string): AsyncGenerator<Buffer> {
    const running = this.start(args);
    try {
      void feed(running, input);
      yield* running.stdout;
      const { code, complaint } = await running.ended;
      if (code !== 0) throw gitFailure(args, complaint);
    } finally {
      running.child.kill();
    }
  }

  /** The output of a `-z` command, a few hundred records at a time. */
  records(args: string[], input?: string): AsyncGenerator<string[]> {
    return splitRecords(this.stream(args, input));
  }
}

export async function* splitRecords(chunks: AsyncIterable<Buffer>): AsyncGenerator<string[]> {
  let rest = '';
  for await (const chunk of chunks) {
    const records = (rest + chunk.toString('latin1')).split('\0');
    rest = records.pop() ?? '';
    yield records;
  }
}

export function gitFailure(args: string[], complaint: string): MeshError {
  const advice = FULL_DISK.test(complaint) ? '. Free some disk space, and try again.' : '';
  return new MeshError('git_failed', `git ${args[0]} failed: ${complaint}${advice}`);
}

/** Whether an error's message blames this machine, and says nothing against the objects that were being handled. */
export const isLocalTrouble = (message: string): boolean => FULL_DISK.test(message) || OTHER_TROUBLE.test(message);

export const wasKilled = (message: string): boolean => message.includes('ended by SIG');

/** Resolves with the source's own error, if it had one. */
async function feed({ child }: Running, input: Input = ''): Promise<{ error: unknown } | undefined> {
  if (typeof input === 'string' || input instanceof Promise) {
    try {
      return void child.stdin.write(await input, 'latin1');
    } catch (error) {
      return { error };
    } finally {
      child.stdin.end();
    }
  }
  let failure: { error: unknown } | undefined;
  async function* watched(source: AsyncIterable<Buffer>): AsyncGenerator<Buffer> {
    try {
      for await (const chunk of source) yield chunk;
    } catch (error) {
      failure = { error };
    }
  }
  await pipeline(watched(input), child.stdin).catch(() => {});
  return failure;
}

let checked: Promise<number> | undefined;

/** The x of git 2.x. A failure is not remembered, so that installing git needs no restart. */
export function gitMinorVersion(): Promise<number> {
  checked ??= Git.users('/')
    .line(['version'])
    .then((text) => {
      const [major = 0, minor = 0] = (text.match(/\d+/g) ?? []).map(Number);
      if (major > 2) return Number.POSITIVE_INFINITY;
      if (major === 2 && minor >= OLDEST_MINOR) return minor;
      throw new Error(`found ${text}`);
    })
    .catch((cause: unknown) => {
      checked = undefined;
      const found = cause instanceof MeshError ? 'none on the PATH runs' : messageOf(cause);
      throw new MeshError('git_failed', `${NEED} (${found}). Install it, or pass --no-workspace.`, { cause });
    });
  return checked;
}
