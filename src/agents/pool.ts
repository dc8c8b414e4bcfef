import { EventEmitter, once } from 'node:events';
import type { ConfigFile } from '../config/schema.ts';
import type { Child } from './child.ts';
import type { Launcher, SpawnOptions } from './launcher.ts';
import { Warm } from './warm.ts';

/** The node's agent processes: at most `pool.max_processes`, kept warm until idle or crowded out. */
export class Pool {
  readonly #warm = new Map<string, Warm>();
  readonly #room = new EventEmitter().setMaxListeners(0);
  readonly #sweeper: NodeJS.Timeout;
  #processes = 0;

  constructor(
    private readonly launcher: Launcher,
    private readonly config: ConfigFile['pool'],
  ) {
    const sweep = (): void => {
      for (const warm of this.#warm.values()) warm.sweep(config.idle_shutdown);
    };
    this.#sweeper = setInterval(sweep, Math.min(config.idle_shutdown / 2, 30_000));
  }

  /** The place of the process named `key`. The caller releases it. */
  hold(key: string): Warm {
    const current = this.#warm.get(key);
    const warm = current?.usable ? current : new Warm(current, () => this.#room.emit('change'));
    if (warm !== current) {
      this.#warm.set(key, warm);
      void warm.ended.then(() => this.#warm.get(key) === warm && this.#warm.delete(key));
    }
    return warm.hold();
  }

  /** An `extra` process serves one that is already running, so it is not counted and never waits. */
  async spawn(options: SpawnOptions, signal: AbortSignal, extra: boolean): Promise<Child> {
    if (extra) return this.launcher.spawn(options);
    while (this.#processes >= this.config.max_processes) {
      const all = [...this.#warm.values()];
      const [idlest] = all.filter((warm) => warm.idle && warm.usable).sort((a, b) => a.lastUsed - b.lastUsed);
      void idlest?.end();
      await once(this.#room, 'change', { signal });
    }
    this.#processes++;
    const vacate = (): void => {
      this.#processes--;
      this.#room.emit('change');
    };
    const spawning = this.launcher.spawn(options);
    spawning.then((child) => child.exited).then(vacate, vacate);
    return spawning;
  }

  async end(key: string): Promise<void> {
    await this.#warm.get(key)?.end();
  }

  async stop(): Promise<void> {
    clearInterval(this.#sweeper);
    await Promise.all([...this.#warm.values()].map((warm) => warm.end()));
  }
}
