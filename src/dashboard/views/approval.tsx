import type { VNode } from 'preact';
import { useState } from 'preact/hooks';
import type { Answer } from '../../tasks/event.ts';
import type { ApprovalView } from '../../tasks/view.ts';
import { post } from '../api.ts';
import { pause, useAction, useWhileShown } from '../live.ts';
import { Exact } from './exact.tsx';
import { Button, Mark, Trouble } from './pieces.tsx';

// A request can appear, or move up, under a finger that was aimed at something else. So its key has its place.
const SETTLE_MS = 500;

export function Approval({ approval, linked }: { approval: ApprovalView; linked?: boolean }): VNode {
  const { id, task_id, agent, node, title, detail, reason, choices } = approval;
  const { run, busy, error } = useAction();
  const [settled, setSettled] = useState(false);
  useWhileShown(id, () => pause(SETTLE_MS).then(() => setSettled(true)));
  const button = (label: string, answer: Omit<Answer, 'approval'>, kind?: string): VNode => (
    <Button
      kind={kind}
      busy={busy || !settled}
      onClick={() => settled && run(() => post(`/api/approvals/${id}`, answer))}
    >
      <Exact text={label} />
    </Button>
  );
  return (
    <section class="card approval" aria-label="Approval">
      <header>
        <Mark state="input-required" />
        <h2>
          {agent}@{node} asks{' '}
          <span class="quiet">
            <Exact text={reason} />
          </span>
        </h2>
        {linked && <a href={`#/tasks/${task_id}`}>See the task</a>}
      </header>
      {detail !== title && (
        <p>
          <Exact text={title} />
        </p>
      )}
      {detail && (
        <pre>
          <Exact text={detail} />
        </pre>
      )}
      <Trouble message={error} />
      <div class="actions">
        {/* The agent names its choices, and could call one "Deny". */}
        {choices.map((choice, index) => button(`Allow: ${choice}`, { allow: true, choice: String(index + 1) }))}
        {choices.length === 0 && button('Allow', { allow: true }, 'primary')}
        {choices.length === 0 && button('Allow for this task', { allow: true, for_task: true })}
        {button('Deny', { allow: false }, 'danger')}
      </div>
    </section>
  );
}
