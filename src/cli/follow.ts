import { setTimeout as pause } from 'node:timers/promises';
import { MeshError } from '../base/errors.ts';
import type { Update } from '../doors/operator/task-routes.ts';
import type { Entry } from '../tasks/event.ts';
import { isFinal } from '../tasks/progress.ts';
import type { TaskView } from '../tasks/view.ts';
import { Asker } from './asker.ts';
import { type Client, taskPath } from './client.ts';
import { addressOf } from './report.ts';
import { drained, oneLine, plain, say, shortId } from './terminal.ts';

// Long enough for a restart of the node.
const WAIT_FOR_NODE_MS = 15_000;
const PROGRESS_EVERY_MS = 1000;

/** Streams a task to the terminal until it is finished: the reply to stdout, and all else to stderr. */
export class Follower {
  #seen = 0;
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
    try {
      for (;;) {
        if (!(await this.#read())) await this.#awaitNode();
        else if (!this.task.superseded_by) return this.task;
        else {
          const lost = this.task.node;
          [this.task, this.#seen] = [await this.client.get<TaskView>(taskPath(this.task.superseded_by)), 0];
          this.#say(`${lost} is gone. Starting again on ${addressOf(this.task)} as task ${shortId(this.task.id)}.`);
        }
      }
    } finally {
      this.#asker.update([]);
      if (this.#midLine) process.stdout.write('\n');
    }
  }

  /** False if the node went away before the task was finished. */
  async #read(): Promise<boolean> {
    try {
      const response = await this.client.open(`${taskPath(this.task.id, '/events')}?after=${this.#seen}`);
      let partial = '';
      for await (const chunk of response.setEncoding('utf8')) {
        const lines = chunk.split('\n');
        lines[0] = partial + lines[0];
        partial = lines.pop();
        for (const line of lines) this.#update(JSON.parse(line));
        await drained();
      }
      return isFinal(this.task.state);
    } catch (error) {
      if (error instanceof MeshError && error.code !== 'node_down') throw error;
      return false;
    }
  }

  async #awaitNode(): Promise<void> {
    this.#say("Waiting for this machine's node to come back.");
    const deadline = performance.now() + WAIT_FOR_NODE_MS;
    do {
      await pause(100);
      if (await this.client.isUp()) return;
    } while (performance.now() < deadline);
    const next = `Start it with \`a2a-mesh up --detach\`, then \`a2a-mesh attach ${shortId(this.task.id)}\`.`;
    throw new MeshError('node_down', `The node has stopped, and the task is kept. ${next}`);
  }

  #update({ events, task }: Update): void {
    const before = this.task;
    this.task = task;
    this.#seen += events.length;
    if (task.node !== before.node) this.#say(`Moved to ${addressOf(task)}.`);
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
    if (waiting) this.#say(`Waiting for ${waiting}.`);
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
      case 'subtask':
        this.#say(`  task ${shortId(event.id)} goes to ${oneLine(event.address)}: ${oneLine(event.title)}`);
        return;
      case 'queued':
        if (this.task.state === 'submitted') this.#say(`Waiting for its turn on ${addressOf(this.task)}.`);
        return;
      case 'tool':
        if (event.status === 'failed') this.#say(`  failed: ${oneLine(event.title)}`);
        else if (event.title && this.#tools.get(event.id) !== event.title)
          this.#say(`  ${event.kind}: ${oneLine(event.title)}`);
        this.#tools.set(event.id, event.title);
        return;
      case 'decision':
        this.#say(`  ${event.allowed ? 'allowed' : 'denied'}: ${oneLine(event.title)} (${event.reason})`);
    }
  }

  /** Both streams share a terminal, so progress must not begin in the middle of the reply's line. */
  #endLine(): void {
    if (!this.#midLine || !process.stdout.isTTY) return;
    process.stdout.write('\n');
    this.#midLine = false;
  }

  #say(text: string): void {
    this.#endLine();
    say(text);
  }
}
