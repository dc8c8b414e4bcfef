import type { VNode } from 'preact';
import { useState } from 'preact/hooks';
import type { Outline } from '../../doors/operator/dashboard-routes.ts';
import type { Update } from '../../doors/operator/task-routes.ts';
import type { TaskView } from '../../tasks/view.ts';
import { linesOf, post } from '../api.ts';
import { pause, RETRY_MS, useAction, useLoaded, useWhileShown, useWindowValue } from '../live.ts';
import { Transcript } from '../transcript.ts';
import { compact, isOpen, STATE_WORDS, span } from '../words.ts';
import { Approval } from './approval.tsx';
import { Changes } from './changes.tsx';
import { FollowUp } from './compose.tsx';
import { Button, Card, Mark, Trouble, When } from './pieces.tsx';
import { Plan, Reply } from './reply.tsx';
import { TaskList } from './tasks.tsx';

const DRAW_EVERY_MS = 60;

/** Follows the log while the tab is in sight, and picks up after the last event whenever the stream breaks. */
function useLog(id: string): { transcript: Transcript; streamed: TaskView | undefined } {
  const [transcript] = useState(() => new Transcript());
  const [streamed, setStreamed] = useState<TaskView>();
  const hidden = useWindowValue('visibilitychange', () => document.hidden);
  useWhileShown(String(hidden), async (signal) => {
    let latest: TaskView | undefined;
    const timer = setInterval(() => latest && setStreamed(latest), DRAW_EVERY_MS);
    const read = async (): Promise<boolean> => {
      for await (const { events, task } of linesOf<Update>(`/api/tasks/${id}/events?after=${transcript.seq}`, signal)) {
        for (const event of events) if (event.seq > transcript.seq) transcript.add(event);
        latest = task;
      }
      return latest !== undefined && !isOpen(latest.state);
    };
    while (!hidden && !signal.aborted && !(await read().catch((error) => error.code === 'not_found')))
      await pause(RETRY_MS);
    clearInterval(timer);
    if (latest && !signal.aborted) setStreamed(latest);
  });
  return { transcript, streamed };
}

function Details({ task, startedAt }: { task: TaskView; startedAt: number | undefined }): VNode {
  const { usage, parent, superseded_by: successor } = task;
  const link = (id: string): VNode => <a href={`#/tasks/${id}`}>{id.slice(0, 8)}</a>;
  const few = (paths: string[]): string => paths.slice(0, 5).join(', ') + (paths.length > 5 ? ', …' : '');
  const facts = Object.entries({
    'Asked from': task.client ? `${task.origin}, by ${task.client}` : task.origin,
    'Subtask of': parent && link(parent),
    'Replaced by': successor && link(successor),
    Project: task.project,
    Permissions: task.permissions,
    Model: task.model,
    Took: startedAt && !isOpen(task.state) ? span(Date.parse(task.updated_at) - startedAt) : null,
    Tokens: usage?.tokens === undefined ? null : compact(usage.tokens),
    Context: usage?.context_used === undefined ? null : `${compact(usage.context_used)} tokens`,
    Cost: usage?.cost && `${usage.cost.amount.toFixed(2)} ${usage.cost.currency}`,
    'Exit code': task.exit_code?.toString(),
    'Not sent': few(task.held_back),
    'To fetch': few(task.outputs.map(({ path }) => path)),
    Id: <code>{task.id.slice(0, 8)}</code>,
  });
  return (
    <Card title="Details">
      <dl>{facts.map(([name, value]) => value && [<dt>{name}</dt>, <dd>{value}</dd>])}</dl>
    </Card>
  );
}

function waitingWords({ cancel_pending, waiting_for, node }: TaskView): string | undefined {
  if (cancel_pending) return `Cancelling, as soon as ${node} hears of it.`;
  return waiting_for ? `Waiting for ${waiting_for}.` : undefined;
}

export function TaskPage({ id }: { id: string }): VNode {
  const { value: outline, error } = useLoaded<Outline>(`/api/tasks/${id}/outline`);
  const { transcript, streamed } = useLog(id);
  const cancelling = useAction();
  // The stream is ahead until the task ends. After that only the outline hears of an apply or an undo.
  const task = outline && !isOpen(outline.task.state) ? outline.task : (streamed ?? outline?.task);
  if (!task) return <Trouble message={error} />;
  return (
    <>
      <div class="heading">
        <Mark state={task.state} />
        <hgroup>
          <h1>{task.title}</h1>
          <p>
            <b role="status">{STATE_WORDS[task.state]}</b> · {task.agent}@{task.node} · <When time={task.created_at} />
          </p>
        </hgroup>
        {(isOpen(task.state) || task.kept) && (
          <Button
            kind="danger"
            busy={cancelling.busy}
            onClick={() => cancelling.run(() => post(`/api/tasks/${id}/cancel`))}
          >
            {task.kept ? 'Release its slot' : 'Cancel'}
          </Button>
        )}
      </div>
      <Trouble message={cancelling.error} />
      <div class="columns wide">
        <div class="stack">
          <Reply
            task={task}
            transcript={transcript}
            loaded={streamed !== undefined}
            raw={Boolean(outline?.is_command)}
          />
          <Trouble tone="warn" message={waitingWords(task)} />
          <Trouble tone={task.state === 'canceled' ? 'plain' : 'bad'} message={task.error?.message} />
          {task.approvals.map((approval, place) => (
            <Approval key={`${place} ${approval.id}`} approval={approval} />
          ))}
          {task.changes?.files.length ? <Changes task={task} changes={task.changes} /> : null}
          {outline?.follow_up && <FollowUp task={task} inherited={outline.follow_up} />}
        </div>
        <aside class="stack">
          {transcript.plan.length > 0 && <Plan steps={transcript.plan} live={isOpen(task.state)} />}
          {outline?.subtasks.length ? (
            <Card title="Subtasks">
              <TaskList tasks={outline.subtasks} />
            </Card>
          ) : null}
          {outline && outline.turns.length > 1 && (
            <Card title="Conversation">
              <TaskList tasks={outline.turns} current={task.id} />
            </Card>
          )}
          <Details task={task} startedAt={transcript.started?.at} />
        </aside>
      </div>
    </>
  );
}
