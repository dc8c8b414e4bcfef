// One project's objects, in a bare repository of the node's. It has no refs: a record for each task names the commits
// that the task holds, and each commit stands alone, as if its parents did not exist.
import { createHash, randomUUID } from 'node:crypto';
import { appendFile, mkdir, rename, rm, writeFile } from 'node:fs/promises';
import { join, resolve } from 'node:path';
import { promisify } from 'node:util';
import { deflate } from 'node:zlib';
import * as z from 'zod';
import { errnoOf, MeshError } from '../base/errors.ts';
import { LEFT_BY_A_CRASH, namesIn, readJson, removeMatching, replaceFile, statOf, textIn } from './disk.ts';
import { Git, gitMinorVersion } from './git.ts';
import { type Manifest, objectId, RECENT_TASKS } from './manifest.ts';
import { ObjectReader } from './object-reader.ts';
import { Queues } from './queues.ts';
import { prune, tidyPacks } from './upkeep.ts';

/** Pruning copies all that is kept, so it waits until one task is forgotten for every four that remain. */
const KEPT_PER_FORGOTTEN = 4;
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

const TASK_FILES = ['tasks', 'included', 'applied'] as const;

const recordSchema = z.object({
  version: z.literal(1),
  /** Only the origin notes it. */
  task: z.string().optional(),
  /** What the agent started from. Every object of these commits is here. */
  input: z.array(objectId),
  /** The result, then the agent's own commits. */
  output: z.array(objectId),
  /** Kept too, though a peer cannot be assumed to have all of them. */
  extra: z.array(objectId),
});
export type TaskRecord = z.output<typeof recordSchema>;

/** A name that is safe in a path, whatever its parts hold. */
export const keyOf = (...parts: string[]): string =>
  createHash('sha256').update(JSON.stringify(parts)).digest('hex').slice(0, 32);

export function holdingsOf(manifest: Manifest): Pick<TaskRecord, 'input' | 'extra'> {
  const { snapshot, staged, history, resumed = [], partial } = manifest;
  const commits = [...resumed, ...history];
  return partial
    ? { input: [snapshot], extra: commits }
    : { input: [snapshot, ...(staged ? [staged] : []), ...commits], extra: [] };
}

export function repositoryConfig(idLength: number): string {
  return idLength === 64
    ? '[core]\n\trepositoryformatversion = 1\n[extensions]\n\tobjectformat = sha256\n'
    : '[core]\n\trepositoryformatversion = 0\n';
}

export class Store {
  readonly objects: string;
  git: Git;
  reader: ObjectReader;
  readonly #writes = new Queues();
  #users = 0;
  #ready: Promise<void> | undefined;
  #upkeep: Promise<void> = Promise.resolve();
  #forgot = false;

  constructor(
    readonly directory: string,
    readonly idLength: number,
  ) {
    this.objects = join(directory, 'objects');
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

  fileOf(key: string, kind: (typeof TASK_FILES)[number]): string {
    return join(this.directory, kind, key);
  }

  record(key: string): Promise<TaskRecord | undefined> {
    return readJson(this.fileOf(key, 'tasks'), recordSchema);
  }

  hold(key: string, change: (record: TaskRecord) => Partial<TaskRecord>): Promise<void> {
    return this.#writes.run('', async () => {
      const before = await this.record(key);
      const record = before ?? { version: 1, input: [], output: [], extra: [] };
      await replaceFile(this.fileOf(key, 'tasks'), JSON.stringify({ ...record, ...change(record) }));
      if (before) return;
      // Only a hint, so it need not outlive a crash.
      await writeFile(join(this.directory, 'recent'), [key, ...this.#recentKeys()].slice(0, RECENT_TASKS).join(' '));
    });
  }

  /** The latest tasks, whose objects are the likeliest to be needed again. */
  async recent(): Promise<(TaskRecord & { key: string })[]> {
    const keys = this.#recentKeys();
    const records = await Promise.all(keys.map((key) => this.record(key)));
    return keys.flatMap((key, at) => (records[at] ? [{ ...records[at], key }] : []));
  }

  async forget(key: string): Promise<void> {
    await this.use(async () => {
      for (const kind of TASK_FILES) await rm(this.fileOf(key, kind), { force: true });
      await appendFile(join(this.directory, 'forgotten'), '.');
      this.#forgot = true;
    });
    await this.#upkeep;
  }

  #recentKeys(): string[] {
    return textIn(join(this.directory, 'recent'))?.match(/[0-9a-f]{32}/g) ?? [];
  }

  async #enter(): Promise<void> {
    this.#users += 1;
    this.#ready ??= this.#open().catch((error: unknown) => {
      this.#ready = undefined;
      throw error;
    });
    await this.#ready;
    await this.#upkeep;
  }

  #leave(): void {
    if (--this.#users > 0) return;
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
    for (const folder of ['objects/pack', 'refs', 'info', ...TASK_FILES]) {
      await mkdir(join(this.directory, folder), { recursive: true, mode: 0o700 });
    }
    await writeFile(join(this.directory, 'HEAD'), 'ref: refs/heads/none\n');
    await writeFile(join(this.directory, 'config'), repositoryConfig(this.idLength));
    await writeFile(join(this.directory, 'info/attributes'), ATTRIBUTES);
    for (const folder of ['', ...TASK_FILES]) await removeMatching(join(this.directory, folder), LEFT_BY_A_CRASH);
  }

  async #prune(): Promise<void> {
    this.#forgot = false;
    const keys = (await namesIn(join(this.directory, 'tasks'))).filter((name) => !LEFT_BY_A_CRASH.test(name));
    const forgotten = join(this.directory, 'forgotten');
    if ((statOf(forgotten)?.size ?? 0) * KEPT_PER_FORGOTTEN < keys.length) return;
    const held = new Set<string>();
    for (const key of keys) {
      const record = await this.record(key);
      for (const id of record ? [...record.input, ...record.output, ...record.extra] : []) held.add(id);
    }
    await prune(this, [...held]);
    await rm(forgotten, { force: true });
  }
}

/** Gives the one `Store` for each directory, since it tracks who is using it. */
export class Stores {
  readonly #open = new Map<string, Store>();

  constructor(private readonly directory: string) {}

  of(project: string, idLength: number): Store {
    const directory = resolve(this.directory, `${project}-${idLength}`);
    const store = this.#open.get(directory) ?? new Store(directory, idLength);
    this.#open.set(directory, store);
    return store;
  }

  async all(): Promise<Store[]> {
    const names = (await namesIn(this.directory)).map((name) => /^([0-9a-f]{32})-(40|64)$/.exec(name));
    return names.flatMap((found) => (found?.[1] ? [this.of(found[1], Number(found[2]))] : []));
  }
}
