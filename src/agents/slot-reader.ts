import { createHash } from 'node:crypto';
import { constants, type FileHandle } from 'node:fs/promises';
import { join } from 'node:path';
import { Readable } from 'node:stream';
import type { FileRange } from '../tasks/runner.ts';
import { openInside } from './client-files.ts';

const CHUNK_BYTES = 1 << 20;

async function* firstBytes(file: FileHandle, bytes: number): AsyncGenerator<Buffer> {
  if (bytes > 0)
    yield* file.createReadStream({ start: 0, end: bytes - 1, highWaterMark: CHUNK_BYTES, autoClose: false });
}

/**
 * The file's first `bytes` from `offset` on, then the SHA-256 of all of those first bytes. With it the reader checks
 * what it had from an earlier try too. A log that has only grown passes, and a file rewritten meanwhile does not.
 */
export async function readSlotFile(tree: string, { path, offset, bytes }: FileRange): Promise<Readable> {
  const file = await openInside(tree, join(tree, path), constants.O_RDONLY);
  async function* chunks(): AsyncGenerator<Buffer> {
    const before = await file.stat();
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
