import type { VNode } from 'preact';
import type { NodeView, Overview } from '../../doors/operator/overview.ts';
import { roundTrip } from '../words.ts';
import { Icon } from './pieces.tsx';

// With more nodes than this, labels on links would overlap. The list beside the map still has them.
const MOST_IN_DETAIL = 7;

interface Placed extends NodeView {
  /** In percent of the map. */
  x: number;
  y: number;
  load: number;
}

export function linkWords({ state, via, round_trip_ms: ms }: NodeView): string {
  if (state !== 'up') return state === 'here' ? 'this machine' : state;
  return `${via ? `via ${via}` : 'direct'}${ms === null ? '' : ` · ${roundTrip(ms)}`}`;
}

/** On a ring, so that no link passes behind a node. This node is on the left. */
function placeOf(index: number, count: number): { x: number; y: number } {
  const angle = Math.PI + (2 * Math.PI * index) / count;
  return count === 1 ? { x: 50, y: 42 } : { x: 50 + 36 * Math.cos(angle), y: 50 + 31 * Math.sin(angle) };
}

function Line({ from, to, kind }: { from: Placed; to: Placed; kind: string }): VNode {
  return <line class={kind} x1={`${from.x}%`} y1={`${from.y}%`} x2={`${to.x}%`} y2={`${to.y}%`} />;
}

function kindOf({ state, via }: Placed): string {
  if (state !== 'up') return 'broken';
  return via ? 'relayed' : 'direct';
}

export function MeshMap({ nodes, agents }: Pick<Overview, 'nodes' | 'agents'>): VNode | null {
  const placed = nodes.map((node, index) => ({
    ...node,
    ...placeOf(index, nodes.length),
    load: agents.reduce((sum, agent) => sum + (agent.node === node.name ? agent.load : 0), 0),
  }));
  const [self, ...peers] = placed;
  if (!self) return null;
  const inDetail = nodes.length <= MOST_IN_DETAIL;
  const between = peers.flatMap((from, index) =>
    peers
      .slice(index + 1)
      .filter((to) => from.linked_to.includes(to.name) && to.linked_to.includes(from.name))
      .map((to) => <Line from={from} to={to} kind="between" />),
  );
  const label = (peer: Placed): VNode => (
    <span
      class="on-link"
      style={{ left: `${self.x * 0.42 + peer.x * 0.58}%`, top: `${self.y * 0.42 + peer.y * 0.58}%` }}
    >
      {peer.via && `via ${peer.via} · `}
      {roundTrip(peer.round_trip_ms ?? 0)}
    </span>
  );
  return (
    <figure class="card">
      <div
        class={inDetail ? 'map' : 'map crowded'}
        role="img"
        aria-label="The mesh. The list of machines says the same."
      >
        <svg aria-hidden="true">
          {between}
          {peers.map((peer) => (
            <Line from={self} to={peer} kind={kindOf(peer)} />
          ))}
        </svg>
        {inDetail && peers.filter((peer) => peer.round_trip_ms !== null).map(label)}
        {placed.map(({ key, name, state, load, x, y }) => (
          <div key={key} class={`node ${state}${load > 0 ? ' busy' : ''}`} style={{ left: `${x}%`, top: `${y}%` }}>
            <Icon name="machine" />
            {load > 0 && <span class="count">{load}</span>}
            <strong class={y < 30 ? 'above' : undefined}>{name}</strong>
          </div>
        ))}
      </div>
      <figcaption>
        {peers.length === 0 ? (
          'A mesh of one. Invite a machine to share its agents.'
        ) : (
          <>
            <span class="direct">direct</span>
            <span class="relayed">relayed</span>
            <span class="between">between peers</span>
            <span class="broken">down</span>
          </>
        )}
      </figcaption>
    </figure>
  );
}
