// The tar.gz archives that callers hand over by URL, and get back the same way.
import { createReadStream } from 'node:fs';
import { open, readdir, rm } from 'node:fs/promises';
import { join } from 'node:path';
import { PassThrough } from 'node:stream';
import { pipeline } from 'node:stream/promises';
import { createGunzip, createGzip } from 'node:zlib';
import { errnoOf, MeshError, messageOf } from '../base/errors.ts';
import type { Limits } from '../config/schema.ts';
import { ArchiveBudget } from './archive-budget.ts';
import { ArchiveExtractor } from './archive-extractor.ts';
import { ArchiveReader, badArchive, CHUNK_BYTES } from './archive-reader.ts';
import { BLOCK } from './archive-sparse.ts';
import { tarOf } from './archive-writer.ts';

const MAGIC_AT = 257;
const GZIP_FIRST_BYTE = 0x1f;

async function isPlainTar(file: string): Promise<boolean> {
  await using handle = await open(file);
  const { buffer } = await handle.read(Buffer.alloc(BLOCK));
  return buffer.toString('latin1', MAGIC_AT, MAGIC_AT + 5) === 'ustar' && buffer[0] !== GZIP_FIRST_BYTE;
}

/** `directory` exists and is empty, and is left empty if this fails. */
export async function unpackArchive(
  file: string,
  directory: string,
  limits: Limits,
  signal: AbortSignal,
): Promise<void> {
  const budget = new ArchiveBudget(limits, signal);
  const extractor = new ArchiveExtractor(directory, budget);
  // `git archive` writes a plain tar unless told otherwise.
  const gunzip = (await isPlainTar(file)) ? new PassThrough() : createGunzip({ chunkSize: CHUNK_BYTES });
  // Not pipeline(): on an error it returns while its last stage may still be writing files.
  const source = createReadStream(file, { signal }).on('error', (error) => gunzip.destroy(error));
  const reader = new ArchiveReader(source.pipe(gunzip)[Symbol.asyncIterator]());
  try {
    for (let entry = await reader.next(); entry; entry = await reader.next()) {
      await extractor.add(entry);
      await budget.breathe();
    }
    await extractor.finish();
  } catch (error) {
    for (const name of await readdir(directory)) await rm(join(directory, name), { recursive: true });
    signal.throwIfAborted();
    if (errnoOf(error) === 'Z_BUF_ERROR') throw badArchive('it is cut short');
    throw errnoOf(error)?.startsWith('Z_')
      ? badArchive(`it is damaged, or is neither tar nor tar.gz (${messageOf(error)})`)
      : error;
  } finally {
    source.destroy();
    gunzip.destroy();
  }
}

/** Links stay links, and FIFOs and sockets are left out. `file` lies outside `directory`, and is whole or absent. */
export async function packArchive(directory: string, file: string, limits: Limits): Promise<void> {
  const output = await open(file, 'w', 0o600);
  try {
    const tar = tarOf(directory, new ArchiveBudget(limits));
    await pipeline(tar, createGzip({ chunkSize: CHUNK_BYTES }), output.createWriteStream());
  } catch (error) {
    await rm(file, { force: true });
    if (error instanceof MeshError) throw error;
    throw new MeshError('bad_result', `The result could not be packed: ${messageOf(error)}.`, { cause: error });
  }
}
