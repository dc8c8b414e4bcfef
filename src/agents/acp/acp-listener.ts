import { setTimeout as pause } from 'node:timers/promises';
import type * as acp from '@agentclientprotocol/sdk';
import * as z from 'zod';
import { fileIn } from '../reply-file.ts';
import type { Turn } from '../turn.ts';
import type { Listener } from './acp-process.ts';
import { readTextFile, writeTextFile } from './client-files.ts';
import { describeToolCall, mergeToolCall, type ToolDescription } from './tool-action.ts';

const INPUT_WAIT_MS = 500;
// Every read of the task lists them all.
const MOST_FILES = 1000;

const toolCall = z.looseObject({
  toolCallId: z.string(),
  title: z.string().nullish(),
  kind: z.string().nullish(),
  status: z.string().nullish(),
  locations: z.array(z.looseObject({ path: z.string() })).nullish(),
  content: z.array(z.looseObject({ type: z.string() })).nullish(),
});

// Updates of other kinds, and malformed ones, are skipped.
const updateSchema = z.discriminatedUnion('sessionUpdate', [
  z.object({
    sessionUpdate: z.enum(['agent_message_chunk', 'agent_thought_chunk']),
    content: z.looseObject({ type: z.string(), text: z.string().optional(), uri: z.string().optional() }),
    // Qwen gives each model call's tokens here, and nowhere else.
    _meta: z
      .object({ usage: z.object({ totalTokens: z.number() }) })
      .optional()
      .catch(undefined),
  }),
  toolCall.extend({ sessionUpdate: z.enum(['tool_call', 'tool_call_update']) }),
  z.object({
    sessionUpdate: z.literal('plan'),
    entries: z.array(z.object({ content: z.string(), status: z.string() })),
  }),
  z.object({
    sessionUpdate: z.literal('usage_update'),
    used: z.number(),
    cost: z
      .object({ amount: z.number().transform((amount) => Number(amount.toPrecision(6))), currency: z.string() })
      .nullish(),
  }),
]);

/** Turns what an agent says and asks during one prompt into events and decisions. */
export class TurnListener implements Listener {
  /** The tool calls still open, each with its updates so far merged in. */
  readonly calls = new Map<string, acp.ToolCallUpdate>();
  /** Calls that have ended or were refused. A late update must not open one again, which would stop the idle timer. */
  readonly #closed = new Map<string, Pick<acp.ToolCallUpdate, 'title' | 'kind' | 'status'>>();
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
        this.#track(update as acp.ToolCallUpdate, update.sessionUpdate === 'tool_call');
        break;
      case 'plan':
        output.event({ type: 'plan', steps: update.entries });
        break;
      case 'usage_update':
        report.usage = { ...report.usage, context_used: update.used, cost: update.cost ?? report.usage?.cost };
    }
  }

  async permit(request: acp.RequestPermissionRequest, withdrawn: AbortSignal): Promise<acp.RequestPermissionResponse> {
    // "Always" is never given: the agent would remember it beyond this task.
    const once = request.options.filter((option) => option.kind === 'allow_once');
    const question = { ...(await this.#describe(request.toolCall)), choices: once.map((option) => option.name) };
    const choice = await this.turn.desk.ask(question, withdrawn);
    this.onActivity();
    // Some agents never report the end of a refused call.
    if (choice === undefined) this.#close(mergeToolCall(this.calls.get(request.toolCall.toolCallId), request.toolCall));
    const option = choice === undefined ? request.options.find(({ kind }) => kind === 'reject_once') : once[choice];
    if (!option || this.turn.control.signal.aborted) return { outcome: { outcome: 'cancelled' } };
    return { outcome: { outcome: 'selected', optionId: option.optionId } };
  }

  readFile(request: acp.ReadTextFileRequest): Promise<acp.ReadTextFileResponse> {
    const { desk, site, limits } = this.turn;
    return desk.checkFileCall('read', request.path, () => readTextFile(site.boundary, request, limits.agent_frame));
  }

  writeFile(request: acp.WriteTextFileRequest): Promise<void> {
    return this.turn.desk.checkFileCall('edit', request.path, () => writeTextFile(this.turn.site.boundary, request));
  }

  /** opencode may announce a call with no input, ask about it, and only then say what the input is. */
  async #describe(call: acp.ToolCallUpdate): Promise<ToolDescription> {
    const known = (): acp.ToolCallUpdate | undefined => this.calls.get(call.toolCallId);
    const isBare = (): boolean => known()?.status === 'pending' && JSON.stringify(known()?.rawInput) === '{}';
    for (let waited = 0; isBare() && waited < INPUT_WAIT_MS; waited += 5) await pause(5);
    return describeToolCall(mergeToolCall(known(), call));
  }

  #close({ toolCallId, title = null, kind = null, status = null }: acp.ToolCallUpdate): void {
    this.calls.delete(toolCallId);
    this.#closed.set(toolCallId, { title, kind, status });
  }

  #track(update: acp.ToolCallUpdate, isNew: boolean): void {
    const id = update.toolCallId;
    if (isNew) this.#closed.delete(id);
    const closed = this.#closed.get(id);
    const before = closed ? { ...closed, toolCallId: id } : this.calls.get(id);
    const call = mergeToolCall(before, update);
    const status = call.status ?? 'pending';
    if (status === 'completed' || status === 'failed') this.#close(call);
    else if (closed) return;
    else this.calls.set(id, call);
    if (before && before.status === call.status && before.title === call.title) return;
    this.turn.output.event({ type: 'tool', id, title: call.title ?? '', kind: call.kind ?? 'other', status });
  }
}
