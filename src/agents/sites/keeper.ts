import type { Task } from '../../tasks/task.ts';
import type { Warm } from '../processes/warm.ts';
import type { Slots } from './slots.ts';

/** Slots that `--keep` holds for a conversation, with whatever still runs in them. */
export class Keeper {
  readonly #processes = new Map<string, Warm>();

  constructor(private readonly slots: Slots) {}

  keep(task: Task, slot: string, warm: Warm | undefined): void {
    this.slots.reserve(slot, task.conversation);
    this.#processes.get(slot)?.release();
    if (warm) this.#processes.set(slot, warm.hold());
  }

  async release(task: Task): Promise<void> {
    const { slot = '' } = task.facts;
    if (this.slots.reservedFor(slot) !== task.conversation) return;
    const warm = this.#processes.get(slot);
    this.#processes.delete(slot);
    await warm?.retire();
    warm?.release();
    this.slots.reserve(slot, undefined);
  }
}
