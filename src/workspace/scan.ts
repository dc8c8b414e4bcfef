// Brings one of the node's index files up to date with a directory, and writes it as a tree.
import { linkSync } from 'node:fs';
import { join } from 'node:path';
import { type ErrorCode, MeshError } from '../base/errors.ts';
import type { Limits } from '../config/schema.ts';
import { pacer, statOf, unlock } from './disk.ts';
import { type Git, gitFailure, gitMinorVersion, type Input } from './git.ts';
import { hidesEdit, postdate, unsettledSince } from './index-date.ts';
import { IndexListing, Spool } from './listing.ts';
import { isIncompressible } from './local-file.ts';
import type { Departures } from './moves.ts';
import { bytesOf, named, onDisk } from './paths.ts';
import { checkTotals, type Totals } from './quota.ts';
import type { Store } from './store.ts';
import { summaryOf } from './summary.ts';
import { Touched } from './touched.ts';

/** From this many changed files, one pack is cheaper than an object file for each. */
const BULK_FILES = 200;
/** Older versions would write a pack for each file. */
const BULK_SINCE_MINOR = 38;
/** Git looks through all that it has put in a pack before it adds to it, so the time grows with the square. */
const FILES_A_PACK = 16_384;
const LARGE_FILE = 8 << 20;

export interface ScanOptions {
  store: Store;
  root: string;
  /** It is left as it is: the scan works on a link to it, in `scratch`. */
  index: string;
  scratch: string;
  limits: Limits;
  /** In a slot the node may change a file's permissions to read it, and a refusal is the result's. */
  isSlot: boolean;
  /** Says that a changed file is to stay as the index has it. */
  withholds?: ((path: string, size: number) => Promise<boolean>) | undefined;
  /** Gives files to add that the walk has passed over, once it is known which have gone. */
  moved?: (departures: Departures) => AsyncIterable<string>;
}

export class Scan {
  readonly git: Git;
  readonly index: string;
  readonly #indexed: IndexListing;
  readonly #gone: Spool;
  readonly #changed: Spool;
  readonly #departures: Departures = new Map();
  readonly #touched: Touched | undefined;
  readonly #unsettled: number;
  #files = 0;
  #inHistory = 0;

