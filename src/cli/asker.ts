import { createInterface } from 'node:readline/promises';
import { setTimeout as pause } from 'node:timers/promises';
import { messageOf } from '../base/errors.ts';
import type { Answer } from '../tasks/event.ts';
import type { ApprovalView } from '../tasks/view.ts';
import type { Client } from './client.ts';
import { describeApproval, howToAnswer } from './report.ts';
import { say } from './terminal.ts';

type Decision = Omit<Answer, 'approval'>;

// What was typed before a request could be read is no answer to it.
const SETTLE_MS = 500;

const ANSWERS = new Map<string, Decision>([
  ['y', { allow: true }],
  ['yes', { allow: true }],
  ['n', { allow: false }],
  ['no', { allow: false }],
  ['t', { allow: true, for_task: true }],
  ['r', { allow: true, rest: true }],
]);

/** Shows a task's approvals as they open. At a terminal it also asks, one at a time, until anyone answers. */
export class Asker {
  readonly #shown = new Set<string>();
  #asking: { id: string; stop: AbortController } | undefined;

  constructor(
    private readonly client: Client,
    private readonly interactive: boolean,
  ) {}

  update(open: ApprovalView[]): void {
    if (this.#asking && !open.some(({ id }) => id === this.#asking?.id)) {
      this.#asking.stop.abort();
      this.#asking = undefined;
    }
    for (const approval of open) {
      if (this.#asking || this.#shown.has(approval.id)) continue;
      this.#shown.add(approval.id);
      say(describeApproval(approval), 'yellow');
      if (!this.interactive) say(howToAnswer(approval));
      else {
        this.#asking = { id: approval.id, stop: new AbortController() };
        // A question ends in an error when it is answered elsewhere, or the terminal closes.
        this.#ask(approval, this.#asking.stop.signal).catch(() => undefined);
      }
    }
  }

  async #ask({ id, choices }: ApprovalView, signal: AbortSignal): Promise<void> {
    // The terminal keeps its own line editing, so that Ctrl-C still cancels the task.
    const lines = createInterface({ input: process.stdin, output: process.stderr, terminal: false, signal });
    const question =
      choices.length > 0
        ? 'A number to allow it, or [n]o: '
        : 'Allow? [y]es, [n]o, for the [t]ask, or the [r]est as auto: ';
    // Lines that come while no question is open are dropped.
    await pause(SETTLE_MS, undefined, { signal });
    for (;;) {
      const typed = (await lines.question(question, { signal })).trim().toLowerCase();
      const decision = choices.length > 0 && /^\d+$/.test(typed) ? { allow: true, choice: typed } : ANSWERS.get(typed);
      try {
        if (decision) return void (await this.client.post(`/api/approvals/${id}`, decision));
      } catch (error) {
        say(messageOf(error));
      }
    }
  }
}
