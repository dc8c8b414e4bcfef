import { once } from 'node:events';
import { pipeline } from 'node:stream/promises';
import * as z from 'zod';
import { MeshError } from '../../base/errors.ts';
import { jsonLine } from '../../base/json-line.ts';
import { parse } from '../../base/parse.ts';
import { PERMISSION_MODES } from '../../config/modes.ts';
import { duration, oneOf } from '../../config/values.ts';
import { type BodyLimits, hangUpSignal, readJson, sendChunk } from '../../net/http.ts';
import type { Call, Route } from '../../net/router.ts';
import { type Attachment, base64Schema, fileLabelSchema } from '../../tasks/attachment.ts';
import { type Audit, auditFilterSchema } from '../../tasks/audit.ts';
import type { Changes } from '../../tasks/changes.ts';
import { answerSchema, type Entry } from '../../tasks/event.ts';
import type { Journal } from '../../tasks/journal.ts';
import { fileRangeSchema } from '../../tasks/runner.ts';
import type { TaskService } from '../../tasks/service.ts';
import { callerId } from '../../tasks/spec.ts';
import type { Task } from '../../tasks/task.ts';
import { type ApprovalView, type TaskView, viewOf, viewWithReply } from '../../tasks/view.ts';
import { existingPath, placeSchema, workspaceOf } from './place.ts';

export interface TaskParts {
  service: TaskService;
  journal: Journal;
  changes: Changes;
  audit: Audit;
  limits: BodyLimits;
}

const runSchema = placeSchema.extend({
  address: z.string(),
  prompt: z.string(),
  files: z.array(fileLabelSchema.extend({ bytes: base64Schema })).optional(),
  /** The caller's own name for the conversation. */
  context: callerId.optional(),
  continue: z.string().optional(),
  permissions: oneOf(PERMISSION_MODES).optional(),
  model: z.string().max(256).optional(),
  timeout: duration.optional(),
  retry: z.boolean().optional(),
  keep: z.boolean().optional(),
  now: z.boolean().optional(),
  client: z.string().max(64).optional(),
});
export type RunRequest = z.input<typeof runSchema>;

const applySchema = z.strictObject({
  markers: z.boolean().optional(),
  reviewed: z.boolean().optional(),
  branch: z.string().optional(),
  discard: z.boolean().optional(),
});
export type ApplyRequest = z.input<typeof applySchema>;

/** One line of a task's event stream: the next events, and the task as it stands. */
export interface Update {
  events: Entry[];
  task: TaskView;
}

const listSchema = z.object({
  limit: z.coerce.number().int().min(1).max(10_000).default(1000),
  replies: z.string().optional(),
  context: callerId.optional(),
});
const afterSchema = z.object({ after: z.coerce.number().int().min(0).default(0) });

/** One that was copied up from a subtask is listed once, under the topmost task that this node knows. */
export function openApprovals(journal: Journal, prefix = ''): ApprovalView[] {
  const seen = new Set<string>();
  return journal
    .open()
    .filter(
      (task) => task.state === 'input-required' && task.progress.approvals.some(({ id }) => id.startsWith(prefix)),
    )
    .flatMap((task) => viewOf(task).approvals)
    .filter(({ id }) => id.startsWith(prefix) && !seen.has(id) && seen.add(id));
}

