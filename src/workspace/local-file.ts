// Looks at one path in the user's tree, as git would see it.
import { closeSync, constants, openSync, readSync, type Stats } from 'node:fs';
import { open, readlink } from 'node:fs/promises';
import { deflateRawSync } from 'node:zlib';
import { type Entry, EXECUTABLE, REGULAR, SYMLINK } from './changes.ts';
import { pacer, statInside } from './disk.ts';
import { onDisk } from './paths.ts';
import type { Store } from './store.ts';

const CHUNK = 1 << 20;
const SAMPLE = 32_768;
const READ_ONLY = constants.O_RDONLY | constants.O_NOFOLLOW | constants.O_NONBLOCK;

export interface LocalFile {
  /** Null unless there is a file or a symlink. */
  entry: Entry | null;
  /** Taken before the content was read. */
  stat: Stats | undefined;
}

/** Reads are synchronous, which for a small file is several times cheaper. */
export async function* contentOf(root: string, path: string, size: number): AsyncGenerator<Buffer> {
  const [descriptor, pace] = [openSync(onDisk(root, path), READ_ONLY), pacer()];
  try {
    for (; ; await pace()) {
      const chunk = Buffer.allocUnsafe(Math.min(size + 1, CHUNK));
      const length = readSync(descriptor, chunk);
      if (length === 0) return;
      yield chunk.subarray(0, length);
    }
  } finally {
    closeSync(descriptor);
  }
}

export async function bytesIn(root: string, path: string): Promise<Buffer> {
  const file = await open(onDisk(root, path), READ_ONLY);
  return file.readFile().finally(() => file.close());
}

/** Judges by the middle of the file. */
export async function isIncompressible(path: Buffer, size: number): Promise<boolean> {
  const file = await open(path, READ_ONLY);
  const { buffer } = await file.read(Buffer.alloc(SAMPLE), 0, SAMPLE, Math.floor(size / 2)).finally(() => file.close());
  return deflateRawSync(buffer, { level: 1 }).length > SAMPLE * 0.95;
}

/** Hashes without storing, since the file may be a secret. */
export async function observe(store: Store, root: string, path: string): Promise<LocalFile> {
  const stat = statInside(root, path);
  if (stat?.isSymbolicLink()) {
    const target = await readlink(onDisk(root, path), 'buffer');
    return { stat, entry: { mode: SYMLINK, id: store.hash('blob', target.length).update(target).digest('hex') } };
  }
  if (!stat?.isFile()) return { stat, entry: null };
  const hash = store.hash('blob', stat.size);
  for await (const chunk of contentOf(root, path, stat.size)) hash.update(chunk);
  const mode = stat.mode & 0o100 ? EXECUTABLE : REGULAR;
  return { stat, entry: { mode, id: hash.digest('hex'), permissions: stat.mode & 0o7777 } };
}

export function isUntouched(root: string, path: string, { stat: before }: LocalFile): boolean {
  const now = statInside(root, path);
  return (['ino', 'size', 'mtimeMs', 'ctimeMs', 'mode'] as const).every((field) => now?.[field] === before?.[field]);
}
