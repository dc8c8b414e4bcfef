import { createHash, type Hash } from 'node:crypto';
import { createReadStream, type Stats } from 'node:fs';
import { link, lstat, open, rename, rm, statfs, utimes, writeFile } from 'node:fs/promises';
import { dirname } from 'node:path';
import type { Readable } from 'node:stream';
import { errnoOf, MeshError } from '../base/errors.ts';
import type { SlotFile } from '../workspace/slot-files.ts';
import type { PartialFiles } from './partial-files.ts';
import { sized } from './terminal.ts';

// To ask the disk for room costs more than such a file would waste.
const SMALL_FILE = 1 << 20;

export type Outcome = 'copied' | 'already here' | 'in the way' | 'changing';

export interface Source {
  /** The file from `offset` on, followed by the SHA-256 of the whole of it. */
  open(offset: number): Promise<Readable>;
  onBytes(count: number): void;
}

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

async function isSame(target: string, local: Stats, file: SlotFile, source: Source): Promise<boolean> {
  if (!local.isFile() || local.size !== file.bytes) return false;
  if (Math.abs(local.mtimeMs - file.modified) < 1) return true;
  const [own, theirs]: [Hash, Buffer[]] = [await hashOf(target), []];
  for await (const chunk of untilCut(await source.open(file.bytes))) theirs.push(chunk);
  return own.digest().equals(Buffer.concat(theirs));
}

async function checkRoom(directory: string, needed: number): Promise<void> {
  const { blocks, bavail, bsize } = await statfs(directory);
  // Some network file systems give no figures.
  if (blocks === 0 || bavail * bsize >= needed) return;
  const advice = 'Make room, or use --to DIR';
  throw new MeshError('too_large', `it needs ${sized(needed)} and the disk has ${sized(bavail * bsize)}. ${advice}`);
}

/** Adds the rest to the partial file, and says whether all of it is what the executor holds. */
async function complete(part: string, file: SlotFile, source: Source): Promise<boolean> {
  await using handle = await open(part, 'a', file.executable ? 0o777 : 0o666);
  let { size } = await handle.stat();
  try {
    if (size > file.bytes) return false;
    if (file.bytes > SMALL_FILE) await checkRoom(dirname(part), file.bytes - size);
    const hash = size > 0 ? await hashOf(part) : createHash('sha256');
    const stream = await source.open(size);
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
  } catch (error) {
    if (size === 0) await rm(part);
    throw error;
  }
}

/** Unlike a plain rename, this fails with EEXIST if a file of that name has appeared meanwhile. */
async function place(part: string, target: string): Promise<void> {
  try {
    await link(part, target);
  } catch {
    // exFAT and many network disks have no hard links, so there the name is taken first.
    await writeFile(target, '', { flag: 'wx' });
    await rename(part, target);
  }
}

/** Never over a local file. After a cut, calling it again goes on from where it was. */
export async function download(file: SlotFile, target: string, parts: PartialFiles, source: Source): Promise<Outcome> {
  const local = await lstat(target).catch(() => undefined);
  if (local) return (await isSame(target, local, file, source)) ? 'already here' : 'in the way';
  let part: string | undefined;
  let outcome: Outcome = 'changing';
  try {
    part = await parts.claim(target);
    if (await complete(part, file, source)) {
      await utimes(part, new Date(), file.modified / 1000);
      await place(part, target);
      outcome = 'copied';
    }
  } catch (error) {
    if (errnoOf(error) !== 'EEXIST' && errnoOf(error) !== 'ENOTDIR') throw error;
    const rival = await lstat(target).catch(() => undefined);
    outcome = rival && (await isSame(target, rival, file, source)) ? 'already here' : 'in the way';
  }
  if (part) await rm(part, { force: true });
  return outcome;
}
