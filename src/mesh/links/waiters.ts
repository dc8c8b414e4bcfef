import { MeshError } from '../../base/errors.ts';
import type { Roster } from '../members/roster.ts';
import type { Links } from './links.ts';

function notAMember(): MeshError {
  return new MeshError('revoked', 'That node is no longer in this mesh: it was revoked, or one of the two left.');
}

/** Those who wait for a peer to come up. There may be one for every open task. */
export class Waiters {
  readonly #byKey = new Map<string, Set<(error?: unknown) => void>>();

  constructor(
    private readonly roster: Roster,
    private readonly links: Links,
  ) {
    links.on('up', (key) => this.#wake(key));
    roster.on('removed', (key) => this.#wake(key, notAMember()));
  }

  async whenUp(key: string, signal: AbortSignal): Promise<void> {
    signal.throwIfAborted();
    if (!this.roster.isMember(key)) throw notAMember();
    if (this.links.isUp(key)) return;
    const waiting = this.#byKey.getOrInsert(key, new Set());
    await new Promise<void>((resolve, reject) => {
      const abort = (): void => finish(signal.reason);
      const finish = (error?: unknown): void => {
        waiting.delete(finish);
        signal.removeEventListener('abort', abort);
        if (error === undefined) resolve();
        else reject(error);
      };
      waiting.add(finish);
      signal.addEventListener('abort', abort);
    });
  }

  #wake(key: string, error?: MeshError): void {
    for (const finish of this.#byKey.get(key) ?? []) finish(error);
    this.#byKey.delete(key);
  }
}
