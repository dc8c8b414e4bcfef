import type { AgentConfig } from '../../config/agents.ts';
import type { Limits } from '../../config/schema.ts';
import type { AcpProcess } from '../acp/acp-process.ts';
import { Sessions } from '../acp/sessions.ts';
import type { Child } from './child.ts';

export interface Running {
  process: AcpProcess;
  sessions: Sessions;
}

/** The life of one warm process: started by its first user, shared by later ones, and ended by the last. */
export class Warm {
  lastUsed = performance.now();
  readonly #ending = Promise.withResolvers<void>();
  readonly ended: Promise<void> = this.#ending.promise;
  #users = 0;
  #retired = false;
  #child: Promise<Child> | undefined;
  #starting: Promise<Running> | undefined;
  #process: AcpProcess | undefined;
  #running: Running | undefined;
  #shieldedFrom: string[] = [];
  #replaced: Promise<void> | undefined;
  /** Commands that `--keep` left running in the slot. */
  readonly #lingering = new Set<Child>();
  readonly #predecessorEnded: Promise<void> | undefined;
  readonly #stop = new AbortController();

  constructor(
    predecessor: Warm | undefined,
    readonly shared: boolean,
    private readonly onIdle: () => void,
  ) {
    this.#predecessorEnded = predecessor?.ended;
  }

  get usable(): boolean {
    return !this.#retired && !this.#running?.sessions.clogged;
  }

  /** The process has gone by itself. The next user to connect starts another. */
  get #isDead(): boolean {
    return this.#running?.process.alive === false;
  }

  /** False while it waits for room in the pool. */
  get spawned(): boolean {
    return this.#process !== undefined;
  }

  get printed(): string {
    return this.#process?.printed.text ?? '';
  }

  get idle(): boolean {
    return this.#users === 0;
  }

  get shielded(): boolean {
    return this.#shieldedFrom.length > 0;
  }

  hold(): this {
    this.#users++;
    return this;
  }

  release(): void {
    this.lastUsed = performance.now();
    if (--this.#users > 0) return;
    if (this.usable && this.#running && !this.#isDead) this.onIdle();
    else void this.end();
  }

  connect(agent: AgentConfig, limits: Limits, spawn: (signal: AbortSignal) => Promise<Child>): Promise<Running> {
    this.#starting ??= this.#start(agent, limits, spawn).catch((error) => {
      this.#retired = true;
      throw error;
    });
    return this.#starting;
  }

  /**
   * A process is shielded only from the workspace settings that were there at its start. This replaces one that has
   * died or has not met all of `settings`, and returns false if other tasks are using it.
   * Call `connect` next, in the same tick.
   */
  shieldFrom(settings: string[]): boolean {
    if (this.#starting && !this.#isDead) {
      if (settings.every((each) => this.#shieldedFrom.includes(each))) return true;
      if (this.#users > 1) return false;
    }
    this.#running?.sessions.drop();
    this.#replaced = this.#running?.process.child.kill();
    [this.#starting, this.#running, this.#process] = [undefined, undefined, undefined];
    this.#shieldedFrom = settings;
    return true;
  }

  adopt(child: Child): void {
    this.#lingering.add(child);
  }

  /** Runs `work` while nothing of the agent's can touch its directory. */
  async paused<T>(work: () => Promise<T>, { repeatable = false } = {}): Promise<T> {
    await this.#predecessorEnded;
    if (!this.usable) await this.end();
    else if (this.#isDead) await this.#running?.process.child.kill();
    const children = this.usable ? [...this.#lingering, ...(this.#running ? [this.#running.process.child] : [])] : [];
    const how = repeatable ? 'whilePausedOrDead' : 'whilePaused';
    return children.reduce((inner, child) => () => child[how](inner), work)();
  }

  /** It takes no new work, and ends at once unless another task is using it. */
  async retire(): Promise<void> {
    this.#retired = true;
    if (this.#users <= 1) await this.end();
  }

  /** It takes no new work, and ends after the tasks that it has. */
  drain(): void {
    this.#retired = true;
  }

  sweep(idleMs: number): void {
    if (this.idle && performance.now() - this.lastUsed > idleMs) this.#retired = true;
    else this.#running?.sessions.closeIdleFor(idleMs);
    if (this.idle && (!this.usable || this.#isDead)) void this.end();
  }

  async end(): Promise<void> {
    // One that is only in the way has nothing to save, and a task or a person is waiting for it to go.
    const isSpare = this.idle && !this.#retired;
    this.#retired = true;
    this.#stop.abort();
    const child = await this.#child?.catch(() => undefined);
    await Promise.all([child, ...this.#lingering].map((each) => (isSpare ? each?.kill() : each?.terminate())));
    this.#running?.sessions.drop();
    this.#ending.resolve();
  }

  async #start(agent: AgentConfig, limits: Limits, spawn: (signal: AbortSignal) => Promise<Child>): Promise<Running> {
    this.#child = Promise.resolve(this.#replaced).then(() => {
      this.#stop.signal.throwIfAborted();
      return spawn(this.#stop.signal);
    });
    // Loaded on first use, while the agent starts: a node that only sends tasks never pays for the ACP SDK.
    const [child, { AcpProcess }] = await Promise.all([this.#child, import('../acp/acp-process.ts')]);
    const process = new AcpProcess(agent, child, limits);
    this.#process = process;
    await process.initialize();
    this.#running = { process, sessions: new Sessions(process) };
    void child.exited.then(() => (this.idle ? this.end() : undefined));
    return this.#running;
  }
}
