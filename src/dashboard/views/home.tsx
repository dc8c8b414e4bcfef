import type { VNode } from 'preact';
import { useState } from 'preact/hooks';
import type { NodeView, Overview } from '../../doors/operator/overview.ts';
import type { TaskPage } from '../../doors/operator/task-search.ts';
import { post } from '../api.ts';
import { useAction, useLoaded } from '../live.ts';
import { plural } from '../words.ts';
import { Approval } from './approval.tsx';
import { linkWords, MeshMap } from './mesh-map.tsx';
import { Button, Card, Copyable, Icon, Trouble } from './pieces.tsx';
import { NoTasks, TaskList } from './tasks.tsx';

function headline({ nodes, approvals, problems, open_tasks }: Overview): string {
  const [away, ...others] = nodes.filter(({ state }) => state !== 'here' && state !== 'up');
  if (approvals.length > 0) return `${plural(approvals.length, 'approval')} waiting for you`;
  if (others.length > 0) return `${others.length + 1} machines are out of reach`;
  if (away) return `${away.name} ${away.state === 'down' ? 'is down' : 'needs an upgrade'}`;
  const warnings = problems.filter(({ severity }) => severity === 'warning').length;
  if (warnings > 0) return `${plural(warnings, 'problem')} to fix`;
  return open_tasks > 0 ? `${plural(open_tasks, 'task')} under way` : 'All quiet';
}

function Machine({ node, agents }: { node: NodeView; agents: Overview['agents'] }): VNode {
  return (
    <li class="machine">
      <div>
        <span class={`dot ${node.state}`} />
        <strong>{node.name}</strong>
        <span class="quiet">{node.labels.join(', ')}</span>
        <span class="quiet end" title={`Version ${node.version}`}>
          {linkWords(node)}
        </span>
      </div>
      {node.state === 'down' && (
        <p class="agents quiet">
          If it is on, run <code>a2a-mesh doctor</code> there.
        </p>
      )}
      <div class="agents">
        {agents.length === 0 && <span class="quiet">No agents</span>}
        {agents.map(({ name, address, description, load, max_tasks }) => (
          <a class={load > 0 ? 'chip busy' : 'chip'} href={`#/new?to=${address}`} title={description}>
            {name}
            {load > 0 && (
              <b>{load > max_tasks ? `${max_tasks} + ${load - max_tasks} queued` : `${load}/${max_tasks}`}</b>
            )}
          </a>
        ))}
      </div>
    </li>
  );
}

function Machines({ nodes, agents }: Overview): VNode {
  const [invite, setInvite] = useState<{ code: string; expires_at: string }>();
  const { run, busy, error } = useAction();
  const button = (
    <Button busy={busy} onClick={() => run(async () => setInvite(await post('/api/invite')))}>
      <Icon name="plus" />
      Invite a machine
    </Button>
  );
  return (
    <Card title="Machines" aside={button}>
      <Trouble message={error} />
      {invite && (
        <div class="invite">
          <p>
            Run this on the other machine by{' '}
            {new Date(invite.expires_at).toLocaleTimeString([], { timeStyle: 'short' })}. It works once, and whoever
            holds it can use every agent in the mesh.
          </p>
          <Copyable text={`a2a-mesh join ${invite.code}`} />
          <Button kind="link" onClick={() => setInvite(undefined)}>
            Hide
          </Button>
        </div>
      )}
      <ul class="rows">
        {nodes.map((node) => (
          <Machine key={node.key} node={node} agents={agents.filter((agent) => agent.node === node.name)} />
        ))}
      </ul>
    </Card>
  );
}

export function Home({ overview }: { overview: Overview }): VNode {
  const { nodes, agents, approvals, problems } = overview;
  const recent = useLoaded<TaskPage>('/api/search?limit=6').value?.tasks;
  const up = nodes.filter(({ state }) => state === 'here' || state === 'up').length;
  const ready = agents.filter(({ healthy }) => healthy).length;
  return (
    <>
      <hgroup>
        <h1>{headline(overview)}</h1>
        <p>
          {up} of {plural(nodes.length, 'machine')} up · {plural(ready, 'agent')} ready
        </p>
      </hgroup>
      {approvals.map((approval, place) => (
        <Approval key={`${place} ${approval.id}`} approval={approval} linked />
      ))}
      {problems.map(({ code, severity, message }) => (
        <Trouble key={code} tone={severity === 'notice' ? 'plain' : 'warn'} message={message} />
      ))}
      <div class="columns">
        <MeshMap nodes={nodes} agents={agents} />
        <Machines {...overview} />
      </div>
      <Card title="Recent tasks" aside={<a href="#/tasks">All tasks</a>}>
        {recent && (recent.length > 0 ? <TaskList tasks={recent} /> : <NoTasks />)}
      </Card>
    </>
  );
}
