import type { Readable } from 'node:stream';
import { setTimeout as pause } from 'node:timers/promises';
import { MeshError } from '../base/errors.ts';
import type { Limits } from '../config/schema.ts';
import type { Guard } from '../net/guard.ts';
import type { SlotFile } from '../workspace/slot-files.ts';
import { type Attachment, fetchAttachments } from './attachment.ts';
import { type DraftParts, draftTask, type TaskRequest } from './draft.ts';
import type { Answer } from './event.ts';
import type { FileRange, Offer } from './runner.ts';
import type { TaskSpec } from './spec.ts';
import type { Task } from './task.ts';

// A cancel usually lands in milliseconds. One for a node that is away stays pending, and the caller is told so.
const CANCEL_WAIT_MS = 5000;

export interface ServiceParts extends DraftParts {
  guard: Guard;
  limits: Pick<Limits, 'request_body' | 'attachments'>;
}

/** What every door calls to start, cancel and answer tasks. */
export class TaskService {
  accepting = true;

  constructor(private readonly parts: ServiceParts) {}

  offers(): Offer[] {
    return this.parts.dispatch.offers();
  }

  /** Resolves once the task is on disk. */
  async submit(request: TaskRequest): Promise<Task> {
    const { journal } = this.parts;
    const earlier = this.repeated(request.once);
    if (earlier) return earlier.durable().then(() => earlier);
    this.#checkAccepting();
    const files = request.files?.length ? await this.#fetch(request.files) : undefined;
    const draft = await draftTask(request, this.parts);
    // A twin of this request may have got there first.
    if (this.repeated(request.once)) return this.submit(request);
    const task = journal.create(draft, request.prompt, { files, key: request.once?.key });
    request.onCreate?.(task);
    if (request.interrupt) this.#interrupt(task);
    this.parts.dispatch.carry(task);
    await task.durable();
    return task;
  }

  /** The task that an earlier request with this key made. */
  repeated(once: TaskRequest['once']): Task | undefined {
    const task = once && this.parts.journal.byRequestKey(once.key);
    if (!task || task.facts.requestDigest === once.digest) return task;
    throw new MeshError('bad_request', 'That Idempotency-Key came with a different request before. Use a new key.');
  }

  /** Takes a task from another node. Asking again returns the same task, so it starts at most once. */
  host(
    origin: { key: string; name: string },
    spec: TaskSpec,
    prompt: string,
    cancelled = false,
    files?: Attachment[],
  ): Task {
    const { journal, dispatch, name } = this.parts;
    const known = journal.find(spec.id);
    if (known?.record.origin === origin.key && known.runsHere) return known;
    if (known) throw new MeshError('forbidden', `Task ${spec.id} belongs to another node.`);
    const facts = { originName: origin.name, executorName: name, cancelRequested: cancelled || undefined };
    const task = journal.create(
      { spec, origin: origin.key, executor: journal.self, alias: null, root: null, facts },
      prompt,
      { files },
    );
    dispatch.carry(task);
    return task;
  }

  /** Resolves when the task has ended, or when the cancel is stored and cannot be delivered yet. */
  async cancel(task: Task): Promise<void> {
    if (task.finished && (await this.#release(task))) return;
    if (task.state === 'canceled' || task.facts.releasedAt) return;
    if (task.finished) throw new MeshError('task_ended', `Task ${task.id} has already ended: it is ${task.state}.`);
    task.note({ cancelRequested: true });
    await task.durable();
    if (this.parts.dispatch.isUp(task) || task.facts.unsent)
      await task.until(() => task.finished, { ms: CANCEL_WAIT_MS });
  }

  /** `by` names the node whose operator or caller answered. */
  async answer(task: Task, answer: Answer, by = this.parts.name): Promise<void> {
    const copiedFrom = task.runsHere && task.progress.approvals.find(({ id }) => id === answer.approval)?.task;
    const subtask = copiedFrom && this.parts.journal.find(copiedFrom);
    await (subtask ? this.answer(subtask, answer, by) : this.parts.dispatch.runnerOf(task).answer(task, answer, by));
    const isOpen = (): boolean => task.progress.approvals.some(({ id }) => id === answer.approval);
    await task.until(() => !isOpen(), { ms: CANCEL_WAIT_MS });
  }

  files(task: Task, glob: string): Promise<SlotFile[]> {
    return this.parts.dispatch.runnerOf(task).files(task, glob);
  }

  readFile(task: Task, range: FileRange): Promise<Readable> {
    return this.parts.dispatch.runnerOf(task).readFile(task, range);
  }

  /** `--keep` holds a slot for a conversation, so a cancel of any of its tasks lets go. False if nothing was held. */
  async #release(task: Task): Promise<boolean> {
    const { journal, dispatch } = this.parts;
    const turns = [...journal.conversation(task.record.origin, task.spec)];
    const holders = turns.filter((turn) => turn.kept && turn.address === task.address);
    if (holders.length === 0) return false;
    const released = Promise.all(holders.map((holder) => dispatch.releases.request(holder)));
    if (dispatch.isUp(task)) await Promise.race([released, pause(2 * CANCEL_WAIT_MS, undefined, { ref: false })]);
    await task.durable();
    task.refresh();
    return true;
  }

  #checkAccepting(): void {
    if (!this.accepting)
      throw new MeshError('node_stopped', 'This node is stopping. Send the task once it is up again.');
  }

  async #fetch(files: NonNullable<TaskRequest['files']>): Promise<Attachment[]> {
    const { guard, limits } = this.parts;
    if (files.length > limits.attachments) {
      const most = `${limits.attachments} files (limits.attachments)`;
      throw new MeshError('too_large', `A prompt comes with at most ${most}. Send an archive instead.`);
    }
    const attachments = await fetchAttachments(files, guard, limits.request_body);
    this.#checkAccepting();
    return attachments;
  }

  #interrupt(successor: Task): void {
    for (const task of this.parts.journal.open()) {
      const isEarlier = task !== successor && task.conversation === successor.conversation;
      if (isEarlier && task.spec.agent === successor.spec.agent) task.note({ cancelRequested: true });
    }
  }
}
