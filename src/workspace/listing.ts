// Lists of paths that may be as long as the tree, kept in files so that memory stays flat.
import { appendFileSync, closeSync, createReadStream, openSync, readSync, renameSync } from 'node:fs';
import { MeshError } from '../base/errors.ts';
import { statOf } from './disk.ts';
import { splitRecords } from './git.ts';

const CHUNK = 65_536;
/** Two readings of one time, in milliseconds, differ by less than this. */
export const ROUNDING_MS = 0.001;
const LONGEST_TREE_NOTE = 80;

/** A list that is written once and then read. */
export class Spool {
  count = 0;
  #pending = '';

  constructor(readonly file: string) {}

  add(path: string): void {
    this.count += 1;
    this.#pending += `${path}\0`;
    if (this.#pending.length > CHUNK) this.#flush();
  }

  bytes(): AsyncIterable<Buffer> {
    this.#flush();
    return createReadStream(this.file);
  }

  batches(): AsyncIterable<string[]> {
    return splitRecords(this.bytes());
  }

  moveTo(file: string): void {
    this.#flush();
    renameSync(this.file, file);
  }

  #flush(): void {
    appendFileSync(this.file, this.#pending, 'latin1');
    this.#pending = '';
  }
}

/** Steps through a file of paths in git's order. Reads are synchronous: the file was just written. */
export abstract class Listing {
  /** Undefined at the end. */
  path: string | undefined;
  protected text = '';
  protected offset = 0;
  #descriptor: number | undefined;
  readonly #chunk = Buffer.allocUnsafe(CHUNK);

  constructor(file: string | undefined) {
    if (file && statOf(file)) this.#descriptor = openSync(file, 'r');
  }

  abstract advance(): void;

  close(): void {
    if (this.#descriptor !== undefined) closeSync(this.#descriptor);
    this.#descriptor = undefined;
  }

  /** Reads on until there is a NUL at least `skip` bytes ahead, and returns its place; -1 if the file ends first. */
  protected nextNul(skip: number): number {
    for (;;) {
      const found = this.text.indexOf('\0', this.offset + skip);
      if (found >= 0 || this.#descriptor === undefined) return found;
      const length = readSync(this.#descriptor, this.#chunk);
      if (length === 0) this.close();
      this.text = this.text.slice(this.offset) + this.#chunk.toString('latin1', 0, length);
      this.offset = 0;
    }
  }
}

/** The output of `ls-files -z`. With no file, an empty list. */
export class PathListing extends Listing {
  constructor(file?: string) {
    super(file);
    this.advance();
  }

  advance(): void {
    const end = this.nextNul(0);
    this.path = end < 0 ? undefined : this.text.slice(this.offset, end);
    this.offset = end + 1;
  }
}

/**
 * One of the node's own index files, always version 2 (see gitformat-index). Reading it here spares a process, and
 * gives each file's size, which no plumbing command prints without looking at every object.
 */
export class IndexListing extends Listing {
  size = 0;
  inode = 0;
  /** The file's ctime, in milliseconds. */
  changed = 0;
  #left = 0;
  readonly #nameAt: number;

  constructor(
    file: string,
    private readonly idLength: number,
  ) {
    super(file);
    this.#nameAt = 40 + idLength / 2 + 2;
    if (this.nextNul(0) >= 0) {
      if (!this.text.startsWith('DIRC\0\0\0\x02')) {
        this.close();
        throw new MeshError('damaged_state', `${file} is damaged. Delete it and try again.`);
      }
      this.#left = this.#numberAt(8);
      this.offset = 12;
    }
    this.advance();
  }

  advance(): void {
    const end = this.#left-- > 0 ? this.nextNul(this.#nameAt) : -1;
    this.path = end < 0 ? undefined : this.text.slice(this.offset + this.#nameAt, end);
    if (end < 0) return;
    this.changed = this.#numberAt(this.offset) * 1000 + this.#numberAt(this.offset + 4) / 1e6;
    this.inode = this.#numberAt(this.offset + 20);
    this.size = this.#numberAt(this.offset + 36);
    const padded = (end - this.offset + 8) & ~7;
    // The padding is all NULs, so this loads its last byte.
    this.nextNul(padded - 1);
    this.offset += padded;
  }

  /** After the last path: the id of the tree that the index holds, if git has noted it since the last change. */
  tree(): string | undefined {
    this.nextNul(LONGEST_TREE_NOTE);
    const [, id] =
      /^TREE.{4}\0\d+ \d+\n(.*)/s.exec(this.text.slice(this.offset, this.offset + LONGEST_TREE_NOTE)) ?? [];
    return id && Buffer.from(id, 'latin1').toString('hex', 0, this.idLength / 2);
  }

  #numberAt(at: number): number {
    let value = 0;
    for (let place = 0; place < 4; place++) value = value * 256 + this.text.charCodeAt(at + place);
    return value;
  }
}
