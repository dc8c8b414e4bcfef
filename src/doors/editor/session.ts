import type { ContentBlock, StopReason } from '@agentclientprotocol/sdk';
import { MeshError, messageOf } from '../../base/errors.ts';
import { isFinal } from '../../tasks/progress.ts';
import type { TaskView } from '../../tasks/view.ts';
import { promptOf } from './prompt.ts';
import { Questions } from './questions.ts';
import type { EditorTasks } from './tasks.ts';
import type { Transcript } from './transcript.ts';

const CUT_SHORT: Partial<Record<string, StopReason>> = {
  token_limit: 'max_tokens',
  call_limit: 'max_turn_requests',
  agent_refused: 'refusal',
};

const waitOf = ({ waiting_for, state, agent, node }: TaskView): string | null =>
  waiting_for ?? (state === 'submitted' ? `${agent}@${node}` : null);

/** One thread in the editor: a conversation, with a task for each prompt. */
export class Session {
  #latest: TaskView | undefined;
  #turns: Promise<unknown> = Promise.resolve();
  #stop = new AbortController();

  constructor(
    private readonly tasks: EditorTasks,
    private readonly transcript: Transcript,
  ) {}

  /** One turn at a time, so that each starts from a tree that has the edits of the last. */
  prompt(blocks: ContentBlock[]): Promise<StopReason> {
    const { signal } = this.#stop;
    const turn = this.#turns
      .then(() => (signal.aborted ? 'cancelled' : this.#takeTurn(blocks, signal)))
      .catch((error): StopReason => {
        // ACP allows a cancelled turn no other answer.
        if (!signal.aborted) throw error;
        this.transcript.tell(messageOf(error));
        return 'cancelled';
      });
    this.#turns = turn.catch(() => undefined);
    return turn;
  }

  cancel(): void {
    this.#stop.abort();
    this.#stop = new AbortController();
  }

  /** Shows the session's earlier turns again. It applies nothing. */
  async replay(): Promise<void> {
    const { tasks, transcript } = this;
    const turns = (await tasks.turnsOf(transcript.sessionId)).filter(({ state }) => state !== 'rejected');
    if (turns.length === 0) throw new MeshError('not_found', 'This node has no task of that session. Start a new one.');
    for (const task of turns) {
      this.#latest = task;
      const { prompt, files } = await tasks.messageOf(task);
      transcript.text('user_message', prompt);
      for (const file of files) transcript.attachment(file);
      if (!isFinal(task.state)) {
        const { reply } = await tasks.refresh(task);
        if (reply) transcript.text('agent_message', reply);
        transcript.tell(`This turn is still running. \`a2a-mesh attach ${task.id}\` shows it.`);
        continue;
      }
      for await (const { events } of tasks.updates(task, (text) => transcript.tell(text))) {
        for (const event of events) transcript.show(event, task);
        await transcript.flushed();
      }
      transcript.endTurn();
      // Without it, an editor would join this turn's message to the next.
      if (task.state === 'canceled') transcript.tell('This turn was cancelled.');
      transcript.tell([...(task.error ? [task.error.message] : []), ...tasks.describeResult(task)].join('\n'));
    }
  }

  async #takeTurn(blocks: ContentBlock[], cancelled: AbortSignal): Promise<StopReason> {
    const { tasks, transcript } = this;
    const { sessionId: session, directory: cwd } = transcript;
    const { text: prompt, files, leftOut } = promptOf(blocks, cwd);
    const before = this.#latest;
    const sent = await tasks.submit({ session, cwd, prompt, files, after: before?.id });
    this.#latest = sent;
    this.#tellWhatStayed(sent, before, leftOut);

    const task = await this.#follow(sent, cancelled);
    if (task.state === 'rejected') this.#latest = before;
    const applies = task.state === 'completed' && task.changes?.status === 'waiting' && !cancelled.aborted;
    transcript.tell(tasks.describeResult(applies ? await this.#apply(task) : task).join('\n'));
    if (cancelled.aborted || task.state === 'canceled') return 'cancelled';
    if (!task.error) return 'end_turn';
    const reason = CUT_SHORT[task.error.code];
    if (reason) return reason;
    throw new MeshError(task.error.code, task.error.message);
  }

  #tellWhatStayed(sent: TaskView, before: TaskView | undefined, leftOut: string[]): void {
    const lines = leftOut.map((name) => `Not sent, as it is outside the project: ${name}`);
    if (!before && !sent.workspace)
      lines.push('No files go to the agent. Open a git tree, or give `a2a-mesh acp` the option `--workspace DIR`.');
    const heldBack = sent.held_back.filter((path) => !before?.held_back.includes(path));
    if (heldBack.length > 0)
      lines.push(`Held back, as they look like secrets (\`--include\` sends them): ${heldBack.join(', ')}`);
    this.transcript.tell(lines.join('\n'));
  }

  /** Streams the task until it is finished, or until a cancel is stored for a node that is away. */
  async #follow(sent: TaskView, cancelled: AbortSignal): Promise<TaskView> {
    const { tasks, transcript } = this;
    const [questions, leave] = [new Questions(tasks, transcript), new AbortController()];
    const cancel = async (): Promise<void> => {
      // If the task ended first, or the node has gone, the stream says so.
      const stopped = await tasks.cancel(sent).catch(() => undefined);
      if (!stopped?.cancel_pending) return;
      transcript.tell(`The cancel is stored, and ${stopped.node} will get it as soon as it can.`);
      leave.abort();
    };
    if (cancelled.aborted) void cancel();
    else cancelled.addEventListener('abort', cancel);

    let task = sent;
    try {
      for await (const update of tasks.updates(sent, (text) => transcript.tell(text), leave.signal)) {
        task = update.task;
        transcript.waitFor(waitOf(task));
        for (const event of update.events) transcript.show(event, task);
        questions.update(task.approvals);
        await transcript.flushed();
      }
      return task;
    } finally {
      cancelled.removeEventListener('abort', cancel);
      questions.update([]);
      transcript.endTurn();
    }
  }

  async #apply(task: TaskView): Promise<TaskView> {
    try {
      return await this.tasks.apply(task);
    } catch (error) {
      this.transcript.tell(messageOf(error));
      return this.tasks.refresh(task);
    }
  }
}
