// Reads a tar stream strictly. The tar package decodes each header, but its parser is not used: that one accepts an
// archive cut between entries, and silently misreads long names that hold a newline.
import { Header } from 'tar';
import { MeshError } from '../base/errors.ts';
import { BLOCK, isSize, MOST_METADATA, type Region, readGnuMap, readPaxMap, regionsOf } from './archive-sparse.ts';
import { ByteReader } from './byte-reader.ts';

/** Each chunk costs a trip to zlib's thread, so small files share one. */
export const CHUNK_BYTES = 256 * 1024;

export interface ArchiveEntry {
  type: Header['type'];
  path: string;
  linkpath: string;
  mode: number;
  mtime: Date;
  size: number;
  /** The size of the extended headers in front of it. */
  metadataBytes: number;
  /** To be read to its end before the next entry. */
  content: AsyncIterable<Buffer>;
}

export const badArchive = (reason: string): MeshError =>
  new MeshError('bad_archive', `The archive was refused: ${reason}.`);

/** An entry's name as it may safely appear in a message. */
export const quoted = (path: string): string => JSON.stringify(path.slice(0, 200));

export const paddingAfter = (size: number): number => (BLOCK - (size % BLOCK)) % BLOCK;

export class ArchiveReader {
  readonly #bytes: ByteReader;

  constructor(chunks: AsyncIterator<Buffer>) {
    this.#bytes = new ByteReader(chunks, () => badArchive('it is cut short'));
  }

  /** Gives undefined only once the end marker and the end of the stream have both been seen. */
  async next(): Promise<ArchiveEntry | undefined> {
    const extended = new Map<string, string>();
    for (let metadataBytes = 0; ;) {
      const block = await this.#bytes.read(BLOCK);
      if (isZero(block)) {
        await this.#readEnd();
        return undefined;
      }
      const header = decode(block, extended.get('path'));
      const { type, size = 0 } = header;
      if (!/ExtendedHeader$|^NextFileHasLong/.test(type)) return this.#entry(block, header, extended, metadataBytes);
      metadataBytes += BLOCK + size;
      if (metadataBytes > MOST_METADATA) throw badArchive('an entry has more than 1 MiB of headers');
      const body = (await this.#bytes.read(size + paddingAfter(size))).subarray(0, size);
      if (type === 'NextFileHasLongPath') extended.set('path', untilNul(body.toString()));
      else if (type === 'NextFileHasLongLinkpath') extended.set('linkpath', untilNul(body.toString()));
      else if (type !== 'GlobalExtendedHeader') readPaxRecords(body, extended);
    }
  }

  async #entry(
    block: Buffer,
    header: Header,
    extended: Map<string, string>,
    metadataBytes: number,
  ): Promise<ArchiveEntry> {
    const path = extended.get('GNU.sparse.name') ?? extended.get('path') ?? untilNul(header.path ?? '');
    const linkpath = extended.get('linkpath') ?? untilNul(header.linkpath ?? '');
    const size = Number(extended.get('size') ?? header.size ?? 0);
    if (!isSize(size)) throw badArchive(`${quoted(path)} has no valid size`);
    if (/[\0\uFFFD]/.test(path + linkpath)) throw badArchive(`the name or target of ${quoted(path)} is not UTF-8 text`);
    const mtime = new Date(Number(extended.get('mtime')) * 1000 || (header.mtime ?? 0));
    const entry = { type: header.type, mode: header.mode ?? 0, path, linkpath, mtime, metadataBytes };
    const sparse = header.type === 'SparseFile' || extended.keys().some((key) => key.startsWith('GNU.sparse.'));
    if (!sparse) return { ...entry, size, content: this.#content(size) };
    const map =
      header.type === 'SparseFile'
        ? await readGnuMap(this.#bytes, block, size)
        : extended.get('GNU.sparse.major') === '1'
          ? await readPaxMap(this.#bytes, Number(extended.get('GNU.sparse.realsize')), size)
          : undefined;
    const regions = map && regionsOf(map);
    if (!regions) throw badArchive(`${quoted(path)} has a damaged sparse map, or an old one. Pack it without --sparse`);
    const { fullSize, mapBytes } = map;
    const content = this.#sparseContent(regions, size);
    return { ...entry, size: fullSize, metadataBytes: metadataBytes + mapBytes, content };
  }

  async *#content(size: number, padding = paddingAfter(size)): AsyncGenerator<Buffer> {
    for (let left = size; left > 0;) {
      const piece = await this.#bytes.readUpTo(left);
      left -= piece.length;
      yield piece;
    }
    await this.#bytes.read(padding);
  }

  async *#sparseContent(regions: Region[], stored: number): AsyncGenerator<Buffer> {
    for (const { hole, size } of regions) {
      for (let left = hole; left > 0; left -= CHUNK_BYTES) yield Buffer.alloc(Math.min(left, CHUNK_BYTES));
      yield* this.#content(size, 0);
    }
    await this.#bytes.read(paddingAfter(stored));
  }

  async #readEnd(): Promise<void> {
    let piece = await this.#bytes.read(BLOCK);
    for (let bytes = 0; isZero(piece) && bytes <= MOST_METADATA; bytes += piece.length) {
      if (!(await this.#bytes.hasMore())) return;
      piece = await this.#bytes.readUpTo(MOST_METADATA);
    }
    throw badArchive('it goes on after its end marker');
  }
}

const isZero = (bytes: Buffer): boolean => bytes.every((byte) => byte === 0);
const untilNul = (text: string): string => text.replace(/\0.*/s, '');

function decode(block: Buffer, path?: string): Header {
  try {
    // Given no name, Header would take a file whose long name was cut just after a slash for an empty directory.
    const header = new Header(block, 0, { path });
    if (header.cksumValid) return header;
  } catch {
    // A malformed number is the same fault as a wrong checksum.
  }
  throw badArchive('it is damaged, or is not a tar archive');
}

/** Each record is `LENGTH key=value\n`, where LENGTH counts the whole record in bytes. */
function readPaxRecords(body: Buffer, records: Map<string, string>): void {
  for (let start = 0; start < body.length;) {
    const end = start + Number.parseInt(body.toString('latin1', start, start + 10), 10);
    const [, key, value = ''] = /^\d+ ([^=]+)=(.*)\n$/s.exec(body.toString('utf8', start, end)) ?? [];
    if (!key || end > body.length) throw badArchive('it has a damaged extended header');
    records.set(key, value);
    start = end;
  }
}
