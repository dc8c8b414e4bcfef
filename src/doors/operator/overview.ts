import type { Health, Problem } from '../../base/health.ts';
import { VERSION } from '../../base/version.ts';
import type { Mesh, Peer } from '../../mesh/mesh.ts';
import type { Database } from '../../store/database.ts';
import type { Journal } from '../../tasks/journal.ts';
import type { TaskService } from '../../tasks/service.ts';
import { type AgentView, type ApprovalView, agentView } from '../../tasks/view.ts';
import { openApprovals } from './task-routes.ts';

export interface OverviewParts {
  mesh: Mesh;
  service: TaskService;
  journal: Journal;
  database: Database;
  health: Health;
}

export interface NodeView extends Pick<Peer, 'key' | 'name' | 'labels' | 'version' | 'via'> {
  state: 'here' | 'up' | 'down' | 'needs upgrade';
  round_trip_ms: number | null;
  /** The peers that it says it has a direct link to. */
  linked_to: string[];
}

/** The node at a glance. */
export interface Overview {
  /** This node comes first. */
  nodes: NodeView[];
  agents: (AgentView & { load: number })[];
  approvals: ApprovalView[];
  problems: Problem[];
  open_tasks: number;
  /** Changes whenever anything stored does. */
  revision: string;
}

function nodesOf(mesh: Mesh): NodeView[] {
  const peers = mesh.peers().sort((a, b) => a.name.localeCompare(b.name));
  const viewOf = ({ key, name, labels, version, via, ...peer }: Peer): NodeView => ({
    ...{ key, name, labels, version, via },
    state: peer.needsUpgrade ? 'needs upgrade' : peer.healthy ? 'up' : 'down',
    round_trip_ms: peer.roundTripMs,
    linked_to: peers.filter((other) => peer.reach.some((start) => other.key.startsWith(start))).map(({ name }) => name),
  });
  return [
    { ...mesh.self, version: VERSION, via: null, state: 'here', round_trip_ms: null, linked_to: [] },
    ...peers.map(viewOf),
  ];
}

export function overviewOf({ mesh, service, journal, database, health }: OverviewParts): Overview {
  const open = journal.open().length;
  const writes = database.get<{ count: number }>('SELECT total_changes() AS count')?.count;
  return {
    nodes: nodesOf(mesh),
    agents: service.offers().map((offer) => ({ ...agentView(offer), load: offer.load })),
    approvals: openApprovals(journal),
    problems: health.list(),
    open_tasks: open,
    // A task's end is written a moment before it is shown.
    revision: `${process.pid}.${writes}.${open}`,
  };
}
