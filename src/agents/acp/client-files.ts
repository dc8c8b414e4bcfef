// ACP's file calls. They run in the node, outside the sandbox, while the agent may be swapping links under them.
import { execFile } from 'node:child_process';
import { constants } from 'node:fs';
import { type FileHandle, mkdir, open, readlink } from 'node:fs/promises';
import { isAbsolute, join, relative, resolve } from 'node:path';
import { buffer } from 'node:stream/consumers';
import { promisify } from 'node:util';
import type { ReadTextFileRequest, ReadTextFileResponse, WriteTextFileRequest } from '@agentclientprotocol/sdk';
import { errnoOf, MeshError } from '../../base/errors.ts';
import { inspectDisk, isWithin, realPath } from '../../policy/paths.ts';

const { O_CREAT, O_DIRECTORY, O_NOCTTY, O_NOFOLLOW, O_NONBLOCK, O_RDONLY, O_WRONLY } = constants;
const LINUX = process.platform === 'linux';
/** macOS cannot name a file through a directory's descriptor, but it can refuse a link anywhere in a path. */
const O_NOFOLLOW_ANY = 0x2000_0000;
const NO_LINKS = LINUX ? O_NOFOLLOW : O_NOFOLLOW_ANY;

/** `root` must be a real path: one that has become a link is refused. A missing file is `not_found`. */
export async function readTextFile(
  root: string,
  params: ReadTextFileRequest,
  maxBytes: number,
): Promise<ReadTextFileResponse> {
  const file = await openInside(root, params.path, O_RDONLY);
  try {
    // The size is not trusted, since the file may grow: one byte past the limit is read instead.
    const bytes = await buffer(file.createReadStream({ end: maxBytes, autoClose: false }));
    if (bytes.length > maxBytes) {
      throw new MeshError('too_large', `${params.path} is larger than limits.agent_frame (${maxBytes} bytes)`);
    }
    const text = bytes.toString();
    const start = skipLines(text, 0, (params.line ?? 1) - 1);
    return { content: text.slice(start, skipLines(text, start, params.limit ?? Number.POSITIVE_INFINITY)) };
  } finally {
    await file.close();
  }
}

/** Makes the directories that are missing. `root` must be a real path. */
export async function writeTextFile(root: string, params: WriteTextFileRequest): Promise<void> {
  const file = await openInside(root, params.path, O_WRONLY | O_CREAT);
  try {
    if ((await file.stat()).nlink > 1)
      throw refusal(params.path, 'has another hard link, which may be outside the workspace');
    await file.writeFile(params.content);
    await file.truncate(Buffer.byteLength(params.content));
  } finally {
    await file.close();
  }
}

function skipLines(text: string, from: number, count: number): number {
  let at = from;
  for (let line = 0; line < count && at < text.length; line++) at = text.indexOf('\n', at) + 1 || text.length;
  return at;
}

const refusal = (path: string, why: string) => new MeshError('forbidden', `${JSON.stringify(path)} ${why}`);

export async function openInside(root: string, path: string, flags: number): Promise<FileHandle> {
  const real = isAbsolute(path) && !path.includes('\0') ? realPath(path, inspectDisk) : '';
  if (!isWithin(real, resolve(root))) throw refusal(path, `is not an absolute path inside the workspace, ${root}`);
  try {
    // O_NONBLOCK keeps a FIFO from holding the call, and one of the node's few file threads, for ever.
    const file = await descend(resolve(root), relative(root, real).split('/'), flags | O_NONBLOCK | O_NOCTTY);
    if ((await file.stat()).isFile()) return file;
    await file.close();
    throw refusal(path, 'is not a regular file');
  } catch (error) {
    const code = errnoOf(error);
    if (error instanceof MeshError) throw error;
    if (code === 'ENOENT') throw new MeshError('not_found', `${JSON.stringify(path)} does not exist`);
    if (!/^E(LOOP|NOTDIR|ISDIR|NXIO|ACCES|PERM|ROFS|NAMETOOLONG)$/.test(code ?? '')) throw error;
    throw refusal(path, `cannot be opened as a regular file inside the workspace (${code})`);
  }
}

/** Opens each name from the directory before it and follows no link, so a link that appears meanwhile is an error. */
async function descend(root: string, names: string[], flags: number): Promise<FileHandle> {
  let directory = await open(root, O_RDONLY | O_DIRECTORY | NO_LINKS);
  let reached = root;
  const held = () => (LINUX ? `/proc/self/fd/${directory.fd}` : reached);
  try {
    for (const [index, name] of names.entries()) {
      if (LINUX && (await readlink(held())) !== reached) throw refusal(reached, 'has moved, or lies behind a link');
      if (index === names.length - 1) break;
      if (flags & O_CREAT) await makeDirectory(held(), name);
      const parent = directory;
      directory = await open(`${held()}/${name}`, O_RDONLY | O_DIRECTORY | NO_LINKS);
      reached = join(reached, name);
      await parent.close();
    }
    return await open(`${held()}/${names.at(-1)}`, flags | NO_LINKS);
  } finally {
    await directory.close();
  }
}

async function makeDirectory(parent: string, name: string): Promise<void> {
  if (inspectDisk(`${parent}/${name}`) === 'directory') return;
  // macOS has no such flag for mkdir. A child's working directory cannot be swapped once the child has checked it.
  const script = '[ "$(pwd -P)" = "$1" ] && exec /bin/mkdir -- "$2"';
  const making = LINUX
    ? mkdir(`${parent}/${name}`)
    : promisify(execFile)('/bin/sh', ['-c', script, 'sh', parent, name], { cwd: parent });
  await making.catch((error) => {
    // Whatever is there instead, the open that follows judges it.
    if (LINUX && errnoOf(error) !== 'EEXIST') throw error;
  });
}
