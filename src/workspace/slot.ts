// Resets a slot's directory to a snapshot, and reads it back. The agent may have left anything there.
import { rmSync } from 'node:fs';
import { join, posix } from 'node:path';
import { MeshError } from '../base/errors.ts';
import type { Limits } from '../config/schema.ts';
import { type Change, GITLINK, indexChanges, reversed, treeEntry, treeWith } from './changes.ts';
import { LEFT_BY_A_CRASH, pacer, removeAll, removeMatching, statInside, statOf, unlock, withScratch } from './disk.ts';
import type { Git } from './git.ts';
import type { Secrets } from './included.ts';
import { hidesEdit, settle, unsettledSince } from './index-date.ts';
import { IndexListing } from './listing.ts';
import { observe } from './local-file.ts';
import { staysInside } from './manifest.ts';
import { type Departures, movedInto } from './moves.ts';
import { bytesOf, childOf, folded, isWithin, named, nameOf, onDisk, parentsOf, textOf } from './paths.ts';
import { together } from './queues.ts';
import { checkTotals } from './quota.ts';
import { Scan } from './scan.ts';
import { type SentRules, SlotRules, writeRules } from './slot-rules.ts';
import type { Store } from './store.ts';
import { summaryOf } from './summary.ts';
import { countIfClean, type SlotVisitor, sweep } from './sweep.ts';
import { walk } from './walk.ts';

export interface Slot {
  /** The agent's directory. It is mounted in a warm process, so it is never replaced. */
  tree: string;
  /** A directory that only the node can reach. */
  state: string;
  /** Paths in the tree that are never reset or collected. */
  mounts: string[];
}

interface Watcher {
  onIgnored?: ((path: string) => void) | undefined;
  /** Gets the path as bytes. */
  onCopy?: (path: string) => void;
}

export class SlotTree {
  /** Always the snapshot's, so that a reset knows what the agent was given. */
  readonly index: string;
  readonly git: Git;
  readonly #mounts: string[];

  constructor(
    private readonly store: Store,
    private readonly slot: Slot,
    private readonly rules: SentRules,
    private readonly limits: Limits,
  ) {
    this.index = join(slot.state, `index-${store.idLength}`);
    this.git = store.git.inTree(slot.tree, this.index).with({}, 'core.fsync=index');
    this.#mounts = slot.mounts.map((mount) => bytesOf(posix.normalize(`${mount}/`).slice(0, -1)));
  }

