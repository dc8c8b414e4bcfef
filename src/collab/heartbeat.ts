import { failureOf, MeshError } from '../base/errors.ts';
import type { Health, Problem } from '../base/health.ts';
import type { AgentConfig } from '../config/agents.ts';
import type { ConfigFile, Standing } from '../config/schema.ts';
import { isUnapplied } from '../tasks/changes.ts';
import { addressOf } from '../tasks/placement.ts';
import type { Denial, TaskState } from '../tasks/progress.ts';
import type { TaskService } from '../tasks/service.ts';
import type { Task } from '../tasks/task.ts';
import { briefing, type News } from './briefing.ts';
import { Ledger, type LedgerParts, MOST_TRIES } from './ledger.ts';
import { nextDue, nextMidnight, pauseAfter } from './schedule.ts';

export interface HeartbeatParts extends LedgerParts {
  config: Pick<ConfigFile, 'heartbeat' | 'limits'>;
  service: TaskService;
  health: Health;
}

export interface HeartbeatView {
  agent: string;
  enabled: boolean;
  last_beat: { task: string; at: string; state: TaskState } | null;
  /** Null when only news will wake it. */
  next_beat: string | null;
  unread: number;
  budget: {
    turns: number;
    max_turns: number;
    tokens: number;
    max_tokens: number;
    unmetered_turns: number;
    spent: boolean;
  };
  /** The beat whose changes wait for `apply`. They include those of the beats before it. */
  waiting_result: string | null;
  /** Subtasks whose edits no beat has merged. */
  unmerged_subtasks: string[];
  denied: Denial[];
  last_error: string | null;
}

// Each beat pays again for the conversation so far, and one that outgrew the model would fail for ever.
const BEATS_A_CONVERSATION = 20;
const RECENT_TASKS = 10;
const LOOK_EVERY_MS = 1000;

/** Wakes one agent when it has news, within its daily budget. With no news there is no model call. */
export class Heartbeat {
  readonly #ledger: Ledger;
  readonly #conversation: { door: 'heartbeat'; context: string };
  readonly #caps: { turns: number; tokens: number };
  readonly #configuredAt = Date.now();
  #stopped = false;
  #looking: Promise<void> | undefined;
  #notBefore = 0;
  #failure: string | undefined;

