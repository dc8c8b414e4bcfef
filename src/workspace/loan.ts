// A subtask's snapshot is taken from a slot, where the user's git must never run. The executor's store lends it
// instead.
import type { Limits } from '../config/schema.ts';
import type { Secrets } from './included.ts';
import type { Manifest } from './manifest.ts';
import { INDEX_PACK, packOf } from './pack.ts';
import { holdingsOf } from './records.ts';
import { type Slot, SlotTree } from './slot.ts';
import type { Store } from './store.ts';

/** A slot's files as they are now. `objects` holds them only while the loan lasts. */
export interface Loan {
  manifest: Manifest;
  objects: string;
  /** The paths in the slot that came by --include. They are in no commit. */
  included: string[];
}

export async function loanOf(
  store: Store,
  slot: Slot,
  manifest: Manifest,
  included: string[],
  secrets: Secrets,
  limits: Limits,
): Promise<Loan> {
  const files = new SlotTree(store, { ...slot, mounts: [...slot.mounts, ...included] }, manifest, limits);
  const snapshot = await store.commit(await files.read(manifest.snapshot, secrets));
  return { manifest: { ...manifest, snapshot, base: snapshot }, objects: store.objects, included };
}

export async function copyLoan(store: Store, { manifest, objects }: Loan): Promise<void> {
  const held = (await store.records.recent()).flatMap(({ input }) => input);
  const { input, extra } = holdingsOf(manifest);
  const pack = packOf(store.git.borrowing(objects), [...input, ...extra], held, manifest.partial);
  await store.git.run(INDEX_PACK, pack);
}