export function taskRoutes({ service, journal, changes, audit, limits }: TaskParts): Route[] {
  const named = async (name: string, cwd: string | undefined): Promise<Task> => {
    if (name !== 'last') return journal.get(name);
    const task = await changes.latestAround(parse(existingPath.optional(), cwd));
    if (!task) throw new MeshError('not_found', 'No task has been run from here yet. `a2a-mesh tasks` lists them all.');
    return task;
  };
  const taskOf = ({ param, query }: Call): Promise<Task> => named(param, query.get('cwd') ?? undefined);
  const bodyOf = async <T>(schema: z.ZodType<T>, call: Call): Promise<T> =>
    parse(schema, await readJson(call.request, limits));
  const queryOf = <T>(schema: z.ZodType<T>, call: Call): T => parse(schema, Object.fromEntries(call.query));

  async function run(call: Call): Promise<TaskView> {
    const body = await bodyOf(runSchema, call);
    const { address, prompt, files, context, permissions, model, timeout, retry, keep, now, client } = body;
    const workspace = workspaceOf(body);
    if (now && body.continue === undefined) throw new MeshError('bad_request', '--now goes with --continue TASK.');
    const task = await service.submit({
      ...{ address, prompt, files, context, workspace, retry },
      door: 'operator',
      can_ask: true,
      options: { permissions, model, timeout_ms: timeout, keep },
      continues: body.continue === undefined ? undefined : await named(body.continue, workspace?.directory ?? body.cwd),
      interrupt: now,
      caller: client === undefined ? undefined : { client },
    });
    return viewOf(task);
  }

  async function events(call: Call): Promise<void> {
    const [task, { response }] = [await taskOf(call), call];
    const pages = task.follow(queryOf(afterSchema, call).after, hangUpSignal(response));
    response.writeHead(200, { 'content-type': 'application/x-ndjson' });
    for await (const page of pages)
      await sendChunk(response, jsonLine({ events: page, task: viewOf(task) } satisfies Update));
    response.end();
  }

  async function apply(call: Call): Promise<TaskView & { marked: string[] }> {
    const { branch, discard, ...options } = await bodyOf(applySchema, call);
    const task = await taskOf(call);
    let marked: string[] = [];
    if (discard) await changes.discard(task);
    else if (branch !== undefined) await changes.branch(task, branch);
    else marked = await changes.apply(task, options);
    return { ...viewWithReply(task), marked };
  }

  async function diff(call: Call): Promise<void> {
    const patch = changes.diff(await taskOf(call), { binary: call.query.has('binary') });
    await pipeline(patch, call.response.writeHead(200, { 'content-type': 'text/plain; charset=utf-8' }));
  }

  async function file(call: Call): Promise<void> {
    const bytes = await service.readFile(await taskOf(call), queryOf(fileRangeSchema, call));
    // A refusal comes before the first byte, and then it can still be sent as an error.
    await once(bytes, 'readable');
    await pipeline(bytes, call.response.writeHead(200, { 'content-type': 'application/octet-stream' }));
  }

  async function answer(call: Call): Promise<ApprovalView & { allowed: boolean }> {
    const decision = await bodyOf(answerSchema.omit({ approval: true }), call);
    const [approval, ...others] = openApprovals(journal, call.param);
    if (others.length > 0)
      throw new MeshError('bad_request', `Several approvals start with ${call.param}. Give more of the id.`);
    if (!approval)
      throw new MeshError('not_found', `No open approval is called ${call.param}. \`a2a-mesh approvals\` lists them.`);
    await service.answer(journal.get(approval.task_id), { ...decision, approval: approval.id });
    return { ...approval, allowed: decision.allow };
  }

  const acting =
    (act: (task: Task) => Promise<void>) =>
    async (call: Call): Promise<TaskView> => {
      const task = await taskOf(call);
      await act(task);
      return viewWithReply(task);
    };
  const list = (call: Call): TaskView[] => {
    const { limit, replies, context } = queryOf(listSchema, call);
    const turns = context && [...journal.conversation(journal.self, { context, door: 'operator' })];
    return (turns ? turns.slice(0, limit) : journal.list(limit)).map(replies ? viewWithReply : viewOf);
  };
  const promptOf = async (call: Call): Promise<{ prompt: string }> => {
    const task = await taskOf(call);
    let prompt: string | undefined;
    for (const entry of task.entries()) if ('prompt' in entry) prompt = entry.prompt;
    if (prompt !== undefined) return { prompt };
    throw new MeshError('bad_request', `Task ${task.id} has not been given to an agent.`);
  };
  const messageOf = async (call: Call): Promise<{ prompt: string; files: Attachment[] }> => {
    const task = await taskOf(call);
    if (task.askedHere) return { prompt: task.prompt(), files: task.attachments() };
    throw new MeshError('bad_request', `This task's message is on ${task.facts.originName}.`);
  };

  const plane = 'operator';
  return [
    { method: 'POST', path: '/api/tasks', plane, handle: run },
    { method: 'GET', path: '/api/tasks', plane, handle: list },
    { method: 'GET', path: '/api/tasks/:id', plane, handle: async (call) => viewWithReply(await taskOf(call)) },
    { method: 'GET', path: '/api/tasks/:id/events', plane, handle: events },
    { method: 'GET', path: '/api/tasks/:id/prompt', plane, handle: promptOf },
    { method: 'GET', path: '/api/tasks/:id/message', plane, handle: messageOf },
    { method: 'GET', path: '/api/tasks/:id/diff', plane, handle: diff },
    {
      method: 'GET',
      path: '/api/tasks/:id/files',
      plane,
      handle: async (call) => service.files(await taskOf(call), call.query.get('glob') ?? ''),
    },
    { method: 'GET', path: '/api/tasks/:id/file', plane, handle: file },
    { method: 'POST', path: '/api/tasks/:id/cancel', plane, handle: acting((task) => service.cancel(task)) },
    { method: 'POST', path: '/api/tasks/:id/apply', plane, handle: apply },
    { method: 'POST', path: '/api/tasks/:id/undo', plane, handle: acting((task) => changes.undo(task)) },
    { method: 'GET', path: '/api/approvals', plane, handle: () => openApprovals(journal) },
    { method: 'POST', path: '/api/approvals/:id', plane, handle: answer },
    { method: 'GET', path: '/admin/fs-audit', plane, handle: (call) => audit.list(queryOf(auditFilterSchema, call)) },
  ];
}
