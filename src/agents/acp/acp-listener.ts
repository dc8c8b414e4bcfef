import { setImmediate as nextTurn, setTimeout as pause } from 'node:timers/promises';
import type * as acp from '@agentclientprotocol/sdk';
import * as z from 'zod';
import { MeshError } from '../../base/errors.ts';
import { compiled } from '../../base/parse.ts';
import { fileIn } from '../reply-file.ts';
import type { Turn } from '../turn.ts';
import type { Listener } from './acp-process.ts';
import { readTextFile, writeTextFile } from './client-files.ts';
import type { SessionChanges } from './sessions.ts';
import { describeToolCall, mergeToolCall, type ToolDescription } from './tool-action.ts';
import { ToolCalls, toolCallSchema } from './tool-calls.ts';

export const CANCELLED: acp.RequestPermissionResponse = { outcome: { outcome: 'cancelled' } };
const INPUT_WAIT_MS = 500;
// Every read of the task lists them all.
const MOST_FILES = 1000;

/** Bounded, so that any sum of them is still a number that JSON can hold. */
export const tokenCount = z.int().min(0);

// Updates of other kinds, and malformed ones, are skipped.
const updateSchema = compiled(
  z.discriminatedUnion('sessionUpdate', [
    z.object({
      sessionUpdate: z.enum(['agent_message_chunk', 'agent_thought_chunk']),
      content: z.looseObject({ type: z.string(), text: z.string().optional(), uri: z.string().optional() }),
      // Qwen gives each model call's tokens here, and nowhere else.
      _meta: z
        .object({ usage: z.object({ totalTokens: tokenCount }) })
        .optional()
        .catch(undefined),
    }),
    toolCallSchema.extend({ sessionUpdate: z.enum(['tool_call', 'tool_call_update']) }),
    z.object({
      sessionUpdate: z.literal('plan'),
      entries: z.array(z.object({ content: z.string(), status: z.string() })),
    }),
    z.object({
      sessionUpdate: z.literal('usage_update'),
      used: tokenCount,
      cost: z
        .object({
          amount: z.number().transform((amount) => Number(amount.toPrecision(6))),
          currency: z.string().max(16),
        })
        .nullish()
        .catch(undefined),
    }),
    z.object({ sessionUpdate: z.literal('current_mode_update'), currentModeId: z.string() }),
    z.object({ sessionUpdate: z.literal('config_option_update'), configOptions: z.array(z.unknown()) }),
  ]),
);

/** Turns what an agent says and asks during one prompt into events and decisions. */
export class TurnListener implements Listener {
  readonly calls = new ToolCalls();
  /** What the agent changed in its session by itself. */
  readonly changed: SessionChanges = {};
  /** File calls take turns: two writes to one file would mix, and many reads would fill the node's memory. */
  #fileCalls: Promise<unknown> = Promise.resolve();
  #line = Promise.resolve();
  #isOver = false;
  #files = 0;

  constructor(
    private readonly turn: Turn,
    private readonly onActivity: () => void,
  ) {}

  update(raw: unknown): void {
    this.onActivity();
    const { output, report } = this.turn;
    const update = updateSchema.safeParse(raw).data;
    switch (update?.sessionUpdate) {
      case 'agent_message_chunk': {
        const { type, text, uri } = update.content;
        const tokens = update._meta?.usage.totalTokens;
        if (tokens) report.usage = { ...report.usage, tokens: (report.usage?.tokens ?? 0) + tokens };
        if (text ?? uri) output.write('text', text ?? `${uri}`);
        if (type === 'text') break;
        const file = this.#files++ < MOST_FILES && fileIn(update.content);
        if (file) output.event(file);
        else if (type !== 'resource_link')
          output.event({ type: 'notice', text: `The agent's ${type} content was left out.` });
        break;
      }
      case 'agent_thought_chunk':
        output.write('thought', update.content.text ?? '');
        break;
      case 'tool_call':
      case 'tool_call_update':
        this.#track(update, update.sessionUpdate === 'tool_call');
        break;
      case 'plan':
        output.event({ type: 'plan', steps: update.entries });
        break;
      case 'current_mode_update':
        this.changed.mode = update.currentModeId;
        break;
      case 'config_option_update':
        this.changed.configOptions = update.configOptions;
        break;
      case 'usage_update':
        report.usage = { ...report.usage, context_used: update.used, cost: update.cost ?? report.usage?.cost };
    }
  }

