// Node gives a child sockets for its stdio. `echo > /dev/stderr` fails on a socket, and what the child left unread goes
// with it. These are real pipes.
import { execFile } from 'node:child_process';
import { closeSync, constants, mkdtempSync, openSync, rmSync } from 'node:fs';
import { Socket } from 'node:net';
import { join } from 'node:path';
import type { Readable } from 'node:stream';
import { promisify } from 'node:util';
import { CountedInput } from './counted-input.ts';

const { O_RDONLY, O_WRONLY, O_NONBLOCK } = constants;

export interface Pipes {
  input: CountedInput | undefined;
  stdout: Readable;
  stderr: Readable;
}

/** `start` must hand `stdio` to its process before it returns. Input that is not counted is left to Node. */
export async function withPipes<T>(
  { nodeHome, countsInput }: { nodeHome: string; countsInput?: boolean | undefined },
  start: (stdio: (number | 'pipe')[], pipes: Pipes) => Promise<T>,
): Promise<T> {
  const directory = mkdtempSync(join(nodeHome, 'pipes-'));
  const open = (name: string, flags: number): number => openSync(join(directory, name), flags);
  const theirs: number[] = [];
  const openInput = (): CountedInput => {
    const input = new CountedInput(open('in', O_RDONLY | O_NONBLOCK), open('in', O_WRONLY | O_NONBLOCK));
    theirs.push(open('in', O_RDONLY));
    return input;
  };
  const openOutput = (name: string): Readable => {
    const fd = open(name, O_RDONLY | O_NONBLOCK);
    theirs.push(open(name, O_WRONLY));
    return new Socket({ fd, readable: true, writable: false });
  };
  let input: CountedInput | undefined;
  try {
    const env = { PATH: `/usr/bin:/bin:${process.env.PATH}` };
    await promisify(execFile)('mkfifo', ['-m', '600', 'in', 'out', 'errors'], { cwd: directory, env });
    input = countsInput ? openInput() : undefined;
    const pipes = { input, stdout: openOutput('out'), stderr: openOutput('errors') };
    return start(input ? theirs : ['pipe', ...theirs], pipes).catch((error) => {
      void input?.close();
      throw error;
    });
  } catch (error) {
    void input?.close();
    throw error;
  } finally {
    for (const descriptor of theirs) closeSync(descriptor);
    rmSync(directory, { recursive: true, force: true });
  }
}
