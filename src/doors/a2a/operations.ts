import { z } from 'zod';
import { MeshError } from '../../base/errors.ts';
import { parse } from '../../base/parse.ts';
import type { Journal } from '../../tasks/journal.ts';
import type { TaskService } from '../../tasks/service.ts';
import { callerId } from '../../tasks/spec.ts';
import type { Task } from '../../tasks/task.ts';
import { type Dialect, fields, historyLength, optionalId, type Send } from './dialect.ts';
import { bridgeReason, RpcError } from './errors.ts';
import { answersIn, contentsOf, outlineOf, promptOf } from './outline.ts';
import { v01 } from './v01.ts';
import { v03 } from './v03.ts';

export interface Request {
  dialect: Dialect;
  params: unknown;
  /** The agent named in the URL. */
  address: string | undefined;
  signal: AbortSignal;
}

const routing = z.object({
  skill: optionalId,
  agent: optionalId,
  tenant: optionalId,
  workspace_in_url: z.string().max(16_384).nullish(),
  workspace_out_url: z.string().max(16_384).nullish(),
});
const taskQuery = fields({ id: callerId, historyLength });

const isSettled = (task: Task): boolean => task.finished || task.state === 'input-required';

/** What each A2A method does, in any dialect. */
export class Operations {
  constructor(
    private readonly service: TaskService,
    private readonly journal: Journal,
  ) {}

  async send(request: Request): Promise<object> {
    const { dialect, signal } = request;
    const send = parse(dialect.send, request.params);
    const task = await this.#deliver(send, request);
    if (send.wait) await task.until(() => isSettled(task), { signal });
    if (send.bridge && task.finished && task.state !== 'completed') {
      const { error } = task.ending ?? {};
      throw new RpcError(bridgeReason(error?.code), error?.message ?? 'The task was cancelled.');
    }
    return dialect.sent(dialect.task(outlineOf(task, dialect), contentsOf(task, send.historyLength)));
  }

  async stream(request: Request): Promise<AsyncIterable<object>> {
    const send = parse(request.dialect.send, request.params);
    const task = await this.#deliver(send, request);
    return items(task, request.dialect, request.signal, send.historyLength);
  }

  get(request: Request): object {
    const { task, dialect, historyLength } = this.#queried(request);
    return dialect.task(outlineOf(task, dialect), contentsOf(task, historyLength));
  }

  async cancel(request: Request): Promise<object> {
    const { task, dialect } = this.#queried(request);
    await this.service.cancel(task);
    return dialect.task(outlineOf(task, dialect), contentsOf(task));
  }

  subscribe(request: Request): AsyncIterable<object> {
    const { task, dialect } = this.#queried(request);
    if (task.finished && dialect.version === '1.0') throw hasEnded(task);
    return items(task, dialect, request.signal, 0);
  }

  async #deliver(send: Send, { dialect, params, address, signal }: Request): Promise<Task> {
    if (send.wantsPush) throw new RpcError('PUSH_NOTIFICATION_NOT_SUPPORTED', 'This node sends no push notifications.');
    const { skill, agent, tenant, workspace_in_url: inUrl, workspace_out_url: outUrl } = parse(routing, params);
    if (outUrl && !inUrl) throw new MeshError('bad_request', 'workspace_out_url needs a workspace_in_url.');

    const known = send.taskId ? this.#find(send.taskId) : send.alias ? this.journal.byAlias(send.alias) : undefined;
    if (known && send.context && send.context !== known.spec.context) {
      throw new MeshError('bad_request', `That task belongs to context ${known.spec.context}.`);
    }
    // In 0.1 the next turn of a conversation reuses the finished task's id.
    if (known && !(known.finished && send.alias)) return this.#answer(known, send);

    const task = await this.service.submit({
      door: 'a2a',
      address: address ?? skill ?? agent ?? tenant,
      prompt: promptOf(send.parts),
      context: send.context ?? known?.spec.context,
      can_ask: !send.bridge,
      archive: inUrl ? { in_url: inUrl, out_url: outUrl || undefined } : undefined,
      alias: send.alias,
      caller: { dialect: dialect.version, messageId: send.messageId },
    });
    if (!inUrl) return task;
    // The executor's guard judges the URLs, and its first event gives the verdict.
    await task.until(() => task.progress.seq > 0 || task.finished, { signal });
    const { error } = task.progress.ending ?? {};
    if (error?.code === 'url_refused') throw new MeshError(error.code, error.message);
    return task;
  }

  async #answer(task: Task, send: Send): Promise<Task> {
    if (task.finished) throw hasEnded(task);
    if (task.state !== 'input-required') {
      throw new RpcError(
        'UNSUPPORTED_OPERATION',
        'That task is still running. To queue the next turn, start a new task in its context.',
      );
    }
    for (const answer of answersIn(send.parts)) {
      await this.service.answer(task, answer).catch((error) => {
        throw error instanceof MeshError && error.code === 'not_found'
          ? new MeshError('bad_request', error.message)
          : error;
      });
    }
    return task;
  }

  /** 0.1 and 0.3 share these methods' names, so the answer is in the dialect that made the task. */
  #queried(request: Request): { task: Task; dialect: Dialect; historyLength: number | undefined } {
    const query = parse(taskQuery, request.params);
    const task = this.#find(query.id);
    const dialect = request.dialect === v03 && task.facts.caller?.dialect === '0.1' ? v01 : request.dialect;
    return { task, dialect, historyLength: query.historyLength };
  }

  #find(id: string): Task {
    const task = this.journal.byAlias(id) ?? this.journal.find(id);
    if (task?.askedHere && task.spec.door === 'a2a') return task;
    throw new MeshError('not_found', `There is no task ${id}.`);
  }
}

function hasEnded(task: Task): RpcError {
  return new RpcError(
    'UNSUPPORTED_OPERATION',
    `That task has ended. For the next turn, start a new one in context ${task.spec.context}.`,
  );
}

/** A stream's items: the task, its reply from the start, and each change of state until it ends or needs an answer. */
async function* items(
  task: Task,
  dialect: Dialect,
  signal: AbortSignal,
  length: number | undefined,
): AsyncGenerator<object> {
  const first = outlineOf(task, dialect);
  // A task that has already settled is shown in order all the same: its text first, then its state.
  const opening = isSettled(task) ? { ...first, state: 'working' as const, message: undefined } : first;
  yield dialect.opening(opening, { reply: '', history: length ? contentsOf(task, length).history : undefined });
  let [shown, seen, append] = [opening.state, 0, false];
  for await (const page of task.follow(0, signal)) {
    seen += page.length;
    const outline = outlineOf(task, dialect);
    const final = seen === task.progress.seq && isSettled(task);
    const lastChunk = final && task.finished;
    if (shown === 'submitted' && task.progress.started) {
      shown = 'working';
      yield dialect.status({ ...outline, state: shown, message: undefined }, false);
    }
    const text = page.map((entry) => (entry.type === 'text' ? entry.text : '')).join('');
    if (text || (lastChunk && append)) yield dialect.chunk(outline, text, append, lastChunk);
    append ||= text !== '';
    if (final) return yield dialect.status(outline, true);
  }
}
