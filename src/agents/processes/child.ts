// A running agent, together with everything that it has started.
import type { Readable, Writable } from 'node:stream';
import { setTimeout as pause } from 'node:timers/promises';
import { MeshError } from '../../base/errors.ts';
import type { CountedInput } from './counted-input.ts';
import { activityOf, type ProcessTree, servesParent, signal } from './process-tree.ts';

/** A process that waits on a dead disk or driver obeys no signal, and must not hold the node up for ever. */
const PATIENCE_MS = 10_000;
/** A thread that is still inside the kernel by now, such as one that waits for a stopped child, will stop on leaving. */
const KERNEL_WAIT_MS = 200;
/** Enough to save a file or drop a lock, and short enough for a person who is waiting for a cancel. */
const WARNING_MS = 5000;

export interface Exit {
  code: number | null;
  signal: string | null;
}

/** The first process of a tree. */
export interface Leader {
  stdin: Writable;
  stdout: Readable;
  stderr: Readable;
  input?: CountedInput | undefined;
  exited: Promise<Exit>;
  /** A sandbox's own process, whose exit takes all the others with it. */
  supervisor?: number;
}

interface Pause {
  users: number;
  /** Those that the node stopped, parents first. */
  stopped: number[];
  /** What the tree looked like once it was still. */
  still?: string;
  ran: boolean;
  reached?: Promise<void>;
}

class Restless extends MeshError {}

export class Child {
  readonly stdin: Writable;
  readonly stdout: Readable;
  readonly stderr: Readable;
  /** Never rejects. By then no descendant is left. */
  readonly exited: Promise<Exit>;
  /** The most bytes of its input that it can have read. It is known after its exit, if the input was counted. */
  mostRead = Infinity;
  #pause: Pause | undefined;
  #warning: Promise<void> | undefined;
  #ended = false;

  /** `cleanUp` runs when the last process has gone. */
  constructor(
    private readonly leader: Leader,
    private readonly tree: ProcessTree,
    cleanUp: () => void,
  ) {
    // Writing to an agent that has gone is reported by `exited`.
    this.stdin = leader.stdin.on('error', () => {});
    this.stdout = leader.stdout;
    this.stderr = leader.stderr;
    this.exited = leader.exited.then(async (exit) => {
      await this.#warning;
      await this.killAllBut(new Set()).catch(() => {});
      this.#ended = true;
      cleanUp();
      if (leader.input) this.mostRead = await leader.input.close();
      return exit;
    });
  }

  /** Sends every process SIGTERM, and kills those that are still there after the warning. */
  async terminate(): Promise<void> {
    // A paused process could not act on it.
    if (!this.#pause) this.#warning ??= this.#warn().catch(() => {});
    await this.#warning;
    await this.kill();
  }

  async kill(): Promise<void> {
    await this.killAllBut(new Set());
    await Promise.race([this.exited, pause(PATIENCE_MS, undefined, { ref: false })]);
  }

  /** How many bytes it has been sent so far, if its input is counted. */
  get sent(): number {
    return this.leader.input?.stdin.bytesWritten ?? 0;
  }

  async processes(): Promise<Set<number>> {
    return new Set(this.#pids());
  }

  /** Ends what has started since `before`, except the agent's servers: some start late, and none is started twice. */
  endLeftovers(before: Set<number>): Promise<void> {
    const servers = new Set<number>();
    for (const each of this.#ended ? [] : this.tree.list()) {
      if (before.has(each.pid)) continue;
      if (servers.has(each.parent) || (before.has(each.parent) && servesParent(each))) servers.add(each.pid);
    }
    return this.killAllBut(new Set([...before, ...servers]));
  }

  async killAllBut(kept: Set<number>): Promise<void> {
    const current = this.#pause;
    if (current?.still === undefined) return this.#killUntilGone(kept);
    // Dying is the one change that a pause allows.
    current.ran ||= this.#look().print !== current.still;
    current.still = undefined;
    await this.#killUntilGone(kept);
    current.still = this.#look().print;
  }

  async #warn(): Promise<void> {
    const { supervisor } = this.leader;
    // A shell dies at once. Held still, the supervisor does not then take down the job that the shell was waiting for.
    for (const pid of this.#pids()) signal(pid, pid === supervisor ? 'SIGSTOP' : 'SIGTERM');
    const deadline = performance.now() + WARNING_MS;
    const isBusy = (): boolean => this.#pids().some((pid) => pid !== supervisor);
    for (let wait = 5; isBusy() && performance.now() < deadline; wait = Math.min(wait * 2, 100)) await pause(wait);
  }

  async #killUntilGone(kept: Set<number>): Promise<void> {
    const deadline = performance.now() + PATIENCE_MS;
    for (let wait = 1; performance.now() < deadline; wait = Math.min(wait * 2, 100)) {
      // Stopped first, none can fork a child that its death would then cut loose.
      const doomed = new Set<number>();
      for (let before = -1; doomed.size > before && performance.now() < deadline;) {
        before = doomed.size;
        for (const pid of this.#pids()) if (!kept.has(pid) && signal(pid, 'SIGSTOP')) doomed.add(pid);
        if (doomed.size === 0) return;
      }
      for (const pid of [...doomed].reverse()) signal(pid, 'SIGKILL');
      await pause(wait);
    }
  }

  /** Runs `work` while no process of the agent's can. Throws if one ran all the same. */
  async whilePaused<T>(work: () => Promise<T>): Promise<T> {
    this.#pause ??= { users: 0, stopped: [], ran: false };
    const current = this.#pause;
    current.users++;
    try {
      current.reached ??= this.#stopAll(current);
      await current.reached;
      const result = await work();
      if (current.ran || (current.still !== undefined && this.#look().print !== current.still)) {
        throw new Restless('agent_failed', 'The agent ran while the node was reading its files. Run the task again.');
      }
      return result;
    } finally {
      if (--current.users === 0) {
        this.#pause = undefined;
        // Children first, so that no shell sees its job as stopped.
        for (const pid of current.stopped.reverse()) signal(pid, 'SIGCONT');
      }
    }
  }

  /** For work that may be done twice. If a process runs or dies during the pause, all are killed and it is done again. */
  async whilePausedOrDead<T>(work: () => Promise<T>): Promise<T> {
    try {
      return await this.whilePaused(work);
    } catch (error) {
      if (!(error instanceof Restless)) throw error;
      await this.kill();
      return work();
    }
  }

  #pids(): number[] {
    return this.#ended ? [] : this.tree.list().map(({ pid }) => pid);
  }

  #look(pids = this.#pids()): { states: string; print: string } {
    const activity = activityOf(pids);
    const states = activity.map((each) => each.states).join('');
    return { states, print: [pids, states, ...activity.map((each) => each.work)].join(' ') };
  }

  async #stopAll(current: Pause): Promise<void> {
    const start = performance.now();
    for (let last = ''; performance.now() - start < PATIENCE_MS; await pause(1)) {
      const members = this.#ended ? [] : this.tree.list();
      for (const { pid, state } of members) {
        if (state !== 'T' && signal(pid, 'SIGSTOP') && !current.stopped.includes(pid)) current.stopped.push(pid);
      }
      const { states, print } = this.#look(members.map(({ pid }) => pid));
      const still = performance.now() - start < KERNEL_WAIT_MS ? /^[TtZ]*$/ : /^[TtZDU]*$/;
      if (still.test(states) && print === last) {
        current.still = print;
        return;
      }
      last = print;
    }
    throw new Restless('agent_failed', 'A process of the agent would not stop. Cancel the task to end it.');
  }
}
