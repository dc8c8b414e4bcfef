import { execFile } from 'node:child_process';
import { EventEmitter, once } from 'node:events';
import { existsSync, mkdirSync, readFileSync, rmSync, utimesSync } from 'node:fs';
import { mkdir, readdir, rename, rm, stat } from 'node:fs/promises';
import { dirname, join } from 'node:path';
import { writeDurably } from '../../store/state-file.ts';
import { removeAll, unlockWay } from '../../workspace/disk.ts';
import { bytesOf } from '../../workspace/paths.ts';
import type { Pool } from '../processes/pool.ts';

export interface SlotRequest {
  /** Shared by the slots of one agent and project. */
  family: string;
  folder: string;
  conversation: string;
  wanted: string | undefined;
  /** Whether the task may see what earlier tasks left in that slot. */
  mayUse(name: string): boolean;
}

export interface HeldSlot {
  name: string;
  tree: string;
  state: string;
  release(): void;
  /** Moves the tree out of reach of the next task and of collection. */
  setAside(to: string): Promise<void>;
}

function diskUse(directory: string): Promise<number> {
  // `du` fails on what it may not read, but still prints the total of the rest.
  return new Promise((resolve) =>
    execFile('du', ['-sk', directory], (_, total) => resolve(Number.parseInt(total, 10) * 1024 || 0)),
  );
}

/** The fixed directories that tasks with a workspace run in. Each holds one task at a time. */
export class Slots {
  readonly #held = new Set<string>();
  readonly #released = new EventEmitter().setMaxListeners(0);

  constructor(
    private readonly directory: string,
    private readonly pool: Pool,
  ) {
    mkdirSync(directory, { recursive: true });
  }

  isHeld(name: string): boolean {
    return this.#held.has(name);
  }

  treeOf(name: string, folder: string): string {
    return join(this.directory, name, 'work', folder);
  }

  stateOf(name: string): string {
    return join(this.directory, name, 'state');
  }

  /** The conversation that `--keep` holds this slot for. It is a file, so that it outlasts a restart. */
  reservedFor(name: string): string | undefined {
    const file = join(this.directory, name, 'kept');
    return existsSync(file) ? readFileSync(file, 'utf8') : undefined;
  }

  reserve(name: string, conversation: string | undefined): void {
    const file = join(this.directory, name, 'kept');
    if (conversation) writeDurably(file, conversation);
    else rmSync(file, { force: true });
  }

  /** Takes the first free slot, or waits for `wanted`, since agents find a conversation by its directory. */
  async take({ family, folder, conversation, wanted, mayUse }: SlotRequest, signal: AbortSignal): Promise<HeldSlot> {
    const isOthers = (slot: string): boolean => (this.reservedFor(slot) ?? conversation) !== conversation;
    let name = wanted ?? `${family}-1`;
    while (wanted && this.#held.has(name)) await once(this.#released, name, { signal });
    for (let number = 1; this.#held.has(name) || isOthers(name) || !mayUse(name); number++)
      name = `${family}-${number}`;
    const base = join(this.directory, name);
    const [tree, state] = [this.treeOf(name, folder), this.stateOf(name)];
    for (const directory of [tree, state]) mkdirSync(directory, { recursive: true });
    utimesSync(base, new Date(), new Date());
    this.#held.add(name);
    const setAside = async (to: string): Promise<void> => {
      await mkdir(dirname(to), { recursive: true });
      // A directory that moves to another parent must itself be writable.
      await unlockWay(tree, '');
      await rename(tree, to);
      await rm(base, { recursive: true, force: true });
    };
    return { name, tree, state, setAside, release: () => this.#release(name) };
  }

  /** Deletes the least recently used free slots until all fit in `budget` bytes. The latest always stays. */
  async collect(budget: number): Promise<void> {
    const slots: { name: string; used: number; bytes: number }[] = [];
    for (const name of await readdir(this.directory)) {
      const base = join(this.directory, name);
      slots.push({ name, used: (await stat(base)).mtimeMs, bytes: await diskUse(base) });
    }
    let total = slots.reduce((sum, slot) => sum + slot.bytes, 0);
    for (const { name, bytes } of slots.sort((a, b) => a.used - b.used).slice(0, -1)) {
      if (total <= budget) return;
      if (this.#held.has(name) || this.reservedFor(name)) continue;
      this.#held.add(name);
      try {
        await this.pool.end(name);
        await removeAll(this.directory, bytesOf(name));
        total -= bytes;
      } finally {
        this.#release(name);
      }
    }
  }

  #release(name: string): void {
    this.#held.delete(name);
    this.#released.emit(name);
  }
}
