/** Runs the jobs that share a key one after another. */
export class Queues {
  readonly #tails = new Map<string, Promise<unknown>>();

  run<T>(key: string, job: () => Promise<T>): Promise<T> {
    const outcome = (this.#tails.get(key) ?? Promise.resolve()).then(job);
    const leave = (): void => {
      if (this.#tails.get(key) === tail) this.#tails.delete(key);
    };
    const tail = outcome.then(leave, leave);
    this.#tails.set(key, tail);
    return outcome;
  }
}

/** Like `Promise.all`, but a failure waits for the rest, which may be using what the caller then clears away. */
export async function together<T extends unknown[]>(...jobs: { [K in keyof T]: Promise<T[K]> }): Promise<T> {
  await Promise.allSettled(jobs);
  return Promise.all(jobs) as Promise<T>;
}

/** Maps `items`, with up to `size` jobs running at once. */
export async function inBatches<T, R>(
  items: T[],
  size: number,
  job: (item: T, at: number) => Promise<R>,
): Promise<R[]> {
  const results: R[] = [];
  for (let start = 0; start < items.length; start += size) {
    results.push(...(await together(...items.slice(start, start + size).map((item, at) => job(item, start + at)))));
  }
  return results;
}
