/**
 * A map for what comes and goes with each task. V8 leaves a Map's values behind in each table that it outgrows, and
 * those stay until a full collection, so every finished task would be copied to the old heap. Here only an emptied box is.
 */
export class TurnoverMap<Key, Value> {
  readonly #boxes = new Map<Key, { value: Value | undefined }>();

  get(key: Key): Value | undefined {
    return this.#boxes.get(key)?.value;
  }

  set(key: Key, value: Value): void {
    this.#boxes.set(key, { value });
  }

  /** False if there was nothing to delete. */
  delete(key: Key): boolean {
    const box = this.#boxes.get(key);
    if (box) box.value = undefined;
    return this.#boxes.delete(key);
  }

  /** The earliest first. */
  values(): Value[] {
    return Array.from(this.#boxes.values(), ({ value }) => value as Value);
  }
}
