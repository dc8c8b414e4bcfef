import { TurnoverMap } from '../base/turnover-map.ts';

export interface Reply {
  id?: unknown;
  result?: unknown;
  error?: unknown;
}

/** The JSON-RPC requests that this end has sent on one connection, until their replies come. */
export class Calls {
  #waiting = new TurnoverMap<unknown, { resolve(result: unknown): void; reject(error: unknown): void }>();
  #lastId = 0;
  #ended: Promise<unknown> | undefined;

  constructor(
    private readonly send: (request: object) => void,
    /** Turns a reply's `error` into what the caller catches. */
    private readonly explain: (error: unknown) => Error,
  ) {}

  request(method: string, params: unknown): Promise<unknown> {
    return new Promise((resolve, reject) => {
      if (this.#ended) return void this.#ended.then(reject);
      const id = ++this.#lastId;
      this.send({ jsonrpc: '2.0', id, method, params });
      this.#waiting.set(id, { resolve, reject });
    });
  }

  /** False if no request was waiting for it. */
  receive({ id, result, error }: Reply): boolean {
    const call = this.#waiting.get(id);
    if (error == null) call?.resolve(result);
    else call?.reject(this.explain(error));
    return this.#waiting.delete(id);
  }

  /** Fails every open and later request with `reason`, which may take a while to find out. */
  end(reason: Error | Promise<Error>): void {
    this.#ended = Promise.resolve(reason);
    for (const { reject } of this.#waiting.values()) void this.#ended.then(reject);
    this.#waiting = new TurnoverMap();
  }
}
