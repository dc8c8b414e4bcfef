// The executor's half of a workspace: snapshots come in, go into slots, and leave as results.

import { mkdirSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { Readable } from 'node:stream';
import { MeshError } from '../base/errors.ts';
import { parse } from '../base/parse.ts';
import type { Limits } from '../config/schema.ts';
import { collectCommits, hasStash, removeAgentObjects } from './agent-commits.ts';
import { writeAgentRepository } from './agent-repository.ts';
import { changesBetween } from './compare.ts';
import { forceDirectory, readJson, removeAll, statOf, textIn, unlockWay } from './disk.ts';
import { addExposure, beyond, type Exposure, exposureIn, joined, soundExposureIn } from './exposure.ts';
import { pathsSchema, placeIncluded, removeIncluded, secretsIn, stageIncluded, tracesOf } from './included.ts';
import { type Loan, loanOf } from './loan.ts';
import {
  executorRequestSchema,
  type Fetch,
  LONGEST_REASON,
  type Manifest,
  MOST_CARRIED,
  type OriginRequest,
  type Result,
} from './manifest.ts';
import { INDEX_PACK, packOf } from './pack.ts';
import { bytesOf, isWithin, named } from './paths.ts';
import { Queues } from './queues.ts';
import { capped, checkTotals } from './quota.ts';
import { holdingsOf, keyOf } from './records.ts';
import { type Slot, SlotTree } from './slot.ts';
import { type Store, Stores } from './store.ts';

export type { Slot };

export interface Received {
  task: string;
  /** The origin's key. */
  origin: string;
  manifest: Manifest;
}

const LOCKFILE =
  /[\t/]([^/]*[.-]lock(b|file|\.\w+)?|requirements[^/]*\.txt|npm-shrinkwrap\.json|go\.sum|environment\.ya?ml)$/;

const STASHED = 'the agent left changes in `git stash`, and your uncommitted work may be among them';

/** Lists the --include files that the slot's latest task was given. */
const includedNote = (slot: Slot): string => join(slot.state, 'included');
/** Names the task that the slot was last made ready for. */
const taskNote = (slot: Slot): string => join(slot.state, 'task');

/** For work that is made from `manifest` and has `gained` secrets. */
function carrying(gained: Exposure, manifest: Manifest): Pick<Manifest, 'carried'> {
  const carried = joined(gained, manifest.carried).slice(0, MOST_CARRIED);
  return carried.length > 0 ? { carried } : {};
}

export class ExecutorTrees {
  readonly #stores: Stores;
  readonly #transfers = new Queues();

  constructor(private readonly options: { directory: string; limits: Limits }) {
    this.#stores = new Stores(options.directory);
  }

  /** Can be repeated. One project's transfers take turns, so that each builds on those before it. */
  async receive(received: Received, fetch: Fetch): Promise<void> {
    const { limits } = this.options;
    const { manifest } = received;
    checkTotals(manifest, limits);
    const store = this.#storeOf(received);
    const key = keyOf(received.task);
    const ask = async (request: OriginRequest): Promise<Readable> => fetch(request);
    await this.#transfers.run(store.directory, () =>
      store.use(async () => {
        if (await store.records.get(key)) return;
        const recent = await store.records.recent();
        const holdings = holdingsOf(manifest);
        const held = new Set(recent.flatMap(({ input, output }) => [...input, ...output.slice(0, 1)]));
        if (![...holdings.input, ...holdings.extra].every((id) => held.has(id))) {
          const have = recent.map(({ key, output }) => ({ key, result: output[0] }));
          await store.git.run(INDEX_PACK, capped(await ask({ want: 'objects', have }), limits));
        }
        await store.records.hold(key, () => holdings);
      }),
    );
    const staged = this.#stagedFor(received);
    await this.#transfers.run(staged, async () => {
      if (manifest.included > 0 && !statOf(staged))
        await stageIncluded(await ask({ want: 'included' }), staged, manifest.included, limits);
    });
  }

  /** The agent's repository borrows from this directory, which holds one project's objects and is never replaced. */
  objectsOf(received: Received): string {
    return this.#storeOf(received).objects;
  }

  /** The secrets that the task has been sent, by --include or in the work that it builds on. */
  exposureOf(received: Received): Exposure {
    const { included, carried } = received.manifest;
    return joined(included > 0 ? exposureIn(this.#stagedFor(received)) : [], carried);
  }

  /** The files whose secrets have been in the slot with this `state`, and were not sent to the task, if known. */
  withheldFrom(received: Received, state: string): string[] | undefined {
    const held = soundExposureIn(state);
    return held && [...new Set(beyond(held, this.exposureOf(received)).map(({ path }) => path))];
  }

  checkout(received: Received, slot: Slot): Promise<{ cwd: string }> {
    const { manifest } = received;
    const store = this.#storeOf(received);
    return store.use(async () => {
      const files = new SlotTree(store, slot, manifest, this.options.limits);
      mkdirSync(slot.state, { recursive: true, mode: 0o700 });
      rmSync(taskNote(slot), { force: true });
      await removeIncluded(slot.tree, includedNote(slot));
      rmSync(includedNote(slot), { force: true });
      await files.reset(manifest.snapshot);
      await addExposure(slot.state, this.exposureOf(received));
      const included =
        manifest.included > 0
          ? await placeIncluded(this.#stagedFor(received), slot.tree, includedNote(slot), slot.mounts)
          : [];
      await writeAgentRepository(store, slot, files, manifest, [...included, ...slot.mounts]);
      // The user may be in a directory that is empty or ignored.
      if (!slot.mounts.some((mount) => isWithin(manifest.subdir, mount)))
        await forceDirectory(slot.tree, bytesOf(manifest.subdir));
      writeFileSync(taskNote(slot), keyOf(received.task));
      return { cwd: join(slot.tree, manifest.subdir) };
    });
  }

  /** Null if the slot holds nothing that the user's tree lacks. */
  async collect(
    received: Received,
    slot: Slot,
    { onIgnored, onNotice }: Partial<Record<'onIgnored' | 'onNotice', (text: string) => void>> = {},
  ): Promise<Result | null> {
    const { limits } = this.options;
    const { manifest } = received;
    const store = this.#storeOf(received);
    const key = keyOf(received.task);
    const included = await removeIncluded(slot.tree, includedNote(slot));
    // After a crash in the middle of a checkout, the slot holds no work of this task's.
    if (textIn(taskNote(slot)) !== key) return null;
    return store.use(async () => {
      const secrets = await secretsIn(store, this.#stagedFor(received));
      const copies = new Set<string>();
      const files = new SlotTree(store, slot, manifest, limits);
      const watcher = { onIgnored, onCopy: (path: string) => void copies.add(path) };
      const commit = await store.commit(await files.read(manifest.snapshot, secrets, watcher));
      for (const path of copies) if (await unlockWay(slot.tree, path)) await removeAll(slot.tree, path);
      if (copies.size > 0) onNotice?.(`Left out ${named([...copies])}: the same bytes as a secret sent by --include.`);
      const traces = await tracesOf(store, this.#stagedFor(received), manifest.base);
      const { paths, sources, exposure } = await traces.gainedBy(store.reader, () =>
        changesBetween(store, manifest.base, commit),
      );
      const finding = `a secret from ${named(sources)}, sent by --include, is in ${named(paths)}`;
      if (paths.length > 0) onNotice?.(`Read the result before you apply it: ${finding}.`);
      const { commits, ...head } = await collectCommits(store, slot, manifest, { included, secrets, traces }, limits);
      const hasCommitted = commits[0] !== manifest.resumed?.[0] || head.dropped !== undefined;
      // A follow-up that takes back the waiting result has changed something too.
      const isNews = commit !== manifest.base || commit !== manifest.snapshot || hasCommitted;
      if (isNews) await store.records.hold(key, () => ({ output: [commit, ...commits] }));
      if (included.length > 0) await removeAgentObjects(slot.tree);
      const reasons = [...(paths.length > 0 ? [finding] : []), ...(hasStash(slot.tree) ? [STASHED] : [])];
      const caution = reasons.join(', and ').slice(0, LONGEST_REASON);
      return isNews
        ? { version: 1, commit, ...head, ...(caution && { caution }), ...carrying(exposure, manifest) }
        : null;
    });
  }

  /** Gives `work` the slot's files as they are now, for a subtask. */
  lend<T>(received: Received, slot: Slot, work: (loan: Loan) => Promise<T>): Promise<T> {
    const store = this.#storeOf(received);
    return store.use(async () => {
      const included = (await readJson(includedNote(slot), pathsSchema)) ?? [];
      const secrets = await secretsIn(store, this.#stagedFor(received));
      const { manifest } = received;
      const loan = await loanOf(store, slot, manifest, included, secrets, this.options.limits);
      const traces = await tracesOf(store, this.#stagedFor(received), manifest.base);
      const { exposure } = await traces.gainedBy(store.reader, () =>
        changesBetween(store, manifest.base, loan.manifest.snapshot),
      );
      return work({ ...loan, manifest: { ...loan.manifest, ...carrying(exposure, manifest) } });
    });
  }

  /** The lockfiles in one of the task's commits, each with the id of its content. */
  lockfiles(received: Received, commit: string): Promise<string[]> {
    const store = this.#storeOf(received);
    return store.use(async () => {
      const found: string[] = [];
      for await (const records of store.git.records(['ls-tree', '-r', '-z', commit])) {
        found.push(...records.filter((record) => LOCKFILE.test(record)));
      }
      return found;
    });
  }

  release(received: Received): Promise<void> {
    const staged = this.#stagedFor(received);
    return this.#transfers.run(staged, async () => {
      for (const directory of [staged, `${staged}.new`]) await removeAll(directory, '');
    });
  }

  serve(received: Received, result: Result, request: unknown): Readable {
    const store = this.#storeOf(received);
    async function* answer(): AsyncGenerator<Buffer> {
      parse(executorRequestSchema, request);
      const record = await store.records.get(keyOf(received.task));
      if (record?.output[0] !== result.commit)
        throw new MeshError('not_found', `The result of task ${received.task} is no longer kept.`);
      yield* packOf(store.git, record.output, record.input);
    }
    return Readable.from(store.serve(answer), { objectMode: false });
  }

  async forget(received: Received): Promise<void> {
    await this.release(received);
    await this.#storeOf(received).forget(keyOf(received.task));
  }

  #storeOf({ origin, manifest }: Received): Store {
    return this.#stores.of(keyOf(origin, manifest.project), manifest.snapshot.length);
  }

  #stagedFor({ origin, task }: Received): string {
    return join(this.options.directory, 'included', keyOf(origin, task));
  }
}
