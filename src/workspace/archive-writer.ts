// Writes a directory as a tar stream, with names as Python's tarfile and `tar -C directory .` give them.
import {
  type BigIntStats,
  chmodSync,
  closeSync,
  constants,
  lstatSync,
  openSync,
  readdirSync,
  readlinkSync,
  readSync,
} from 'node:fs';
import { join } from 'node:path';
import { Header, type HeaderData, Pax } from 'tar';
import { MeshError } from '../base/errors.ts';
import type { ArchiveBudget } from './archive-budget.ts';
import { CHUNK_BYTES, paddingAfter, quoted } from './archive-reader.ts';
import { BLOCK } from './archive-sparse.ts';

export async function* tarOf(root: string, budget: ArchiveBudget): AsyncGenerator<Buffer> {
  let pieces: Uint8Array[] = [];
  let bytes = 0;
  for (const piece of walk(root, budget)) {
    pieces.push(piece);
    bytes += piece.length;
    await budget.breathe();
    if (bytes < CHUNK_BYTES) continue;
    yield Buffer.concat(pieces);
    [pieces, bytes] = [[], 0];
  }
  yield Buffer.concat([...pieces, Buffer.alloc(2 * BLOCK)]);
}

/** An agent may have locked its own work. What is only read-only stays so. */
function madeReadable(path: string): BigIntStats {
  // Inode numbers can be too large for a plain number to tell apart.
  const stats = lstatSync(path, { bigint: true });
  const [mode, needed] = [Number(stats.mode), stats.isDirectory() ? 0o500 : stats.isFile() ? 0o400 : 0];
  if ((mode & needed) === needed) return stats;
  chmodSync(path, mode | needed | 0o200);
  return lstatSync(path, { bigint: true });
}

function* walk(root: string, budget: ArchiveBudget): Generator<Uint8Array> {
  const firstNames = new Map<string, string>();
  const waiting = ['.'];
  for (let path = waiting.pop(); path !== undefined; path = waiting.pop()) {
    const absolute = join(root, path);
    const stats = madeReadable(absolute);
    // A FIFO or socket has no content, and means nothing on another machine.
    if (!stats.isFile() && !stats.isDirectory() && !stats.isSymbolicLink()) continue;
    const [inode, size] = [`${stats.dev}:${stats.ino}`, Number(stats.size)];
    const firstName = firstNames.get(inode);
    budget.spend(path, stats.isFile() && !firstName ? size : 0, path === '.' ? 0 : 1);
    if (stats.isDirectory()) {
      yield* headers(stats, { type: 'Directory', path: `${path}/` });
      for (const name of readdirSync(absolute).sort().reverse()) waiting.push(`${path}/${name}`);
    } else if (stats.isSymbolicLink()) {
      yield* headers(stats, { type: 'SymbolicLink', path, linkpath: readlinkSync(absolute) });
    } else if (firstName) {
      yield* headers(stats, { type: 'Link', path, linkpath: firstName });
    } else {
      if (stats.nlink > 1) firstNames.set(inode, path);
      yield* headers(stats, { type: 'File', path, size });
      yield* content(absolute, size);
    }
  }
}

function* headers({ mode, mtime }: BigIntStats, fields: HeaderData): Generator<Uint8Array> {
  const block = Buffer.alloc(BLOCK);
  const needsPax = new Header({ size: 0, uid: 0, gid: 0, mode: Number(mode) & 0o777, mtime, ...fields }).encode(block);
  if (needsPax) yield new Pax(fields).encode();
  yield block;
}

function* content(file: string, size: number): Generator<Uint8Array> {
  // A process that the agent left behind may have put a link or a FIFO in the file's place.
  const descriptor = openSync(file, constants.O_RDONLY | constants.O_NOFOLLOW | constants.O_NONBLOCK);
  try {
    for (let left = size; left > 0;) {
      const piece = Buffer.allocUnsafe(Math.min(left, CHUNK_BYTES));
      const read = readSync(descriptor, piece);
      if (read === 0) throw new MeshError('bad_result', `${quoted(file)} shrank while it was being packed.`);
      left -= read;
      yield piece.subarray(0, read);
    }
    yield Buffer.alloc(paddingAfter(size));
  } finally {
    closeSync(descriptor);
  }
}
