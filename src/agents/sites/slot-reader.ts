import { createHash } from 'node:crypto';
import { constants, type FileHandle } from 'node:fs/promises';
import { join } from 'node:path';
import { Readable } from 'node:stream';
import { failureOf, MeshError } from '../../base/errors.ts';
import type { FileRange } from '../../tasks/runner.ts';
import { openInside } from '../acp/client-files.ts';

const CHUNK_BYTES = 1 << 20;

async function* firstBytes(file: FileHandle, bytes: number): AsyncGenerator<Buffer> {
  if (bytes > 0)
    yield* file.createReadStream({ start: 0, end: bytes - 1, highWaterMark: CHUNK_BYTES, autoClose: false });
}

/**
 * The file's first `bytes` from `offset` on, then the SHA-256 of all of those first bytes. With it the reader checks
 * what it had from an earlier try too. A log that has only grown passes, and a file rewritten meanwhile does not.
 */
export async function readSlotFile(tree: string, range: FileRange, notAfter: number): Promise<Readable> {
  const { path, offset, bytes } = range;
  const file = await openInside(tree, join(tree, path), constants.O_RDONLY).catch((error) => {
    if (failureOf(error).code !== 'not_found') throw error;
    const why = path.includes('\ufffd') ? 'its name is not UTF-8. Rename it there' : 'it has been deleted meanwhile';
    throw new MeshError('not_found', why);
  });
  const before = await file.stat();
  if (before.ctimeMs > notAfter) {
    await file.close();
    throw new MeshError('not_found', 'a later task has changed it meanwhile');
  }
  async function* chunks(): AsyncGenerator<Buffer> {
    let [hash, position] = [createHash('sha256'), 0];
    for await (const chunk of firstBytes(file, bytes)) {
      hash.update(chunk);
      if (position + chunk.length > offset) yield chunk.subarray(Math.max(0, offset - position));
      position += chunk.length;
    }
    if ((await file.stat()).ctimeMs !== before.ctimeMs) {
      hash = createHash('sha256');
      for await (const chunk of firstBytes(file, bytes)) hash.update(chunk);
    }
    yield hash.digest();
  }
  return Readable.from(chunks(), { objectMode: false }).once('close', () => void file.close());
}