  private constructor(
    private readonly agent: string,
    private readonly standing: Standing,
    private readonly parts: HeartbeatParts,
  ) {
    const { heartbeat } = parts.config;
    this.#ledger = new Ledger(agent, parts, ({ id }) => {
      const what = `gave up on messages or subtasks after ${MOST_TRIES} beats failed at them`;
      this.#report('gave_up', 'warning', `${what}. \`a2a-mesh show --prompt ${id.slice(0, 8)}\` prints them.`);
    });
    this.#conversation = { door: 'heartbeat', context: `heartbeat-${agent}` };
    this.#caps = {
      turns: standing.max_turns ?? heartbeat.max_turns,
      tokens: standing.max_tokens ?? heartbeat.max_tokens,
    };
  }

  static forAll(agents: AgentConfig[], parts: HeartbeatParts): Heartbeat[] {
    return agents.flatMap(({ name, heartbeat }) => (heartbeat ? [new Heartbeat(name, heartbeat, parts)] : []));
  }

  start(): void {
    const { enabled, interval } = this.parts.config.heartbeat;
    const look = async (): Promise<void> => {
      if (this.#stopped) return;
      this.#looking = this.#look();
      await this.#looking;
      setTimeout(look, Math.min(interval, LOOK_EVERY_MS)).unref();
    };
    if (enabled) void look();
    else this.#report('off', 'notice', 'has a heartbeat, but nothing wakes it until heartbeat.enabled is true.');
  }

  /** Starts no more beats. One that has started runs on. */
  async stop(): Promise<void> {
    this.#stopped = true;
    await this.#looking;
  }

  view(): HeartbeatView {
    const { books } = this.#ledger;
    this.#ledger.settle();
    const beat = this.#lastBeat();
    const due = this.#hasNews(this.#news()) ? Date.now() : this.#standingDue();
    const next = due && Math.max(due, this.#earliest(), this.#isSpent() ? nextMidnight(Date.now()) : 0);
    const { enabled } = this.parts.config.heartbeat;
    return {
      agent: this.agent,
      enabled,
      last_beat: beat ? { task: beat.id, at: new Date(beat.record.createdAt).toISOString(), state: beat.state } : null,
      next_beat: enabled && next ? new Date(next).toISOString() : null,
      unread: this.parts.inbox.countUnread(this.agent),
      budget: {
        turns: books.turns,
        max_turns: this.#caps.turns,
        tokens: books.tokens,
        max_tokens: this.#caps.tokens,
        unmetered_turns: books.unmetered,
        spent: this.#isSpent(),
      },
      waiting_result: this.#waitingResult()?.id ?? null,
      unmerged_subtasks: this.#ledger.unmerged().map(({ id }) => id),
      denied: beat?.progress.denied ?? [],
      last_error: this.#failure ?? beat?.ending?.error?.message ?? null,
    };
  }

  async #look(): Promise<void> {
    const { service, health, config } = this.parts;
    // Read first, so that a beat which ends later is charged before the next one starts.
    const isBeating = this.#lastBeat()?.closed === false;
    this.#ledger.settle();
    if (!this.#isSpent()) health.clear(`heartbeat_cap:${this.agent}`);
    if (isBeating || !service.accepting || Date.now() < this.#earliest()) return;
    const news = this.#news();
    if (!this.#hasNews(news)) return;
    if (this.#isSpent()) {
      const key = this.#ledger.books.tokens >= this.#caps.tokens ? 'max_tokens' : 'max_turns';
      const message = `has reached its daily cap (heartbeat.${key}), and sleeps until tomorrow. Its messages are kept.`;
      return this.#report('cap', 'warning', message);
    }
    try {
      await this.#beat(news);
      this.#failure = undefined;
      health.clear(`heartbeat_stuck:${this.agent}`);
    } catch (error) {
      this.#failure = failureOf(error).message;
      this.#report('stuck', 'warning', `cannot be woken. ${this.#failure}`);
      this.#notBefore = Date.now() + config.heartbeat.interval;
    }
  }

  async #beat(news: News): Promise<void> {
    const { service, journal, config } = this.parts;
    const team = service.offers().filter((offer) => offer.inbox);
    const self = team.find((offer) => offer.local && offer.agent === this.agent);
    if (!self) return;
    if (self.shell)
      throw new MeshError('bad_config', `A shell would run its messages. Remove agents.${this.agent}.heartbeat.`);
    const inTeam = (task: Task): boolean => team.some((offer) => addressOf(offer) === task.address);
    const recent = journal
      .list(RECENT_TASKS * 10)
      .filter(inTeam)
      .slice(0, RECENT_TASKS);
    const { workspace } = this.standing;
    const { turns, tokens, beats } = this.#ledger.books;
    const allowance = Math.min(config.limits.subtasks, this.#caps.turns - turns - 1);
    const isLast = (beats + 1) % BEATS_A_CONVERSATION === 0;
    await service.submit({
      ...this.#conversation,
      address: addressOf(self),
      prompt: briefing(self, team, recent, news, isLast),
      can_ask: false,
      workspace: workspace ? { cwd: workspace, directory: workspace, include: [] } : undefined,
      lineage: { depth: 0, allowance, holders: [], tokens: this.#caps.tokens - tokens },
      onCreate: (beat) => {
        if (beats % BEATS_A_CONVERSATION === 0) beat.note({ afresh: true });
        this.#ledger.charge(beat, news);
      },
    });
  }

  #report(kind: string, severity: Problem['severity'], what: string): void {
    this.parts.health.report({ code: `heartbeat_${kind}:${this.agent}`, severity, message: `${this.agent} ${what}` });
  }

  #news(): News {
    const { given, failures } = this.#ledger.books;
    const isBeating = this.#lastBeat()?.closed === false;
    const waits = ({ id }: { id: string }): boolean => !(isBeating && id in given);
    return {
      messages: this.parts.inbox.unread(this.agent).filter(waits),
      ended: this.#ledger.unseen().filter(waits),
      isRepeat: failures > 0 && Object.keys(given).length > 0,
      standing: Date.now() >= (this.#standingDue() ?? Infinity) ? this.standing.prompt : undefined,
    };
  }

  #hasNews({ messages, ended, standing }: News): boolean {
    return messages.length > 0 || ended.length > 0 || standing !== undefined;
  }

  #standingDue(): number | undefined {
    return nextDue(this.standing, this.#ledger.books.standingGivenAt, this.#ledger.books.since);
  }

  /** A clock that was set back must not silence the agent until it has caught up. */
  #earliest(): number {
    const { lastBeat, failures } = this.#ledger.books;
    const last = lastBeat?.at ?? 0;
    // A reload or a restart may have been the cure.
    const pause = pauseAfter(last < this.#configuredAt ? 0 : failures, this.parts.config.heartbeat.interval);
    return Math.max(this.#notBefore, last > Date.now() ? 0 : last + pause);
  }

  #isSpent(): boolean {
    return this.#ledger.committedTurns >= this.#caps.turns || this.#ledger.books.tokens >= this.#caps.tokens;
  }

  #lastBeat(): Task | undefined {
    const { lastBeat } = this.#ledger.books;
    return lastBeat && this.parts.journal.find(lastBeat.id);
  }

  #waitingResult(): Task | undefined {
    const { journal } = this.parts;
    const beat = this.standing.workspace ? journal.latestWithChanges(this.#conversation) : undefined;
    return beat && isUnapplied(beat) ? beat : undefined;
  }
}
