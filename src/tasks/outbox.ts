// Webhooks are readers of the task log. Each row holds what its webhook was last told, so nothing else is queued.
import { MeshError, messageOf } from '../base/errors.ts';
import type { Log } from '../base/log.ts';
import type { Database } from '../store/database.ts';
import type { Sealer } from '../store/sealer.ts';
import type { Courier, Notification } from './courier.ts';
import type { Journal } from './journal.ts';
import type { Task } from './task.ts';

export interface Webhook<Settings = unknown> {
  /** Unique among the task's webhooks. */
  id: string;
  format: string;
  /** The format's own: where to post, and with which credentials. Stored sealed. */
  settings: Settings;
}

/** Its URL and credentials are the config's, as they are when a notification is sent. */
export const OPERATOR_WEBHOOK: Webhook = { id: 'operator', format: 'operator', settings: null };

/** A door's way to tell of the state that a task is in. With no notifications, that state is not worth telling. */
export type Format = (task: Task, settings: never) => Iterable<Notification>;

export interface OutboxParts {
  database: Database;
  journal: Journal;
  sealer: Sealer;
  courier: Courier;
  formats: Record<string, Format>;
  /** How many webhooks one task may have. */
  limit: number;
  log: Log;
}

interface Row {
  task: string;
  id: string;
  format: string;
  sealed: string;
  told: string;
}

const FIRST_RETRY_MS = 500;
const LONGEST_RETRY_MS = 300_000;
// Long enough for a server that is down over a weekend.
const GIVE_UP_MS = 3 * 86_400_000;
// About an hour's worth, for a laptop that wakes after longer than that with its network not yet up.
const FEWEST_TRIES = 20;
const NOTHING_YET = 'submitted ';

/** Changes when the state does, or when the task comes to wait for another approval. */
const newsOf = (task: Task): string =>
  `${task.state} ${task.finished ? '' : task.progress.approvals.map(({ id }) => id)}`;

export class Outbox {
  /** The webhooks that have yet to hear of their task's end: by task, then by id. */
  readonly #owed = new Map<string, Map<string, AbortController>>();

  constructor(private readonly parts: OutboxParts) {}

  /** Takes up what was owed when the node stopped. */
  resume(): void {
    const { database, journal } = this.parts;
    for (const row of database.all<Row>('SELECT * FROM webhooks WHERE told IS NOT NULL')) {
      const [task, webhook] = [journal.find(row.task), this.#open(row)];
      if (task && webhook) this.#start(task, webhook, row.told);
    }
  }

  stop(): void {
    for (const webhooks of this.#owed.values()) for (const control of webhooks.values()) control.abort();
  }

  /** Adds a webhook, or replaces the one with its id. */
  set(task: Task, webhook: Webhook): void {
    const { database, sealer } = this.parts;
    const sealed = sealer.seal(JSON.stringify(webhook.settings));
    const values = [task.id, webhook.id, webhook.format, sealed, NOTHING_YET];
    database.write('INSERT OR REPLACE INTO webhooks VALUES (?, ?, ?, ?, ?)', ...values);
    this.#start(task, webhook, NOTHING_YET);
  }

  /** Like `set`, for a caller who could otherwise add them without end. */
  setWithinLimit(task: Task, webhook: Webhook): void {
    const { limit } = this.parts;
    if (this.list(task).filter(({ id }) => id !== webhook.id && id !== OPERATOR_WEBHOOK.id).length >= limit) {
      throw new MeshError('bad_request', `A task has at most ${limit} webhooks (limits.webhooks). Delete one first.`);
    }
    this.set(task, webhook);
  }

  /** In the order of their ids. */
  list(task: Task): Webhook[] {
    const rows = this.parts.database.all<Row>('SELECT * FROM webhooks WHERE task = ? ORDER BY id', task.id);
    return rows.flatMap((row) => this.#open(row) ?? []);
  }

  remove(task: Task, id: string): void {
    this.#owed.get(task.id)?.get(id)?.abort();
    this.parts.database.write('DELETE FROM webhooks WHERE task = ? AND id = ?', task.id, id);
  }

  owes(task: Task): boolean {
    return this.#owed.has(task.id);
  }

  #open({ id, format, sealed }: Row): Webhook | undefined {
    const settings = this.parts.sealer.open(sealed);
    return settings === undefined ? undefined : { id, format, settings: JSON.parse(settings) };
  }

  #start(task: Task, webhook: Webhook, told: string): void {
    const owed = this.#owed.getOrInsert(task.id, new Map());
    const control = new AbortController();
    owed.get(webhook.id)?.abort();
    owed.set(webhook.id, control);
    this.#follow(task, webhook, told, control.signal)
      .catch((err) => control.signal.aborted || this.parts.log.error({ err, task: task.id }, 'a webhook broke'))
      .finally(() => {
        if (owed.get(webhook.id) !== control) return;
        owed.delete(webhook.id);
        if (owed.size === 0) this.#owed.delete(task.id);
      });
  }

  async #follow(task: Task, webhook: Webhook, lastTold: string, signal: AbortSignal): Promise<void> {
    const { database } = this.parts;
    for (let told: string | null = lastTold; told !== null;) {
      await task.until(() => newsOf(task) !== told, { signal });
      // Nobody hears of what a crash could take back.
      await task.durable();
      signal.throwIfAborted();
      const [news, isLast] = [newsOf(task), task.finished];
      const isTold = await this.#tell(task, webhook, news, signal);
      signal.throwIfAborted();
      // After a state that was overtaken, even the one before it is news again.
      told = isLast ? null : isTold ? news : '';
      database.write('UPDATE webhooks SET told = ? WHERE task = ? AND id = ?', told, task.id, webhook.id);
    }
  }

  /** Tries until the webhook has the news. False if newer news came first. */
  async #tell(task: Task, { format, settings }: Webhook, news: string, signal: AbortSignal): Promise<boolean> {
    const { formats, courier, log } = this.parts;
    const isStale = (): boolean => newsOf(task) !== news;
    for (const notification of formats[format]?.(task, settings as never) ?? []) {
      for (let failures = 0; ; failures++) {
        try {
          await courier.post(notification, signal);
          break;
        } catch (error) {
          signal.throwIfAborted();
          const givesUp = failures >= FEWEST_TRIES && Date.now() - task.progress.at > GIVE_UP_MS;
          const next = givesUp ? 'It is given up.' : 'It will be tried again.';
          if (failures === 0 || givesUp) log.warn({ task: task.id }, `${messageOf(error)} ${next}`);
          if (givesUp) return true;
        }
        const ms = Math.min(FIRST_RETRY_MS * 2 ** failures, LONGEST_RETRY_MS) * (1 - Math.random() / 4);
        await task.until(isStale, { ms, signal });
        if (isStale()) return false;
      }
    }
    return true;
  }
}
