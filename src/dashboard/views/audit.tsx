import type { VNode } from 'preact';
import { useState } from 'preact/hooks';
import type { AuditRow } from '../../tasks/audit.ts';
import { useLoaded } from '../live.ts';
import { Exact } from './exact.tsx';
import { Button, Choices, Empty, Mark, Trouble, When } from './pieces.tsx';

const [PAGE, MOST] = [100, 2000];
const FILTERS: [string, string][] = [
  ['', 'All'],
  ['&outcome=allowed', 'Allowed'],
  ['&outcome=denied', 'Denied'],
];

export function Audit(): VNode {
  const [filter, setFilter] = useState('');
  const [limit, setLimit] = useState(PAGE);
  const { value: rows, error } = useLoaded<AuditRow[]>(`/admin/fs-audit?limit=${limit}${filter}`);
  return (
    <>
      <div class="tools">
        <hgroup>
          <h1>Audit</h1>
          <p>Who asked this machine's agents for what, and each decision.</p>
        </hgroup>
        <Choices choices={FILTERS} chosen={filter} choose={setFilter} />
      </div>
      <Trouble message={error} />
      <div class="card">
        {rows?.length === 0 && (
          <Empty icon="audit" title="Nothing on record">
            Each machine keeps the record of its own agents.
          </Empty>
        )}
        <ul class="rows">
          {rows?.map(({ at, task_id, agent, asked_by, action, detail, outcome, decided_by, reason }) => (
            <li>
              <a class="task audited" href={`#/tasks/${task_id}`}>
                <Mark state={outcome === 'allowed' ? 'completed' : 'rejected'} label={outcome} />
                <span class="what">
                  <code>
                    <Exact text={detail} />
                  </code>
                  <span class="quiet">
                    {agent} for {asked_by} · {outcome} by {decided_by}
                    {reason && <Exact text={` (${reason})`} />}
                  </span>
                </span>
                <span class="chip">{action}</span>
                <When time={at} />
              </a>
            </li>
          ))}
        </ul>
      </div>
      {rows?.length === limit && limit < MOST && (
        <div class="actions">
          <Button onClick={() => setLimit(limit + PAGE)}>Show older</Button>
        </div>
      )}
    </>
  );
}
