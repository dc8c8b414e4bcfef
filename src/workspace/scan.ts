// Brings one of the node's index files up to date with a directory, and writes it as a tree.
import { join } from 'node:path';
import { type ErrorCode, MeshError } from '../base/errors.ts';
import type { Limits } from '../config/schema.ts';
import { pacer, statOf, unlock } from './disk.ts';
import { type Git, gitFailure, gitMinorVersion } from './git.ts';
import { IndexListing, Spool } from './listing.ts';
import { isIncompressible } from './local-file.ts';
import { bytesOf, named, onDisk } from './paths.ts';
import { checkTotals, type Totals } from './quota.ts';
import type { Store } from './store.ts';
import { Touched } from './touched.ts';

/** From this many changed files, one pack is cheaper than an object file for each. */
const BULK_FILES = 200;
/** Older versions would write a pack for each file. */
const BULK_SINCE_MINOR = 38;
const LARGE_FILE = 8 << 20;

export interface ScanOptions {
  store: Store;
  root: string;
  index: string;
  scratch: string;
  limits: Limits;
  /** In a slot the node may change a file's permissions to read it, and a refusal is the result's. */
  isSlot: boolean;
}

export class Scan {
  readonly git: Git;
  readonly #indexed: IndexListing;
  readonly #gone: Spool;
  readonly #changed: Spool;
  readonly #touched: Touched | undefined;
  #files = 0;
  #inHistory = 0;

  constructor(private readonly options: ScanOptions) {
    const { store, root, index, scratch } = options;
    // A slot's scan uses its index once, so only the objects need reach the disk.
    this.git = (options.isSlot ? store.git.with({}, 'core.fsync=loose-object') : store.git).inTree(root, index);
    this.#indexed = new IndexListing(index, store.idLength);
    this.#gone = new Spool(join(scratch, 'gone'));
    this.#changed = new Spool(join(scratch, 'changed'));
    if (this.#indexed.path !== undefined) this.#touched = new Touched(this.git, join(scratch, 'touched'));
  }

  /** Call this on removing a FIFO, which git may have opened. */
  async restart(): Promise<void> {
    await this.#touched?.stop();
  }

  /** Takes the tree's files in git's order. One is left out unless `admit` agrees, which is told its date in the index. */
  add(path: string, admit?: (path: string, indexedAt?: number) => boolean, inHistory = false): void {
    const indexed = this.#indexed;
    for (; indexed.path !== undefined && indexed.path < path; indexed.advance()) this.#gone.add(indexed.path);
    if (admit && !admit(path, indexed.path === path ? indexed.changed : undefined)) return;
    if (indexed.path === path) indexed.advance();
    else {
      this.#changed.add(path);
      if (inHistory) this.#inHistory += 1;
    }
    if (++this.#files > this.options.limits.workspace_files)
      checkTotals({ files: this.#files, bytes: 0 }, this.options.limits);
  }

  /** Runs `walk`, which calls `add`, and then stores whatever changed. */
  async run(walk: () => Promise<void>): Promise<Totals> {
    const { store, index, limits } = this.options;
    const indexed = this.#indexed;
    try {
      await walk();
      for (; indexed.path !== undefined; indexed.advance()) this.#gone.add(indexed.path);
    } catch (error) {
      await this.restart();
      throw error;
    } finally {
      indexed.close();
    }
    // These go first: git dies on an entry that is now a directory, a FIFO or beyond a symlink.
    if (this.#gone.count > 0) {
      await this.restart();
      await this.git.run(['update-index', '-z', '--force-remove', '--stdin'], this.#gone.bytes());
    }
    for await (const paths of (await this.#touched?.batches()) ?? []) {
      for (const path of paths) this.#changed.add(path);
    }
    if (this.#changed.count > 0) await this.#store();
    const totals = await totalsOf(index, store);
    checkTotals(totals, limits);
    return totals;
  }

  async #store(): Promise<void> {
    const { root, limits, isSlot } = this.options;
    const pace = pacer();
    let bytes = 0;
    let dense = 0;
    for await (const paths of this.#changed.batches()) {
      for (const path of paths) {
        const file = onDisk(root, path);
        const stat = statOf(file);
        bytes += stat?.size ?? 0;
        if (isSlot && stat && !(stat.mode & 0o400)) await unlock(file, stat);
        if (stat?.isFile() && stat.size > LARGE_FILE && (await isIncompressible(file, stat.size))) dense += stat.size;
      }
      checkTotals({ files: 0, bytes }, limits);
      await pace();
    }
    // Writing straight to a pack compresses even the files that turn out to be stored already.
    const how = this.#inHistory > this.#changed.count * 0.8 ? 'core.fsyncMethod=batch' : 'core.bigFileThreshold=1';
    const isBulk = this.#changed.count >= BULK_FILES && (await gitMinorVersion()) >= BULK_SINCE_MINOR;
    // Deflating video or a model's weights gains nothing, and is most of the cost of sending them.
    const git = this.git.with({}, ...(isBulk ? [how] : []), ...(dense > bytes * 0.9 ? ['core.compression=0'] : []));
    const command = ['update-index', '-z', '--add', '--remove', '--replace', '--stdin'];
    const { code, complaint } = await git.attempt(command, this.#changed.bytes());
    if (code !== 0) throw gitFailure(command, complaint);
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

/** `unsettled` counts the files that are no older than the index. */
export async function totalsOf(index: string, store: Store): Promise<Totals & { unsettled: number }> {
  const listing = new IndexListing(index, store.idLength);
  const written = Math.floor((statOf(index)?.mtimeMs ?? 0) / 1000);
  const totals = { files: 0, bytes: 0, unsettled: 0 };
  const pace = pacer();
  for (; listing.path !== undefined; listing.advance()) {
    totals.bytes += listing.size;
    if (listing.modified >= written) totals.unsettled += 1;
    if (++totals.files % 4096 === 0) await pace();
  }
  return totals;
}
