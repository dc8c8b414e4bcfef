// Finds the secrets of included files inside other files, in one pass however many there are.
import { type Change, GITLINK } from './changes.ts';
import { changesBetween } from './compare.ts';
import { pacer } from './disk.ts';
import { digestOf, type Exposure } from './exposure.ts';
import type { ObjectReader } from './object-reader.ts';
import { inBatches } from './queues.ts';
import { SHORTEST_VALUE } from './secret-values.ts';
import type { Store } from './store.ts';

/** A value is known by its end, since tokens of one kind start alike. This also bounds the work at each byte. */
const LONGEST_MARK = 32;
const TABLE_BITS = 18;
const BLOBS_AT_ONCE = 64;

/** Each byte has left the 32 bits after SHORTEST_VALUE more. */
const roll = (hash: number, byte: number): number => (hash << (32 / SHORTEST_VALUE)) ^ byte;
const placeOf = (hash: number): number => Math.imul(hash, 0x9e3779b1) >>> (32 - TABLE_BITS);

export class Traces {
  /** The included file that each mark came from, and the whole value. */
  readonly #marks = new Map<string, { source: string; value: string }>();
  /** By the hash of a mark's last bytes: a bit for each length that such a mark has. */
  #lengths: Uint32Array | undefined;

  /** A value that `base` holds anywhere is no secret from the repository. */
  constructor(
    private readonly store: Store,
    private readonly base: string,
  ) {}

  add(value: string, source: string): void {
    const mark = value.slice(-LONGEST_MARK);
    const place = placeOf(Buffer.from(mark, 'latin1').reduce(roll, 0));
    this.#lengths ??= new Uint32Array(1 << TABLE_BITS);
    this.#lengths[place] = (this.#lengths[place] ?? 0) | (1 << (mark.length - 1));
    this.#marks.set(mark, { source, value });
  }

  /** The changed files that gain a secret, and the included files that those are from. */
  async gainedBy(
    reader: ObjectReader,
    changes: () => Promise<Change[]>,
  ): Promise<{ paths: string[]; sources: string[]; exposure: Exposure }> {
    const list = this.#marks.size > 0 ? await changes() : [];
    const found = await inBatches(list, BLOBS_AT_ONCE, async ({ path, to }) => ({
      path,
      marks: to && to.mode !== GITLINK ? [...(await this.#marksIn(reader, to.id))] : [],
    }));
    const suspects = found.filter(({ marks }) => marks.length > 0);
    await this.#forgetPublic(new Set(suspects.flatMap(({ marks }) => marks)), new Set(list.map(({ path }) => path)));
    const paths = suspects.filter(({ marks }) => marks.some((mark) => this.#marks.has(mark))).map(({ path }) => path);
    const gained = [...new Set(suspects.flatMap(({ marks }) => marks.flatMap((mark) => this.#marks.get(mark) ?? [])))];
    return {
      paths: [...new Set(paths)],
      sources: [...new Set(gained.map(({ source }) => source))],
      exposure: gained.map(({ source, value }) => ({ path: source, content: '', secrets: [digestOf(value)] })),
    };
  }

  /** Reads `base` until it has met all of `marks`. The `changed` files go first, as most likely had them before. */
  async #forgetPublic(marks: Set<string>, changed: Set<string>): Promise<void> {
    if (marks.size === 0) return;
    const { store } = this;
    const files = await changesBetween(store, store.emptyTree, this.base);
    const ordered = [
      ...files.filter(({ path }) => changed.has(path)),
      ...files.filter(({ path }) => !changed.has(path)),
    ];
    await inBatches(ordered, BLOBS_AT_ONCE, async ({ to }) => {
      for (const mark of to && marks.size > 0 ? await this.#marksIn(store.reader, to.id) : []) {
        marks.delete(mark);
        this.#marks.delete(mark);
      }
    });
  }

  #marksIn(reader: ObjectReader, id: string): Promise<Set<string>> {
    return reader.read(id, async (_, pieces) => {
      const [found, pace] = [new Set<string>(), pacer()];
      let tail: Buffer = Buffer.alloc(0);
      for await (const piece of pieces) {
        const bytes = Buffer.concat([tail, piece]);
        this.#search(bytes, found);
        tail = bytes.subarray(-LONGEST_MARK);
        await pace();
      }
      return found;
    });
  }

  #search(bytes: Buffer, found: Set<string>): void {
    const table = this.#lengths ?? [];
    for (let end = 1, hash = 0; end <= bytes.length; end++) {
      hash = roll(hash, bytes[end - 1] ?? 0);
      for (let lengths = table[placeOf(hash)] ?? 0; lengths !== 0; lengths &= lengths - 1) {
        const text = bytes.toString('latin1', Math.max(0, end - 32 + Math.clz32(lengths & -lengths)), end);
        if (this.#marks.has(text)) found.add(text);
      }
    }
  }
}
