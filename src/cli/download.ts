import { createHash, type Hash } from 'node:crypto';
import { createReadStream } from 'node:fs';
import { chmod, link, lstat, mkdir, open, rm, utimes } from 'node:fs/promises';
import { basename, dirname, join } from 'node:path';
import type { Readable } from 'node:stream';
import { errnoOf, MeshError } from '../base/errors.ts';
import type { SlotFile } from '../workspace/slot-files.ts';

export type Outcome = 'copied' | 'already here' | 'in the way' | 'changing';

export interface Source {
  /** The file from `offset` on, followed by the SHA-256 of the whole of it. */
  open(file: SlotFile, offset: number): Promise<Readable>;
  onBytes(count: number): void;
}

/** Keeps a name within the file system's limit, however long the file's own is. */
const partOf = (target: string): string =>
  join(dirname(target), `.${createHash('sha256').update(basename(target)).digest('hex').slice(0, 16)}.part`);

async function* untilCut(stream: Readable): AsyncGenerator<Buffer> {
  try {
    yield* stream;
  } catch {
    throw new MeshError('peer_down', 'The transfer was cut.');
  }
}

async function hashOf(path: string): Promise<Hash> {
  const hash = createHash('sha256');
  for await (const chunk of createReadStream(path, { highWaterMark: 1 << 20 })) hash.update(chunk);
  return hash;
}

/** Adds the rest to the partial file, and says whether all of it is what the executor holds. */
async function complete(part: string, file: SlotFile, source: Source): Promise<boolean> {
  const handle = await open(part, 'a');
  try {
    let { size } = await handle.stat();
    if (size > file.bytes) return false;
    const [hash, stream] = [await hashOf(part), await source.open(file, size)];
    let digest = Buffer.alloc(0);
    source.onBytes(size);
    for await (const chunk of untilCut(stream)) {
      const content = chunk.subarray(0, file.bytes - size);
      digest = Buffer.concat([digest, chunk.subarray(content.length)]);
      hash.update(content);
      await handle.appendFile(content);
      size += content.length;
      source.onBytes(size);
    }
    await handle.sync();
    return hash.digest().equals(digest);
  } finally {
    await handle.close();
  }
}

/** Never over a local file. After a cut, calling it again goes on from where it was. */
export async function download(file: SlotFile, directory: string, source: Source): Promise<Outcome> {
  const target = join(directory, file.path);
  const part = partOf(target);
  try {
    await mkdir(dirname(target), { recursive: true });
    const local = await lstat(target).catch(() => undefined);
    if (local)
      return local.size === file.bytes && Math.abs(local.mtimeMs - file.modified) < 1 ? 'already here' : 'in the way';
    if (!(await complete(part, file, source))) return await rm(part).then(() => 'changing');
    if (file.executable) await chmod(part, (await lstat(part)).mode | 0o100);
    await utimes(part, new Date(), file.modified / 1000);
    // Unlike a rename, this fails if a file of that name has appeared meanwhile.
    await link(part, target).finally(() => rm(part));
    return 'copied';
  } catch (error) {
    if (errnoOf(error) === 'EEXIST' || errnoOf(error) === 'ENOTDIR') return 'in the way';
    throw error;
  }
}
