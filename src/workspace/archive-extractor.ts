// Turns entries into files. Symbolic links are made last, so that nothing is ever written through one.
import * as fs from 'node:fs';
import { dirname, join } from 'node:path';
import { errnoOf } from '../base/errors.ts';
import type { ArchiveBudget } from './archive-budget.ts';
import { type ArchiveEntry, badArchive, quoted } from './archive-reader.ts';
import { LONGEST_PATH } from './paths.ts';

/** As many as Linux follows for one path. */
const MOST_LINK_HOPS = 40;
/** Ordinary extended headers are free. Larger ones count as content, or a bomb could hide in them. */
const FREE_METADATA = 8192;
const FAULTS: Record<string, string> = {
  EEXIST: 'clashes with another entry',
  EMLINK: 'is one hard link more than this machine allows',
  ENAMETOOLONG: 'is too long a name for this machine',
};

export class ArchiveExtractor {
  readonly #directories = new Set(['.']);
  readonly #files = new Set<string>();
  readonly #symlinks = new Map<string, string>();
  #sawRoot = false;

  constructor(
    private readonly root: string,
    private readonly budget: ArchiveBudget,
  ) {}

  async add(entry: ArchiveEntry): Promise<void> {
    const path = inside(entry.path);
    if (!path) throw badArchive(`${quoted(entry.path)} is not a path inside its directory`);
    const metadataBytes = Math.max(0, entry.metadataBytes - FREE_METADATA);
    // The root is not one of its own files, but only once, so that every further entry costs something.
    const isRoot = path === '.' && !this.#sawRoot;
    this.#sawRoot ||= isRoot;
    this.budget.spend(path, entry.size + metadataBytes, isRoot ? 0 : 1);
    await blaming(path, async () => {
      await this.#makeParents(path);
      await this.#make(path, entry);
    });
  }

  /** Links are judged together and on the disk, since one may lead through others, and some disks ignore case. */
  async finish(): Promise<void> {
    for (const [path, target] of this.#symlinks) {
      await blaming(path, async () => fs.symlinkSync(target, join(this.root, path)));
      await this.budget.breathe();
    }
    for (const path of this.#symlinks.keys()) await blaming(path, () => this.#checkLink(path));
  }

  async #make(path: string, entry: ArchiveEntry): Promise<void> {
    if (['File', 'OldFile', 'ContiguousFile', 'SparseFile'].includes(entry.type)) return this.#writeFile(path, entry);
    if (!['Directory', 'SymbolicLink', 'Link'].includes(entry.type) || entry.size > 0) {
      throw badArchive(`${quoted(path)} is not a plain file, directory or link (${entry.type})`);
    }
    if (entry.type === 'Directory') {
      if (!this.#directories.has(path)) this.#makeDirectory(path);
      if (path !== '.') fs.chmodSync(join(this.root, path), (entry.mode & 0o777) | 0o700);
    } else if (entry.type === 'Link') this.#hardLink(path, entry.linkpath);
    else if (entry.linkpath && entry.linkpath.length < LONGEST_PATH) this.#symlinks.set(path, entry.linkpath);
    else throw badArchive(`the link ${quoted(path)} has no valid target`);
  }

  async #makeParents(path: string): Promise<void> {
    const missing: string[] = [];
    for (let parent = dirname(path); !this.#directories.has(parent); parent = dirname(parent)) missing.push(parent);
    for (const parent of missing.reverse()) {
      this.budget.spend(path, 0);
      this.#makeDirectory(parent);
      await this.budget.breathe();
    }
  }

  #makeDirectory(path: string): void {
    fs.mkdirSync(join(this.root, path));
    this.#directories.add(path);
  }

  async #writeFile(path: string, entry: ArchiveEntry): Promise<void> {
    const descriptor = fs.openSync(this.#claim(path), 'wx');
    try {
      for await (const piece of entry.content) {
        fs.writeFileSync(descriptor, piece);
        await this.budget.breathe();
      }
      // No setuid bits, and the node must be able to read it to send it back.
      fs.fchmodSync(descriptor, (entry.mode & 0o777) | 0o400);
      if (entry.mtime.getTime() > 0) fs.futimesSync(descriptor, entry.mtime, entry.mtime);
    } finally {
      fs.closeSync(descriptor);
    }
  }

  #hardLink(path: string, linkpath: string): void {
    const original = inside(linkpath) ?? '';
    const target = this.#symlinks.get(original);
    if (target) this.#symlinks.set(path, target);
    else if (!this.#files.has(original)) {
      throw badArchive(`${quoted(path)} is a hard link to ${quoted(linkpath)}, which is not a file in the archive`);
    } else if (original !== path) fs.linkSync(join(this.root, original), this.#claim(path));
  }

  /** As in every tar, a later file replaces an earlier one of the same name. */
  #claim(path: string): string {
    const absolute = join(this.root, path);
    if (this.#files.has(path)) fs.unlinkSync(absolute);
    this.#files.add(path);
    return absolute;
  }

  /** Follows a link as the kernel would. A missing part counts as a directory, since the agent may yet make it. */
  async #checkLink(path: string): Promise<void> {
    const refuse = (fault: string) => badArchive(`the link ${quoted(path)} ${fault}`);
    const ahead = path.split('/').reverse();
    const here: string[] = [];
    for (let hops = 0, part = ahead.pop(); part !== undefined; part = ahead.pop()) {
      await this.budget.breathe();
      if (part === '..' && here.pop() === undefined) throw refuse('leads outside its directory');
      if (part === '..' || part === '.' || part === '') continue;
      const target = linkTarget(join(this.root, ...here, part));
      if (target === undefined) here.push(part);
      else if (target.startsWith('/')) throw refuse('leads outside its directory');
      else if (++hops > MOST_LINK_HOPS) throw refuse('is part of a loop');
      else ahead.push(...target.split('/').reverse());
    }
  }
}

/** The plain spelling of a path that stays inside the root. */
function inside(path: string): string | undefined {
  const parts = path.split('/').filter((part) => part !== '' && part !== '.');
  if (path.startsWith('/') || parts.includes('..') || path.length >= LONGEST_PATH) return undefined;
  return parts.join('/') || '.';
}

function linkTarget(path: string): string | undefined {
  try {
    return fs.lstatSync(path, { throwIfNoEntry: false })?.isSymbolicLink() ? fs.readlinkSync(path) : undefined;
  } catch (error) {
    if (errnoOf(error) === 'ENOTDIR') return undefined;
    throw error;
  }
}

/** Tells the archive's faults from the machine's, such as a full disk. */
async function blaming(path: string, work: () => Promise<void>): Promise<void> {
  try {
    await work();
  } catch (error) {
    const fault = FAULTS[errnoOf(error) ?? ''];
    throw fault ? badArchive(`${quoted(path)} ${fault}`) : error;
  }
}