  fail(error: MeshError): void {
    this.turn.control.abort(error);
    this.turn.desk.close('the task failed');
  }

  async permit(request: acp.RequestPermissionRequest, withdrawn: AbortSignal): Promise<acp.RequestPermissionResponse> {
    await this.#waitInLine();
    if (this.#isOver) return CANCELLED;
    // "Always" is never given: the agent would remember it beyond this task.
    const once = request.options.filter((option) => option.kind === 'allow_once');
    const question = { ...(await this.#describe(request.toolCall)), choices: once.map((option) => option.name) };
    const choice = await this.turn.desk.ask(question, withdrawn);
    this.onActivity();
    // Some agents never report the end of a refused call.
    if (choice === undefined)
      this.calls.close(mergeToolCall(this.calls.get(request.toolCall.toolCallId), request.toolCall));
    const option = choice === undefined ? request.options.find(({ kind }) => kind === 'reject_once') : once[choice];
    if (!option || this.#isOver || this.turn.control.signal.aborted) return CANCELLED;
    return { outcome: { outcome: 'selected', optionId: option.optionId } };
  }

  readFile(request: acp.ReadTextFileRequest): Promise<acp.ReadTextFileResponse> {
    const { site, limits } = this.turn;
    return this.#fileCall('read', request.path, () => readTextFile(site.boundary, request, limits.agent_frame));
  }

  writeFile(request: acp.WriteTextFileRequest): Promise<void> {
    return this.#fileCall('edit', request.path, () => writeTextFile(this.turn.site.boundary, request));
  }

  /** Once this resolves, the node touches no more files for the agent. */
  async close(): Promise<void> {
    this.#isOver = true;
    await this.#fileCalls;
  }

  /** Judging a request takes a millisecond, so the node does its other work between any two. */
  #waitInLine(): Promise<void> {
    this.onActivity();
    this.#line = this.#line.then(() => nextTurn());
    return this.#line;
  }

  #checkOpen(): void {
    if (this.#isOver) throw new MeshError('task_ended', 'The turn has ended.');
  }

  async #fileCall<T>(kind: 'read' | 'edit', path: string, call: () => Promise<T>): Promise<T> {
    await this.#waitInLine();
    this.#checkOpen();
    return this.turn.desk.checkFileCall(kind, path, () => {
      const done = this.#fileCalls.then(() => this.#checkOpen()).then(call);
      this.#fileCalls = done.catch(() => undefined);
      return done;
    });
  }

  /** opencode may announce a call with no input, ask about it, and only then say what the input is. */
  async #describe(call: acp.ToolCallUpdate): Promise<ToolDescription> {
    const known = (): acp.ToolCallUpdate | undefined => this.calls.get(call.toolCallId);
    const isBare = (): boolean => known()?.status === 'pending' && JSON.stringify(known()?.rawInput) === '{}';
    for (let waited = 0; isBare() && waited < INPUT_WAIT_MS; waited += 5) await pause(5);
    return describeToolCall(mergeToolCall(known(), call));
  }

  #track(update: acp.ToolCallUpdate, isNew: boolean): void {
    const { output } = this.turn;
    const call = this.calls.track(update, isNew);
    output.checkRoomFor(this.calls.bytes);
    if (!call) return;
    const { toolCallId: id, title, kind, status } = call;
    output.event({ type: 'tool', id, title: title ?? '', kind: kind ?? 'other', status: status ?? 'pending' });
  }
}
