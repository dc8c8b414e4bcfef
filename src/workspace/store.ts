// One project's objects, in a bare repository of the node's. Each commit stands alone, as if its parents did not exist.
import { createHash, randomUUID } from 'node:crypto';
import { mkdir, rename, writeFile } from 'node:fs/promises';
import { join, resolve } from 'node:path';
import { promisify } from 'node:util';
import { deflate } from 'node:zlib';
import { errnoOf, MeshError } from '../base/errors.ts';
import { LEFT_BY_A_CRASH, namesIn, removeMatching, statOf } from './disk.ts';
import { Git, gitMinorVersion } from './git.ts';
import { ObjectReader } from './object-reader.ts';
import { Records } from './records.ts';
import { prune, tidyPacks } from './upkeep.ts';
import { writeBehind } from './write-behind.ts';

/** Files go in and out byte for byte, whatever the tree's own attributes say. */
const ATTRIBUTES = '* -text -eol -crlf -ident -filter -working-tree-encoding !merge !diff\n';
const SETTINGS = [
  'core.excludesFile=/dev/null',
  'core.attributesFile=/dev/null',
  'core.compression=1',
  // These three keep a 500 MB file from costing a gigabyte of memory.
  'core.bigFileThreshold=8m',
  'core.packedGitLimit=64m',
  'core.packedGitWindowSize=16m',
  'core.protectHFS=true',
  'index.version=2',
  'checkout.workers=2',
  'repack.writeBitmaps=false',
  'gc.auto=0',
];

export function repositoryConfig(idLength: number): string {
  return idLength === 64
    ? '[core]\n\trepositoryformatversion = 1\n[extensions]\n\tobjectformat = sha256\n'
    : '[core]\n\trepositoryformatversion = 0\n';
}

export class Store {
  readonly objects: string;
  readonly records: Records;
  git: Git;
  reader: ObjectReader;
  #users = 0;
  #ready: Promise<void> | undefined;
  #upkeep: Promise<void> = Promise.resolve();
  #forgot = false;
  #stopWritingBehind: (() => void) | undefined;

  constructor(
    readonly directory: string,
    readonly idLength: number,
  ) {
    this.objects = join(directory, 'objects');
    this.records = new Records(directory);
    this.git = Git.ours(directory);
    this.reader = new ObjectReader(this.git);
  }

  /** Objects are only ever deleted while nothing runs under `use` or `serve`. */
  async use<T>(work: () => Promise<T>): Promise<T> {
    try {
      await this.#enter();
      return await work();
    } catch (cause) {
      if (errnoOf(cause) !== 'ENOSPC' && errnoOf(cause) !== 'EDQUOT') throw cause;
      const message = `There is no space left for ${this.directory}. Free some disk space, and try again.`;
      throw new MeshError('git_failed', message, { cause });
    } finally {
      this.#leave();
    }
  }

  async *serve(source: () => AsyncIterable<Buffer>): AsyncGenerator<Buffer> {
    try {
      await this.#enter();
      yield* source();
    } finally {
      this.#leave();
    }
  }

  hash(type: string, size: number): ReturnType<typeof createHash> {
    return createHash(this.idLength === 64 ? 'sha256' : 'sha1').update(`${type} ${size}\0`);
  }

  get emptyTree(): string {
    return this.hash('tree', 0).digest('hex');
  }

  /** A commit with no parent and no date, so that equal trees give equal commits. */
  commit(tree: string): Promise<string> {
    const signature = 'a2a-mesh <a2a-mesh@localhost> 0 +0000';
    const body = `tree ${tree}\nauthor ${signature}\ncommitter ${signature}\n\nSnapshot\n`;
    return this.write('commit', Buffer.from(body));
  }

  async write(type: 'commit' | 'blob', body: Buffer): Promise<string> {
    const id = this.hash(type, body.length).update(body).digest('hex');
    const folder = join(this.objects, id.slice(0, 2));
    if (statOf(join(folder, id.slice(2)))) return id;
    const draft = join(this.directory, `scratch-${randomUUID()}`);
    const object = Buffer.concat([Buffer.from(`${type} ${body.length}\0`), body]);
    await writeFile(draft, await promisify(deflate)(object, { level: 1 }), { flush: true });
    await mkdir(folder, { recursive: true });
    await rename(draft, join(folder, id.slice(2)));
    return id;
  }

  async forget(key: string): Promise<void> {
    await this.use(async () => {
      await this.records.remove(key);
      this.#forgot = true;
    });
    await this.#upkeep;
  }

  async #enter(): Promise<void> {
    if (this.#users++ === 0) this.#stopWritingBehind = writeBehind(join(this.objects, 'pack'));
    this.#ready ??= this.#open().catch((error: unknown) => {
      this.#ready = undefined;
      throw error;
    });
    await this.#ready;
    await this.#upkeep;
  }

  #leave(): void {
    if (--this.#users > 0) return;
    this.#stopWritingBehind?.();
    this.reader.close();
    // Upkeep that fails has deleted nothing, and is tried again later.
    this.#upkeep = this.#upkeep
      .then(() => tidyPacks(this).finally(() => this.#forgot && this.#prune()))
      .catch(() => {});
  }

  async #open(): Promise<void> {
    const syncing = (await gitMinorVersion()) >= 36 ? 'core.fsync=loose-object' : 'core.fsyncObjectFiles=true';
    this.git = Git.ours(this.directory).with({}, ...SETTINGS, syncing);
    this.reader = new ObjectReader(this.git);
    for (const folder of ['objects/pack', 'refs', 'info']) {
      await mkdir(join(this.directory, folder), { recursive: true, mode: 0o700 });
    }
    await writeFile(join(this.directory, 'HEAD'), 'ref: refs/heads/none\n');
    await writeFile(join(this.directory, 'config'), repositoryConfig(this.idLength));
    await writeFile(join(this.directory, 'info/attributes'), ATTRIBUTES);
    await removeMatching(this.directory, LEFT_BY_A_CRASH);
    await this.records.open();
  }

  async #prune(): Promise<void> {
    this.#forgot = false;
    await this.records.pruneIfDue((held) => prune(this, held));
  }
}

/** Gives the one `Store` for each directory, since it tracks who is using it. */
export class Stores {
  readonly #open = new Map<string, Store>();

  constructor(private readonly directory: string) {}

  of(project: string, idLength: number): Store {
    const directory = resolve(this.directory, `${project}-${idLength}`);
    return this.#open.getOrInsertComputed(directory, () => new Store(directory, idLength));
  }

  async all(): Promise<Store[]> {
    const names = (await namesIn(this.directory)).map((name) => /^([0-9a-f]{32})-(40|64)$/.exec(name));
    return names.flatMap((found) => (found?.[1] ? [this.of(found[1], Number(found[2]))] : []));
  }
}
