import { EventEmitter, once } from 'node:events';
import type { AgentConfig } from '../../config/agents.ts';
import type { ConfigFile } from '../../config/schema.ts';
import type { Site } from '../sites/site.ts';
import type { Child } from './child.ts';
import type { Launcher, SpawnOptions } from './launcher.ts';
import { Warm } from './warm.ts';

/** The node's agent processes: at most `pool.max_processes`, kept warm until idle or crowded out. */
export class Pool {
  readonly #warm = new Map<string, Warm>();
  /** What each was started with, which a reload of the config may change. */
  readonly #recipes = new WeakMap<Warm, string>();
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

  /** The place of a site's process. The caller releases it. */
  hold({ key, exclusive, launch }: Pick<Site, 'key' | 'exclusive' | 'launch'>, agent: AgentConfig): Warm {
    const current = this.#warm.get(key);
    const { command, args, env, trust, working_dir, mode, preset } = agent;
    const recipe = JSON.stringify([
      command,
      args,
      env,
      trust,
      working_dir,
      mode,
      preset?.command,
      launch.env,
      launch.mounts,
      this.launcher.settings,
    ]);
    if (current && this.#recipes.get(current) !== recipe) {
      if (current.idle) void current.end();
      // A slot's process that is not idle is held by `--keep`, and stays as it is.
      else if (!exclusive) current.drain();
    }
    const warm = current?.usable ? current : new Warm(current, !exclusive, () => this.#room.emit('change'));
    if (warm !== current) {
      this.#warm.set(key, warm);
      this.#recipes.set(warm, recipe);
      void warm.ended.then(() => this.#warm.get(key) === warm && this.#warm.delete(key));
    }
    return warm.hold();
  }

  /** An `extra` process serves one that is already running, so it is not counted and never waits. */
  async spawn(options: SpawnOptions, signal: AbortSignal, extra: boolean, onWait?: () => void): Promise<Child> {
    if (extra) return this.launcher.spawn(options);
    for (let waits = 0; this.#processes >= this.config.max_processes; waits++) {
      const candidates = [...this.#warm.values()]
        .filter((warm) => warm.spawned && warm.usable)
        .sort((a, b) => a.lastUsed - b.lastUsed);
      const idlest = candidates.find((warm) => warm.idle);
      // A shared process whose tasks overlap is never idle, so it must stop taking new ones.
      const busy = idlest || waits > 0 ? undefined : candidates.find((warm) => warm.shared);
      if (!idlest && waits === 0) onWait?.();
      busy?.drain();
      await (idlest ? idlest.end() : once(this.#room, 'change', { signal }));
      signal.throwIfAborted();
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
