import type * as acp from '@agentclientprotocol/sdk';
import { failureOf } from '../../base/errors.ts';
import type { Answer } from '../../tasks/event.ts';
import type { ApprovalView } from '../../tasks/view.ts';
import { fenced } from './markdown.ts';
import type { EditorTasks } from './tasks.ts';
import type { Transcript } from './transcript.ts';

type Option = Omit<acp.PermissionOption, 'optionId'> & { decision: Omit<Answer, 'approval'> };

const ALLOWING: Option[] = [
  { name: 'Allow', kind: 'allow_once', decision: { allow: true } },
  { name: 'Allow for this turn', kind: 'allow_always', decision: { allow: true, for_task: true } },
];
const DENY: Option = { name: 'Deny', kind: 'reject_once', decision: { allow: false } };

function optionsOf({ choices }: ApprovalView): Option[] {
  const own = choices.map(
    (name, index): Option => ({ name, kind: 'allow_once', decision: { allow: true, choice: String(index + 1) } }),
  );
  return [...(own.length > 0 ? own : ALLOWING), DENY];
}

/** Puts a turn's approvals to the editor as permission requests, and withdraws those that are answered elsewhere. */
export class Questions {
  readonly #asked = new Map<string, AbortController>();

  constructor(
    private readonly tasks: EditorTasks,
    private readonly transcript: Transcript,
  ) {}

  update(open: ApprovalView[]): void {
    for (const [id, asking] of this.#asked) if (!open.some((approval) => approval.id === id)) asking.abort();
    for (const approval of open) {
      if (this.#asked.has(approval.id)) continue;
      const asking = new AbortController();
      this.#asked.set(approval.id, asking);
      void this.#ask(approval, asking.signal);
    }
  }

  async #ask(approval: ApprovalView, withdrawn: AbortSignal): Promise<void> {
    const { editor, sessionId } = this.transcript;
    const { title, body, howToAnswer } = this.tasks.describeApproval(approval);
    const content: acp.ToolCallContent[] = [{ type: 'content', content: { type: 'text', text: fenced(body) } }];
    const toolCall: acp.ToolCallUpdate = { toolCallId: approval.id, title, content, status: 'pending' };
    const offered = optionsOf(approval);
    const options = offered.map(({ name, kind }, index) => ({ optionId: String(index), name, kind }));
    this.transcript.call(toolCall);
    try {
      const { outcome }: acp.RequestPermissionResponse = await editor.request(
        'session/request_permission',
        { sessionId, toolCall, options },
        { cancellationSignal: withdrawn, stopWaitingOnCancel: true },
      );
      const chosen = offered.find((_, index) => outcome.outcome === 'selected' && outcome.optionId === String(index));
      await this.tasks.answer({ ...(chosen ?? DENY).decision, approval: approval.id });
    } catch (error) {
      const { code, message } = failureOf(error);
      if (!withdrawn.aborted && code !== 'not_found') this.transcript.tell(`${message}\n${howToAnswer}`);
    }
  }
}
