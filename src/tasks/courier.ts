import type { Guard } from '../net/guard.ts';
import { jsonOf } from '../net/long-text.ts';

/** One POST to a webhook. */
export interface Notification {
  url: string;
  /** The URL is from the operator's own config, and so may be private. */
  trusted?: boolean;
  headers: Record<string, string>;
  /** Sent as JSON. It may hold a `LongText`. */
  body: unknown;
}

// A backlog must not flood a server that has just come back, and a silent server must hold up no other.
const AT_ONCE_FOR_A_SERVER = 8;

/** Posts notifications through the guard, a few at a time for each server. */
export class Courier {
  readonly #lines = new Map<string, { busy: number; waiting: (() => void)[] }>();

  constructor(private readonly guard: Pick<Guard, 'post'>) {}

  async post({ url, trusted, headers, body }: Notification, signal: AbortSignal): Promise<void> {
    const server = new URL(url).origin;
    const line = this.#lines.getOrInsert(server, { busy: 0, waiting: [] });
    if (line.busy < AT_ONCE_FOR_A_SERVER) line.busy++;
    else await new Promise<void>((resolve) => line.waiting.push(resolve));
    try {
      const typed = { 'content-type': 'application/json', ...headers };
      await this.guard.post(url, { trusted, headers: typed, body: jsonOf(body), signal });
    } finally {
      const next = line.waiting.shift();
      if (next) next();
      else if (--line.busy === 0) this.#lines.delete(server);
    }
  }
}
