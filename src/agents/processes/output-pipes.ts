// Node gives a child sockets for its output, and `echo > /dev/stderr` fails on a socket. These are real pipes.
import { execFile } from 'node:child_process';
import { closeSync, constants, mkdtempSync, openSync, rmSync } from 'node:fs';
import { Socket } from 'node:net';
import { join } from 'node:path';
import type { Readable } from 'node:stream';
import { promisify } from 'node:util';

export interface Output {
  stdout: Readable;
  stderr: Readable;
}

/** `start` must hand the two descriptors to its process before it returns. */
export async function withOutputPipes<T>(
  nodeHome: string,
  start: (descriptors: number[], output: Output) => Promise<T>,
): Promise<T> {
  const directory = mkdtempSync(join(nodeHome, 'pipes-'));
  const descriptors: number[] = [];
  const open = (name: string): Readable => {
    const fd = openSync(join(directory, name), constants.O_RDONLY | constants.O_NONBLOCK);
    descriptors.push(openSync(join(directory, name), constants.O_WRONLY));
    return new Socket({ fd, readable: true, writable: false });
  };
  try {
    const env = { PATH: `/usr/bin:/bin:${process.env.PATH}` };
    await promisify(execFile)('mkfifo', ['-m', '600', 'out', 'errors'], { cwd: directory, env });
    return start(descriptors, { stdout: open('out'), stderr: open('errors') });
  } finally {
    for (const descriptor of descriptors) closeSync(descriptor);
    rmSync(directory, { recursive: true, force: true });
  }
}