  constructor(private readonly options: ScanOptions) {
    const { store, root, index, scratch } = options;
    this.index = join(scratch, 'index');
    // A link keeps the index's date, by which git knows which files to look at twice; git never writes in place.
    if (statOf(index)) linkSync(index, this.index);
    this.git = store.git.inTree(root, this.index);
    this.#indexed = new IndexListing(index, store.idLength);
    this.#unsettled = unsettledSince(index);
    this.#gone = new Spool(join(scratch, 'gone'));
    this.#changed = new Spool(join(scratch, 'changed'));
    if (this.#indexed.path !== undefined) this.#touched = new Touched(this.git, join(scratch, 'touched'));
  }

  /** Call this on removing a FIFO, which git may have opened. */
  async restart(): Promise<void> {
    await this.#touched?.stop();
  }

  /**
   * Takes the tree's files in git's order. One is left out unless `admit` agrees, which is told its date in the index.
   */
  add(path: string, admit?: (path: string, indexedAt?: number) => boolean, inHistory = false): void {
    const indexed = this.#indexed;
    for (; indexed.path !== undefined && indexed.path < path; indexed.advance()) this.#miss(indexed.path);
    if (admit && !admit(path, indexed.path === path ? indexed.changed : undefined)) return;
    if (indexed.path === path) {
      if (indexed.changed >= this.#unsettled && hidesEdit(this.options.root, path, indexed)) {
        this.#gone.add(path);
        this.#changed.add(path);
      }
      indexed.advance();
    } else {
      this.#changed.add(path);
      if (inHistory) this.#inHistory += 1;
    }
    if (++this.#files > this.options.limits.workspace_files)
      checkTotals({ files: this.#files, bytes: 0 }, this.options.limits);
  }

  /** Runs `walk`, which calls `add`, and then stores whatever changed. */
  async run(walk: () => Promise<void>): Promise<Totals & { tree: string }> {
    const { store, limits } = this.options;
    const indexed = this.#indexed;
    try {
      await walk();
      for (; indexed.path !== undefined; indexed.advance()) this.#miss(indexed.path);
      for await (const path of this.options.moved?.(this.#departures) ?? []) this.#changed.add(path);
    } catch (error) {
      await this.restart();
      throw error;
    } finally {
      indexed.close();
    }
    // These go first: git dies on an entry that is now a directory, a FIFO or beyond a symlink.
    if (this.#gone.count > 0) {
      await this.restart();
      await this.#update(this.git, ['--force-remove'], this.#gone.bytes());
    }
    for await (const paths of (await this.#touched?.batches()) ?? []) {
      for (const path of paths) this.#changed.add(path);
    }
    if (this.#changed.count > 0) await this.#store();
    const { files, bytes, tree } = await summaryOf(new IndexListing(this.index, store.idLength));
    checkTotals({ files, bytes }, limits);
    return { files, bytes, tree: tree ?? (await this.#writeTree()) };
  }

  /** `path` is the index's current entry. */
  #miss(path: string): void {
    this.#gone.add(path);
    if (this.options.moved) this.#departures.set(this.#indexed.inode, this.#indexed.changed);
  }

  async #writeTree(): Promise<string> {
    // Else each directory that changed waits for the disk by itself.
    return this.git.with({}, ...((await this.#isBulk()) ? ['core.fsyncMethod=batch'] : [])).line(['write-tree']);
  }

  async #isBulk(): Promise<boolean> {
    return this.#changed.count >= BULK_FILES && (await gitMinorVersion()) >= BULK_SINCE_MINOR;
  }

  /** Returns git's complaints. */
  async #update(git: Git, flags: string[], paths: Input): Promise<string> {
    const command = ['update-index', '-z', ...flags, '--stdin'];
    const { code, complaint } = await git.attempt(command, paths);
    if (code !== 0) throw gitFailure(command, complaint);
    // A slot stands still during its scan, and the index that git has just written is then thrown away.
    if (this.options.isSlot && statOf(this.index)?.nlink === 1) postdate(this.index, Date.now());
    return complaint;
  }

  async #store(): Promise<void> {
    const { root, scratch, limits, isSlot, withholds } = this.options;
    const packs: Spool[] = [];
    const pace = pacer();
    let bytes = 0;
    let dense = 0;
    for await (const paths of this.#changed.batches()) {
      for (const path of paths) {
        const file = onDisk(root, path);
        const stat = statOf(file);
        bytes += stat?.size ?? 0;
        if (isSlot && stat && !(stat.mode & 0o400)) await unlock(file, stat);
        if (stat?.isFile() && (await withholds?.(path, stat.size))) continue;
        if ((packs.at(-1)?.count ?? FILES_A_PACK) === FILES_A_PACK)
          packs.push(new Spool(join(scratch, `pack-${packs.length}`)));
        packs.at(-1)?.add(path);
        if (stat?.isFile() && stat.size > LARGE_FILE && (await isIncompressible(file, stat.size))) dense += stat.size;
      }
      checkTotals({ files: 0, bytes }, limits);
      await pace();
    }
    // Writing straight to a pack compresses even the files that turn out to be stored already.
    const how = this.#inHistory > this.#changed.count * 0.8 ? 'core.fsyncMethod=batch' : 'core.bigFileThreshold=1';
    const isBulk = await this.#isBulk();
    // Deflating video or a model's weights gains nothing, and is most of the cost of sending them.
    const git = this.git.with({}, ...(isBulk ? [how] : []), ...(dense > bytes * 0.9 ? ['core.compression=0'] : []));
    let complaint = '';
    for (const paths of packs)
      complaint += `${await this.#update(git, ['--add', '--remove', '--replace'], paths.bytes())}\n`;
    const skipped = [...complaint.matchAll(/^Ignoring path (.*)$/gm)].map(([, path = '']) => bytesOf(path));
    if (skipped.length > 0) {
      const refusal: ErrorCode = isSlot ? 'bad_result' : 'bad_workspace';
      throw new MeshError(
        refusal,
        `Git refuses ${named(skipped)} as unsafe, as it does any spelling of .git. Rename or ignore it.`,
      );
    }
  }
}