  async reset(snapshot: string): Promise<void> {
    await removeMatching(this.slot.state, LEFT_BY_A_CRASH);
    writeRules(this.slot.state, this.rules);
    const covered = await this.covered(snapshot);
    const visible = covered.length === 0 ? snapshot : await treeWith(this.store, snapshot, covered);
    await this.#clearWay(visible);
    if (this.#mounts.length > 0) this.#unindexMounts();
    await this.#removeHiddenEdits();
    // A directory that an agent renamed only by case takes the files in, and is then swept away. So try twice.
    if (!(await this.#write(visible)) && !(await this.#write(visible))) throw this.#collision();
  }

  /** Says whether every file is there under its own name afterwards. */
  async #write(snapshot: string): Promise<boolean> {
    const { tree } = this.slot;
    // The walk runs beside git, by the index as it was. What it finds stands if git leaves the same names.
    const [before, tracked] = [this.#listing(), this.#listing()];
    const written = this.git.run(['read-tree', '--reset', '-u', snapshot]);
    const [, early, { names }] = await together(
      written,
      countIfClean(tree, (visitor) => this.#walk(visitor, { tracked, written })),
      summaryOf(before),
    );
    const now = await summaryOf(this.#listing());
    checkTotals(now, this.limits);
    await settle(this.index, now.latest);
    if (early === now.files && names === now.names) return true;
    return (await sweep(tree, (visitor) => this.#walk(visitor))) === now.files;
  }

  async #removeHiddenEdits(): Promise<void> {
    const { tree } = this.slot;
    const [listing, since, pace] = [this.#listing(), unsettledSince(this.index), pacer()];
    for (; listing.path !== undefined; listing.advance()) {
      if (listing.changed < since) continue;
      if (hidesEdit(tree, listing.path, listing) && statInside(tree, listing.path)) await removeAll(tree, listing.path);
      await pace();
    }
    listing.close();
  }

  /** Returns the tree of the files as they are now, without any copy of `secrets`. */
  read(snapshot: string, secrets: Secrets, { onIgnored, onCopy }: Watcher = {}): Promise<string> {
    const { store, slot, limits } = this;
    const sizes = new Set(secrets.values());
    const withholds = async (path: string, size: number): Promise<boolean> => {
      if (!sizes.has(size) || !secrets.has((await observe(store, slot.tree, path)).entry?.id ?? '')) return false;
      onCopy?.(path);
      return true;
    };
    return withScratch(slot.state, async (scratch) => {
      const root = slot.tree;
      const passed: string[] = [];
      const moved = (departures: Departures): AsyncIterable<string> => movedInto(root, passed, departures);
      const scan = new Scan({ store, root, index: this.index, scratch, limits, isSlot: true, withholds, moved });
      const ignored = async (path: string): Promise<void> => {
        passed.push(path);
        onIgnored?.(textOf(path));
      };
      const { tree } = await scan.run(() =>
        this.#walk({ file: (path) => scan.add(path), ignored }, { onRemoval: () => scan.restart() }),
      );
      const covered = await this.covered(snapshot);
      if (covered.length === 0) return tree;
      await indexChanges(scan.git, reversed(covered));
      return scan.git.line(['write-tree']);
    });
  }

  #listing(): IndexListing {
    return new IndexListing(this.index, this.store.idLength);
  }

  #walk(
    visitor: SlotVisitor,
    { tracked = this.#listing(), written = Promise.resolve(''), onRemoval = async (): Promise<void> => {} } = {},
  ): Promise<void> {
    const { tree } = this.slot;
    const gitIn = (directory: string): Promise<Git> => written.then(() => this.git.inTree(directory, this.index));
    const scope = { prefix: '', tracked, rules: new SlotRules(this.slot, this.rules, gitIn) };
    return walk(tree, scope, {
      barred: new Set(this.#mounts),
      // Git opens these two. Any other may be a socket that a warm process still needs.
      async special(path) {
        if (!/^\.git(ignore|attributes)$/i.test(nameOf(path))) return;
        await removeAll(tree, path);
        await onRemoval();
      },
      enter: unlock,
      ...visitor,
    });
  }

  /**
   * Deletions of the snapshot's files that lie under a mount. The agent never sees them, and they come home unchanged.
   */
  async covered(snapshot: string): Promise<Change[]> {
    if (this.#mounts.length === 0) return [];
    const parents = new Set(this.#mounts.flatMap(parentsOf));
    const covered: Change[] = [];
    const tops = this.#mounts.map((mount) => textOf(parentsOf(mount)[0] ?? mount));
    const git = this.store.git.with({ GIT_LITERAL_PATHSPECS: '1' });
    for await (const records of git.records(['ls-tree', '-r', '-z', snapshot, '--', ...tops])) {
      for (const { path, mode, id } of records.map(treeEntry)) {
        if (parents.has(path) || this.#isMounted(path)) covered.push({ path, from: { mode, id }, to: null });
      }
    }
    return covered;
  }

  #isMounted(path: string): boolean {
    return this.#mounts.some((mount) => isWithin(path, mount));
  }

  /** Git deletes the files that leave its index, and a mount may be newer than the slot. */
  #unindexMounts(): void {
    const listing = this.#listing();
    while (listing.path !== undefined && !this.#isMounted(listing.path)) listing.advance();
    listing.close();
    if (listing.path !== undefined) rmSync(this.index);
  }

  /** Git would look through a symlink that stands for a directory, and wait for ever on a FIFO named .gitattributes. */
  async #clearWay(snapshot: string): Promise<void> {
    const { tree } = this.slot;
    const clear = async (directory: string): Promise<void> => {
      const stat = statOf(onDisk(tree, directory));
      if (!stat?.isDirectory()) return stat && removeAll(tree, directory);
      await unlock(onDisk(tree, directory), stat);
      const attributes = childOf(directory, '.gitattributes');
      if (statOf(onDisk(tree, attributes))?.isFIFO()) await removeAll(tree, attributes);
    };
    const pace = pacer();
    await clear('');
    for await (const records of this.store.git.records(['ls-tree', '-r', '-d', '-z', snapshot])) {
      for (const { mode, path } of records.map(treeEntry)) {
        if (mode === GITLINK || !staysInside(path))
          throw new MeshError('bad_workspace', `The snapshot holds ${named([path])}, which no a2a-mesh node sends.`);
        await clear(path);
        await pace();
      }
    }
  }

  /** Two names became one file, which would come home as an edit that nobody made. */
  #collision(): MeshError {
    const listing = this.#listing();
    const spellings = new Map<string, string>();
    const twins = new Set<string>();
    for (; listing.path !== undefined; listing.advance()) {
      for (const path of [...parentsOf(listing.path), listing.path]) {
        const first = spellings.get(folded(path)) ?? path;
        spellings.set(folded(path), first);
        if (first !== path) twins.add(first).add(path);
      }
    }
    return new MeshError(
      'bad_workspace',
      `The executor's file system cannot keep these names apart: ${named([...twins])}. ` +
        'Rename one, or use another node.',
    );
  }
}
