import type { ErrorCode } from '../base/errors.ts';
import type { Database } from '../store/database.ts';
import { isUnapplied } from '../tasks/changes.ts';
import type { Journal } from '../tasks/journal.ts';
import { tokensOf } from '../tasks/lineage.ts';
import type { Task } from '../tasks/task.ts';
import type { News } from './briefing.ts';
import type { Inbox } from './inbox.ts';
import { dayOf } from './schedule.ts';

export interface Books {
  /** When the heartbeat first ran for this agent. */
  since: number;
  day: string;
  turns: number;
  tokens: number;
  /** Today's turns whose agent did not say what they used. */
  unmetered: number;
  /** All beats so far. */
  beats: number;
  lastBeat?: { id: string; at: number };
  standingGivenAt?: number;
  /** Beats and their subtasks whose cost is not yet known. */
  uncharged: string[];
  /** The messages and ended subtasks that beats were given and have not dealt with, each with the tries that it has had. */
  given: Record<string, number>;
  /** The beats that have failed since one did not. */
  failures: number;
  /** Subtasks that ended without a beat having seen it. */
  unseen: string[];
  /** Subtasks that ended with edits which no beat had merged. */
  unmerged: string[];
}

export interface LedgerParts {
  database: Database;
  journal: Journal;
  inbox: Inbox;
}

// News that makes every beat fail must not hold up the rest for ever.
export const MOST_TRIES = 5;
// These say nothing about the news, and cost nothing.
const AGENT_UNAVAILABLE: (ErrorCode | undefined)[] = ['agent_missing', 'agent_login'];

/** A command, which has an exit code, uses no tokens to report. */
function isUnmetered({ ending, progress }: Task): boolean {
  if (!ending || !progress.started) return false;
  return (ending.usage?.tokens ?? ending.usage?.context_used ?? ending.exit_code) === undefined;
}

/** What one agent's heartbeat has spent and has yet to hear of. It is in the database, so it commits with its tasks. */
export class Ledger {
  readonly books: Books;

  constructor(
    private readonly agent: string,
    private readonly parts: LedgerParts,
    private readonly onGivingUp: (beat: Task) => void,
  ) {
    const row = parts.database.get<{ books: string }>('SELECT books FROM heartbeats WHERE agent = ?', agent);
    this.books = {
      ...{ since: Date.now(), day: '', turns: 0, tokens: 0, unmetered: 0, beats: 0, failures: 0 },
      ...{ given: {}, uncharged: [], unseen: [], unmerged: [] },
      ...JSON.parse(row?.books ?? '{}'),
    };
  }

  /** Subtasks of earlier beats that are still running. */
  running(): Task[] {
    return this.#tasks(this.books.uncharged).filter((task) => task.spec.door === 'task');
  }

  unseen(): Task[] {
    return this.#tasks(this.books.unseen).filter((task) => !task.facts.seen);
  }

  unmerged(): Task[] {
    return this.#tasks(this.books.unmerged).filter(isUnapplied);
  }

  /** The turns spent today, and those that running subtasks may still spend. */
  get committedTurns(): number {
    return this.running().reduce((sum, task) => sum + 1 + (task.spec.lineage?.allowance ?? 0), this.books.turns);
  }

  /** Charges what has ended since the last call, failed or not. */
  settle(): void {
    const { books } = this;
    const before = JSON.stringify(books);
    if (books.day !== dayOf(Date.now()))
      Object.assign(books, { day: dayOf(Date.now()), turns: 0, tokens: 0, unmetered: 0 });
    const pending = this.#tasks(books.uncharged);
    books.uncharged = [];
    for (const task of pending) {
      if (isUnmetered(task)) books.unmetered++;
      if (!task.closed) books.uncharged.push(task.id);
      else if (task.spec.door === 'heartbeat') {
        // Its subtasks are charged one by one, since some outlive it.
        books.tokens += tokensOf(task) - (task.ending?.subtasks?.tokens ?? 0);
        pending.push(...this.parts.journal.childrenOf(task).filter((child) => !child.facts.charged));
        this.#closeNews(task);
      } else {
        task.note({ charged: true });
        books.turns += 1 + (task.ending?.subtasks?.count ?? 0);
        books.tokens += tokensOf(task);
        if (!task.facts.seen) books.unseen.push(task.id);
        if (isUnapplied(task)) books.unmerged.push(task.id);
      }
    }
    if (JSON.stringify(books) !== before) this.#save();
  }

  /** Call it with no await since the beat was created, so that one commit holds both. The beat adopts the subtasks. */
  charge(beat: Task, { messages, ended, standing }: News): void {
    const { books } = this;
    const adopted = [...this.running(), ...ended];
    for (const task of adopted) task.note({ parent: beat.id });
    if (adopted.length > 0) beat.note({ delegated: true });
    Object.assign(books, {
      turns: books.turns + 1,
      lastBeat: { id: beat.id, at: Date.now() },
      uncharged: [beat.id],
      beats: books.beats + 1,
      given: Object.fromEntries([...messages, ...ended].map(({ id }) => [id, books.given[id] ?? 0])),
      unseen: this.unseen().map(({ id }) => id),
      unmerged: this.unmerged().map(({ id }) => id),
    });
    if (standing !== undefined) books.standingGivenAt = Date.now();
    this.#save();
  }

  /** What a failed beat was given stays news. A cancel is the person's word to drop it. */
  #closeNews(beat: Task): void {
    const { books } = this;
    const failed = beat.state === 'failed' || beat.state === 'rejected';
    const wasTried = beat.progress.started && !AGENT_UNAVAILABLE.includes(beat.ending?.error?.code);
    const given = Object.entries(books.given).map(([id, tries]) => [id, tries + (wasTried ? 1 : 0)] as const);
    const done = given.filter(([, tries]) => !failed || tries >= MOST_TRIES).map(([id]) => id);
    this.parts.inbox.markRead(done);
    books.given = Object.fromEntries(given.filter(([id]) => !done.includes(id)));
    books.unseen = books.unseen.filter((id) => !done.includes(id));
    books.failures = failed ? books.failures + 1 : 0;
    if (failed && done.length > 0) this.onGivingUp(beat);
  }

  #tasks(ids: string[]): Task[] {
    return ids.flatMap((id) => this.parts.journal.find(id) ?? []);
  }

  #save(): void {
    this.parts.database.write(
      'INSERT OR REPLACE INTO heartbeats VALUES (?, ?)',
      this.agent,
      JSON.stringify(this.books),
    );
  }
}
