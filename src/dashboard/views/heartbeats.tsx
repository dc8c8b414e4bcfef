import type { VNode } from 'preact';
import type { HeartbeatView } from '../../collab/heartbeat.ts';
import { useLoaded } from '../live.ts';
import { compact, plural, STATE_WORDS } from '../words.ts';
import { Card, Empty, Trouble, When } from './pieces.tsx';

function Budget({ name, used, most }: { name: string; used: number; most: number }): VNode {
  return (
    <label class="budget">
      {name}
      <span class="quiet">{`${compact(used)} of ${compact(most)}`}</span>
      <progress class={used >= most ? 'spent' : undefined} value={used} max={most} />
    </label>
  );
}

function Heartbeat({ view }: { view: HeartbeatView }): VNode {
  const { budget, last_beat: last, next_beat: next, waiting_result: waiting } = view;
  const [tone, state] = view.enabled
    ? budget.spent
      ? ['warn', 'asleep until tomorrow']
      : ['busy', 'on']
    : ['', 'off'];
  const idle = view.enabled ? 'When there is news' : 'Never: heartbeat.enabled is false';
  const unmetered = `${plural(budget.unmetered_turns, 'turn')} reported no tokens, so only the cap on turns holds those.`;
  const toReview = [...(waiting ? [waiting] : []), ...view.unmerged_subtasks];
  return (
    <Card title={view.agent} aside={<span class={`chip ${tone}`}>{state}</span>}>
      <Budget name="Turns today" used={budget.turns} most={budget.max_turns} />
      <Budget name="Tokens today" used={budget.tokens} most={budget.max_tokens} />
      <dl>
        <dt>Last beat</dt>
        <dd>
          {last ? (
            <a href={`#/tasks/${last.task}`}>
              {STATE_WORDS[last.state]}, <When time={last.at} />
            </a>
          ) : (
            'None yet'
          )}
        </dd>
        <dt>Next beat</dt>
        <dd>{next ? <When time={next} /> : idle}</dd>
        <dt>Inbox</dt>
        <dd>{plural(view.unread, 'unread message')}</dd>
        {toReview.map((id) => [
          <dt>To review</dt>,
          <dd>
            <a href={`#/tasks/${id}`}>The changes of {id.slice(0, 8)}</a>
          </dd>,
        ])}
      </dl>
      <Trouble tone="plain" message={budget.unmetered_turns > 0 ? unmetered : undefined} />
      <Trouble
        tone="warn"
        message={view.denied.map(({ title, reason }) => `Denied: ${title} (${reason})`).join('\n')}
      />
      <Trouble message={view.last_error ?? undefined} />
    </Card>
  );
}

export function Heartbeats(): VNode {
  const { value: views, error } = useLoaded<HeartbeatView[]>('/api/heartbeats');
  return (
    <>
      <hgroup>
        <h1>Heartbeats</h1>
        <p>Agents on this machine that wake by themselves, and what they have spent.</p>
      </hgroup>
      <Trouble message={error} />
      {views?.length === 0 && (
        <div class="card">
          <Empty icon="heartbeats" title="No agent has a heartbeat">
            In config.yaml, give an agent <code>heartbeat: true</code> and set <code>heartbeat.enabled</code>.
          </Empty>
        </div>
      )}
      <div class="tiles">
        {views?.map((view) => (
          <Heartbeat key={view.agent} view={view} />
        ))}
      </div>
    </>
  );
}
