import { hash } from 'node:crypto';
import * as z from 'zod';
import { MeshError } from '../../base/errors.ts';
import { compiled, parse } from '../../base/parse.ts';
import type { TaskRequest } from '../../tasks/draft.ts';
import type { Journal } from '../../tasks/journal.ts';
import type { TaskService } from '../../tasks/service.ts';
import type { Task } from '../../tasks/task.ts';
import { hasArrived } from '../../tasks/turn-order.ts';
import type { Send } from './dialect.ts';
import { RpcError } from './errors.ts';
import { answersIn, promptOf } from './given-parts.ts';
import type { PushConfigs } from './push.ts';
import { type Request, taskNamed, visibleTask } from './request.ts';
import { checkRecognisable, optional, optionalId, url } from './wire.ts';

const routing = compiled(
  z.object({
    skill: optionalId,
    agent: optionalId,
    tenant: optionalId,
    workspace_in_url: optional(url),
    workspace_out_url: optional(url),
  }),
);

const MOST_ANSWERS_KEPT = 100;
// An executor that is up gives its verdict on an archive's URLs at once. A later refusal fails the task instead.
const VERDICT_WAIT_MS = 30_000;

const digestOf = (value: unknown): string => hash('sha256', JSON.stringify(value), 'base64url');

export function hasEnded(task: Task): RpcError {
  return new RpcError(
    'UNSUPPORTED_OPERATION',
    `That task has ended. For the next turn, start a new one in context ${task.spec.context}.`,
  );
}

type Once = NonNullable<TaskRequest['once']>;

const answerKey = ({ key, digest }: Once): string => `${key} ${digest}`;

function wasAnswered(task: Task, once: Once): boolean {
  const earlier = task.facts.answers?.find(({ key }) => key?.startsWith(once.key));
  if (!earlier || earlier.key === answerKey(once)) return earlier !== undefined;
  throw new MeshError('bad_request', 'That Idempotency-Key came with a different answer before. Use a new key.');
}

/** Takes a message to the task that it starts or answers. */
export class Delivery {
  /** The 0.1 ids whose message is on its way to a task, as while its files download. */
  readonly #arriving = new Map<string, Promise<unknown>>();

  constructor(
    private readonly service: TaskService,
    private readonly journal: Journal,
    private readonly push: PushConfigs,
  ) {}

  /** Messages with one 0.1 id take turns, or each would find no task by that id and start one. */
  async deliver(send: Send, request: Request): Promise<Task> {
    const { alias } = send;
    if (alias === undefined) return this.#deliver(send, request);
    while (this.#arriving.has(alias)) await this.#arriving.get(alias);
    const delivered = this.#deliver(send, request).finally(() => this.#arriving.delete(alias));
    this.#arriving.set(alias, Promise.allSettled([delivered]));
    return delivered;
  }

  async #deliver(send: Send, request: Request): Promise<Task> {
    const { dialect, params, signal } = request;
    const { skill, agent, tenant, workspace_in_url: in_url, workspace_out_url: out_url } = parse(routing, params);
    if (out_url && !in_url) throw new MeshError('bad_request', 'workspace_out_url needs a workspace_in_url.');
    const { parts, push, taskId, alias, context } = send;
    const address = request.address ?? skill ?? agent ?? tenant;
    if (push) await this.push.check(push);
    // The message's id and an archive's signed URLs are left out, since a client that tries again may make new ones.
    const once = request.key
      ? { key: digestOf(request.key), digest: digestOf([address, parts, taskId, alias, context]) }
      : undefined;

    const known = taskId ? taskNamed(this.journal, taskId) : alias ? visibleTask(this.journal, alias) : undefined;
    if (known && context && context !== known.spec.context) {
      throw new MeshError('bad_request', `That task belongs to context ${known.spec.context}.`);
    }
    if (known && once && wasAnswered(known, once)) return known;
    // In 0.1 the next turn of a conversation reuses the finished task's id.
    if (known && !(known.finished && alias) && !this.service.repeated(once)) {
      return this.#answer(known, send, request, once);
    }
    if (known && known.id === alias) throw hasEnded(known);

    const files = parts.flatMap((part) => ('file' in part ? part.file : []));
    for (const file of files) if ('bytes' in file) checkRecognisable(file);
    // To a 0.1 caller the turns are one task, which keeps its push config.
    const hook = push ?? (known && this.push.unnamed(known));
    const task = await this.service.submit({
      door: 'a2a',
      ...{ address, files, alias, once },
      prompt: promptOf(parts),
      context: context ?? known?.spec.context,
      can_ask: !send.bridge,
      archive: in_url ? { in_url, out_url } : undefined,
      a2a: { message: send.messageId, task: alias },
      caller: { dialect: dialect.version },
      onCreate: (created) => hook && this.push.add(created, dialect, hook, created.id),
    });
    if (!in_url || task.facts.unsent) return task;
    // The executor's guard judges the URLs, and its first event gives the verdict.
    await task.until(() => hasArrived(task), { signal, ms: VERDICT_WAIT_MS });
    const { error } = task.progress.ending ?? {};
    if (error?.code === 'url_refused') throw new RpcError('WORKSPACE_URL_REFUSED', error.message);
    return task;
  }

  async #answer(task: Task, send: Send, { dialect }: Request, once: Once | undefined): Promise<Task> {
    if (task.finished) throw hasEnded(task);
    if (task.state !== 'input-required') {
      throw new RpcError(
        'UNSUPPORTED_OPERATION',
        'That task is still running. To queue the next turn, start a new task in its context.',
      );
    }
    if (send.push) this.push.add(task, dialect, send.push, task.id);
    const answers = answersIn(send.parts);
    for (const answer of answers) {
      await this.service.answer(task, answer).catch((error) => {
        throw error instanceof MeshError && error.code === 'not_found'
          ? new MeshError('bad_request', error.message)
          : error;
      });
    }
    if (answers.length > 0) {
      const text = answers.map(({ allow, approval }) => `${allow ? 'approve' : 'deny'} ${approval}`).join('\n');
      const answered = {
        id: send.messageId ?? `${task.id}-answer-${task.progress.seq}`,
        text,
        key: once && answerKey(once),
      };
      task.note({ answers: [...(task.facts.answers ?? []), answered].slice(-MOST_ANSWERS_KEPT) });
    }
    await task.durable();
    return task;
  }
}
