import type { ToolCallUpdate } from '@agentclientprotocol/sdk';
import * as z from 'zod';
import { mergeToolCall } from './tool-action.ts';

// As the protocol asks, a malformed field counts as left out and a malformed item is skipped.
const field = <T>(schema: z.ZodType<T>) => schema.nullish().catch(undefined);
const list = <T>(item: z.ZodType<T>) => field(z.array(field(item)).transform((all) => all.flatMap((one) => one ?? [])));
const meta = field(z.record(z.string(), z.unknown()));

/** What the node uses of a call. Its output is not kept. */
export const toolCallSchema = z.object({
  toolCallId: z.string(),
  title: field(z.string()),
  name: field(z.string()),
  kind: field(
    z.enum(['read', 'edit', 'delete', 'move', 'search', 'execute', 'think', 'fetch', 'switch_mode', 'other']),
  ),
  status: field(z.enum(['pending', 'in_progress', 'completed', 'failed'])),
  locations: list(z.object({ path: z.string() })),
  content: list(
    z.discriminatedUnion('type', [
      z.object({
        type: z.literal('diff'),
        path: z.string(),
        oldText: field(z.string()),
        newText: z.string(),
        _meta: meta,
      }),
      z.object({ type: z.literal('content'), content: z.object({ type: z.literal('text'), text: z.string() }) }),
    ]),
  ),
  rawInput: z.unknown().optional(),
  _meta: meta,
});

// What a call takes in memory beyond its text.
const CALL_BYTES = 1024;
const CLOSED_KEPT = 1000;

const sizeOf = (value: unknown): number => JSON.stringify(value)?.length ?? 0;

/** One turn's tool calls, each with its updates so far merged in. A request for permission may say little by itself. */
export class ToolCalls {
  /** About how much the open calls hold. */
  bytes = 0;
  readonly #open = new Map<string, { call: ToolCallUpdate; bytes: number }>();
  /** The latest that have ended or were refused. A late update must not open one again, which would stop the idle timer. */
  #closed = new Map<string, ToolCallUpdate>();

  get anyOpen(): boolean {
    return this.#open.size > 0;
  }

  get(id: string): ToolCallUpdate | undefined {
    return this.#open.get(id)?.call;
  }

  /** Gives the call as it now is, if there is news of it to show. */
  track(update: ToolCallUpdate, isNew: boolean): ToolCallUpdate | undefined {
    const id = update.toolCallId;
    if (isNew) this.#closed.delete(id);
    const before = this.#closed.get(id) ?? this.get(id);
    const call = mergeToolCall(before, update);
    if (call.status === 'completed' || call.status === 'failed') this.close(call);
    else if (this.#closed.has(id)) return undefined;
    else {
      // Input adds up, and the other fields replace what was there.
      const held = this.#open.get(id)?.bytes ?? 0;
      const bytes = Math.max(held + sizeOf(update.rawInput), sizeOf(update) + CALL_BYTES);
      this.#open.set(id, { call, bytes });
      this.bytes += bytes - held;
    }
    return before && before.status === call.status && before.title === call.title ? undefined : call;
  }

  close({ toolCallId, title, kind, status }: ToolCallUpdate): void {
    this.bytes -= this.#open.get(toolCallId)?.bytes ?? 0;
    this.#open.delete(toolCallId);
    this.#closed.set(toolCallId, { toolCallId, title, kind, status });
    if (this.#closed.size > 2 * CLOSED_KEPT) this.#closed = new Map([...this.#closed].slice(-CLOSED_KEPT));
  }
}
