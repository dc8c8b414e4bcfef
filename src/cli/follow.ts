import type { Update } from '../doors/operator/task-routes.ts';
import type { Entry } from '../tasks/event.ts';
import type { TaskView } from '../tasks/view.ts';
import { Asker } from './asker.ts';
import type { Client } from './client.ts';
import { EXIT } from './command.ts';
import { addressOf } from './report.ts';
import { drained, oneLine, plain, say, shortId, type Tone } from './terminal.ts';
import { updatesOf } from './updates.ts';

const PROGRESS_EVERY_MS = 1000;

/** Streams a task to the terminal until it is finished: the reply to stdout, and all else to stderr. */
export class Follower {
  #midLine = false;
  #waiting: string | null = null;
  #lastProgress = 0;
  readonly #tools = new Map<string, string>();
  readonly #asker: Asker;

  constructor(
    private readonly client: Client,
    public task: TaskView,
    private readonly json: boolean,
  ) {
    this.#asker = new Asker(client, !json && process.stdin.isTTY && process.stderr.isTTY);
  }

  async follow(): Promise<TaskView> {
    // The process then exits, with the task neither seen through nor applied.
    const detach = (): void => {
      say(`The output was closed. The task is kept: \`a2a-mesh attach ${shortId(this.task.id)}\` shows the rest.`);
      process.exitCode = EXIT.failed;
    };
    process.stdout.prependOnceListener('error', detach);
    try {
      for await (const update of updatesOf(this.client, this.task, (text) => this.#say(text))) {
        this.#update(update);
        await drained();
      }
      return this.task;
    } finally {
      process.stdout.off('error', detach);
      this.#asker.update([]);
      if (this.#midLine) process.stdout.write('\n');
    }
  }

  #update({ events, task }: Update): void {
    this.task = task;
    for (const event of events) this.#show(event);
    this.#showWait(task.waiting_for);
    if (task.approvals.length > 0) this.#endLine();
    this.#asker.update(task.approvals);
  }

  #showWait(waiting: string | null): void {
    const kindOf = (text: string | null): string | undefined => text?.replace(/\d+/g, '');
    const onlyCounts = kindOf(waiting) === kindOf(this.#waiting);
    if (waiting === this.#waiting || (onlyCounts && performance.now() - this.#lastProgress < PROGRESS_EVERY_MS)) return;
    [this.#waiting, this.#lastProgress] = [waiting, performance.now()];
    if (waiting) this.#say(`Waiting for ${waiting}.`, 'dim');
  }

  #show(event: Entry): void {
    switch (event.type) {
      case 'text':
        if (this.json) return;
        process.stdout.write(plain(event.text));
        this.#midLine = !event.text.endsWith('\n');
        return;
      case 'log':
        process.stderr.write(plain(event.text));
        return;
      case 'notice':
        this.#say(event.text);
        return;
      case 'file':
        if (event.bytes !== undefined)
          this.#say(
            `The agent sent a file (${oneLine(event.name ?? event.media_type ?? 'unnamed')}), which a terminal cannot show.`,
          );
        return;
      case 'subtask':
        this.#say(`  task ${shortId(event.id)} goes to ${oneLine(event.address)}: ${oneLine(event.title)}`);
        return;
      case 'queued':
        if (this.task.state === 'submitted') this.#say(`Waiting for its turn on ${addressOf(this.task)}.`);
        return;
      case 'tool':
        if (event.status === 'failed') this.#say(`  failed: ${oneLine(event.title)}`, 'yellow');
        else if (event.title && this.#tools.get(event.id) !== event.title)
          this.#say(`  ${oneLine(event.kind)}: ${oneLine(event.title)}`, 'dim');
        this.#tools.set(event.id, event.title);
        return;
      case 'decision':
        this.#say(
          `  ${event.allowed ? 'allowed' : 'denied'}: ${oneLine(event.title)} (${oneLine(event.reason)})`,
          event.allowed ? 'dim' : 'yellow',
        );
    }
  }

  /** Both streams share a terminal, so progress must not begin in the middle of the reply's line. */
  #endLine(): void {
    if (!this.#midLine || !process.stdout.isTTY) return;
    process.stdout.write('\n');
    this.#midLine = false;
  }

  #say(text: string, tone?: Tone): void {
    this.#endLine();
    say(text, tone);
  }
}
