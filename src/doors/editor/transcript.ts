import type * as acp from '@agentclientprotocol/sdk';
import type { Attachment } from '../../tasks/attachment.ts';
import type { Entry } from '../../tasks/event.ts';
import type { TaskView } from '../../tasks/view.ts';
import { quoted } from './markdown.ts';
import { repath } from './prompt.ts';

const KINDS = ['other', 'read', 'edit', 'delete', 'move', 'search', 'execute', 'think', 'fetch'] as const;
const STEP_STATUSES = ['pending', 'in_progress', 'completed'] as const;
const CALL_STATUSES = [...STEP_STATUSES, 'failed'] as const;

/** An agent may send any word, and an editor drops an update with one that it does not know. */
const among = <T extends string>(known: readonly [T, ...T[]], word: string): T =>
  known.find((each) => each === word) ?? known[0];

function blockOf({ name = 'file', media_type: mimeType, bytes }: Attachment): acp.ContentBlock {
  if (mimeType?.startsWith('image/')) return { type: 'image', mimeType, data: bytes };
  if (mimeType?.startsWith('audio/')) return { type: 'audio', mimeType, data: bytes };
  // The trip through UTF-8 replaces half a surrogate pair, on which encodeURIComponent would throw.
  const uri = `attachment:${encodeURIComponent(Buffer.from(name).toString())}`;
  return { type: 'resource', resource: { uri, mimeType, blob: bytes } };
}

/** What the editor shows of one session. */
export class Transcript {
  readonly #openCalls = new Set<string>();
  #waiting: string | null = null;
  #waits = 0;
  #sent: Promise<unknown> = Promise.resolve();

  constructor(
    readonly editor: acp.AgentContext,
    readonly sessionId: string,
    readonly directory: string,
  ) {}

  /** Waits while the editor is behind. */
  async flushed(): Promise<void> {
    await this.#sent;
  }

  text(kind: 'user_message' | 'agent_message' | 'agent_thought', text: string): void {
    this.#send({ sessionUpdate: `${kind}_chunk`, content: { type: 'text', text } });
  }

  /** A file that the person sent. */
  attachment(file: Attachment): void {
    this.#send({ sessionUpdate: 'user_message_chunk', content: blockOf(file) });
  }

  /** The node's own words. */
  tell(text: string): void {
    if (!text) return;
    const content = { type: 'text', text: quoted(text) } as const;
    this.#send({ sessionUpdate: 'agent_message_chunk', content, _meta: { 'a2a-mesh/notice': true } });
  }

  call(call: acp.ToolCallUpdate): void {
    const { toolCallId, status } = call;
    if (this.#openCalls.has(toolCallId)) this.#send({ ...call, sessionUpdate: 'tool_call_update' });
    else this.#send({ ...(call as acp.ToolCall), title: call.title ?? '', sessionUpdate: 'tool_call' });
    if (status === 'completed' || status === 'failed') this.#openCalls.delete(toolCallId);
    else this.#openCalls.add(toolCallId);
  }

  /** A wait is shown as a tool call, which an editor updates in place. */
  waitFor(what: string | null): void {
    if (what === this.#waiting) return;
    if (this.#waiting === null) this.#waits++;
    this.#waiting = what;
    const toolCallId = `wait-${this.#waits}`;
    this.call(
      what ? { toolCallId, title: `Waiting for ${what}`, status: 'in_progress' } : { toolCallId, status: 'completed' },
    );
  }

  show(entry: Entry, task: TaskView): void {
    switch (entry.type) {
      case 'text':
        this.text('agent_message', entry.text);
        return;
      case 'thought':
      case 'log':
        this.text('agent_thought', entry.text);
        return;
      case 'notice':
        this.tell(entry.text);
        return;
      case 'file': {
        const { bytes: data, media_type: mimeType, name } = entry;
        if (data && mimeType?.startsWith('image/'))
          this.#send({ sessionUpdate: 'agent_message_chunk', content: { type: 'image', data, mimeType } });
        else if (data) this.tell(`The agent sent a file (${name ?? mimeType ?? 'unnamed'}), which is not shown here.`);
        return;
      }
      case 'subtask':
        this.tell(`Task ${entry.id.slice(0, 8)} goes to ${entry.address}: ${entry.title}`);
        return;
      case 'tool':
        this.call({
          toolCallId: `${task.id}/${entry.id}`,
          title: task.workspace && task.directory ? repath(entry.title, task.directory, this.directory) : entry.title,
          kind: among(KINDS, entry.kind),
          status: among(CALL_STATUSES, entry.status),
        });
        return;
      case 'plan':
        this.#send({
          sessionUpdate: 'plan',
          entries: entry.steps.map(({ content, status }) => ({
            content,
            priority: 'medium',
            status: among(STEP_STATUSES, status),
          })),
        });
        return;
      case 'decision':
        if (entry.approval && this.#openCalls.has(entry.approval))
          this.call({ toolCallId: entry.approval, status: entry.allowed ? 'completed' : 'failed' });
        if (!entry.allowed) this.tell(`Denied: ${entry.title} (${entry.reason})`);
    }
  }

  /** Leaves nothing spinning. */
  endTurn(): void {
    this.waitFor(null);
    for (const toolCallId of this.#openCalls) this.call({ toolCallId, status: 'failed' });
  }

  #send(update: acp.SessionUpdate): void {
    // The SDK writes in order, and fails only when the editor has gone.
    this.#sent = this.editor.notify('session/update', { sessionId: this.sessionId, update }).catch(() => undefined);
  }
}
