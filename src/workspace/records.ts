// What a store keeps for each task. The store has no refs: these records name the commits that must stay.
import { hash } from 'node:crypto';
import { appendFile, mkdir, rm, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import * as z from 'zod';
import { LEFT_BY_A_CRASH, namesIn, readJson, removeMatching, replaceFile, statOf, textIn } from './disk.ts';
import { type Manifest, objectId, RECENT_TASKS } from './manifest.ts';
import { Queues } from './queues.ts';

/** Pruning copies all that is kept, so it waits until one task is forgotten for every four that remain. */
const KEPT_PER_FORGOTTEN = 4;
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
export const keyOf = (...parts: string[]): string => hash('sha256', JSON.stringify(parts)).slice(0, 32);

export function holdingsOf(manifest: Manifest): Pick<TaskRecord, 'input' | 'extra'> {
  const { snapshot, staged, history, resumed = [], partial } = manifest;
  const commits = [...resumed, ...history];
  return partial
    ? { input: [snapshot], extra: commits }
    : { input: [snapshot, ...(staged ? [staged] : []), ...commits], extra: [] };
}

export class Records {
  readonly #writes = new Queues();

  constructor(private readonly directory: string) {}

  async open(): Promise<void> {
    for (const folder of TASK_FILES.map((kind) => join(this.directory, kind))) {
      await mkdir(folder, { recursive: true, mode: 0o700 });
      await removeMatching(folder, LEFT_BY_A_CRASH);
    }
  }

  fileOf(key: string, kind: (typeof TASK_FILES)[number]): string {
    return join(this.directory, kind, key);
  }

  get(key: string): Promise<TaskRecord | undefined> {
    return readJson(this.fileOf(key, 'tasks'), recordSchema);
  }

  hold(key: string, change: (record: TaskRecord) => Partial<TaskRecord>): Promise<void> {
    return this.#writes.run('', async () => {
      const before = await this.get(key);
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
    const records = await Promise.all(keys.map((key) => this.get(key)));
    return keys.flatMap((key, at) => (records[at] ? [{ ...records[at], key }] : []));
  }

  async remove(key: string): Promise<void> {
    for (const kind of TASK_FILES) await rm(this.fileOf(key, kind), { force: true });
    await appendFile(join(this.directory, 'forgotten'), '.');
  }

  /** Once enough tasks have been removed, calls `prune` with every commit that is still held. */
  async pruneIfDue(prune: (held: string[]) => Promise<void>): Promise<void> {
    const keys = (await namesIn(join(this.directory, 'tasks'))).filter((name) => !LEFT_BY_A_CRASH.test(name));
    const forgotten = join(this.directory, 'forgotten');
    if ((statOf(forgotten)?.size ?? 0) * KEPT_PER_FORGOTTEN < keys.length) return;
    const held = new Set<string>();
    for (const key of keys) {
      const record = await this.get(key);
      for (const id of record ? [...record.input, ...record.output, ...record.extra] : []) held.add(id);
    }
    await prune([...held]);
    await rm(forgotten, { force: true });
  }

  #recentKeys(): string[] {
    return textIn(join(this.directory, 'recent'))?.match(/[0-9a-f]{32}/g) ?? [];
  }
}
