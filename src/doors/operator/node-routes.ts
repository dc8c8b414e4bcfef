// The operator API, which the CLI is a client of, and the public health checks.
import * as z from 'zod';
import type { LocalRunner } from '../../agents/local-runner.ts';
import { MeshError } from '../../base/errors.ts';
import type { Health, Problem } from '../../base/health.ts';
import { parse } from '../../base/parse.ts';
import { VERSION } from '../../base/version.ts';
import { address, list } from '../../config/values.ts';
import type { Mesh, Peer } from '../../mesh/mesh.ts';
import { type BodyLimits, readJson } from '../../net/http.ts';
import type { Call, Route } from '../../net/router.ts';
import type { Journal } from '../../tasks/journal.ts';
import type { TaskService } from '../../tasks/service.ts';
import { agentView, type TaskView, viewOf } from '../../tasks/view.ts';

export interface NodeParts {
  mesh: Mesh;
  service: TaskService;
  journal: Journal;
  local: LocalRunner;
  health: Health;
  limits: BodyLimits;
  home: string;
  operatorToken(): string;
  url(): string;
  /** Makes the slower checks, whose findings then show in `health`. */
  examine(): Promise<void>;
  reload(): Promise<void>;
  stop(now: boolean): void;
}

export interface PeerView extends Pick<Peer, 'name' | 'key' | 'url' | 'healthy' | 'labels' | 'via' | 'version'> {
  skills: string[];
  needs_upgrade: boolean;
  round_trip_ms: number | null;
}

export interface Status {
  name: string;
  key: string;
  version: string;
  pid: number;
  url: string;
  home: string;
  agents: string[];
  peers: { up: number; down: number };
  tasks: { open: number; approvals: number };
  problems: Problem[];
}

export interface Stopping {
  running: TaskView[];
}

function peerView({ name, key, url, healthy, labels, via, version, ...peer }: Peer): PeerView {
  const skills = peer.agents.map((agent) => agent.name);
  return {
    name,
    key,
    url,
    healthy,
    skills,
    labels,
    via,
    version,
    needs_upgrade: peer.needsUpgrade,
    round_trip_ms: peer.roundTripMs,
  };
}

export function nodeRoutes(parts: NodeParts): Route[] {
  const { mesh, service, journal, local, health, limits } = parts;
  const bodyOf = async <Shape extends z.ZodRawShape>(shape: Shape, call: Call): Promise<z.output<z.ZodObject<Shape>>> =>
    parse(z.object(shape), await readJson(call.request, limits));
  const localAgents = (): string[] => service.offers().flatMap((offer) => (offer.local ? [offer.agent] : []));

  const status = (): Status => {
    const [open, peers] = [journal.open(), mesh.peers()];
    const up = peers.filter((peer) => peer.healthy).length;
    return {
      name: mesh.self.name,
      key: mesh.self.key,
      version: VERSION,
      pid: process.pid,
      url: parts.url(),
      home: parts.home,
      agents: localAgents(),
      peers: { up, down: peers.length - up },
      tasks: {
        open: open.length,
        approvals: new Set(open.flatMap((task) => task.progress.approvals.map(({ id }) => id))).size,
      },
      problems: health.list(),
    };
  };
  const peers = (): { self: object; peers: PeerView[] } => ({
    self: { ...mesh.self, url: parts.url(), skills: localAgents() },
    peers: mesh.peers().map(peerView),
  });
  const ready = (): object => {
    if (!service.accepting) throw new MeshError('node_stopped', 'This node is stopping.');
    return { status: 'ok' };
  };
  const down = async (call: Call): Promise<Stopping> => {
    const { now } = await bodyOf({ now: z.boolean().default(false) }, call);
    const running = local.running().map(viewOf);
    parts.stop(now);
    return { running };
  };
  const metrics = async ({ response }: Call): Promise<void> => {
    const { sendMetrics } = await import('./metrics.ts');
    await sendMetrics(response, status(), mesh.peers(), local.tallies());
  };

  const plane = 'operator';
  return [
    { method: 'GET', path: '/live', plane: 'public', handle: () => ({ status: 'ok' }) },
    { method: 'GET', path: '/ready', plane: 'public', handle: ready },
    { method: 'GET', path: '/health', plane: 'public', handle: () => ({ ...ready(), version: VERSION }) },
    { method: 'GET', path: '/api/status', plane, handle: status },
    { method: 'GET', path: '/api/agents', plane, handle: () => service.offers().map(agentView) },
    { method: 'GET', path: '/a2a/peers', plane, handle: peers },
    {
      method: 'GET',
      path: '/api/tokens',
      plane,
      handle: () => ({ mesh: mesh.token, operator: parts.operatorToken() }),
    },
    { method: 'GET', path: '/metrics', plane, handle: metrics },
    { method: 'POST', path: '/api/doctor', plane, handle: () => parts.examine().then(status) },
    { method: 'POST', path: '/api/reload', plane, handle: () => parts.reload().then(status) },
    { method: 'POST', path: '/api/down', plane, handle: down },
    {
      method: 'POST',
      path: '/api/invite',
      plane,
      handle: async (call) => mesh.invite((await bodyOf({ addresses: list(address) }, call)).addresses),
    },
    {
      method: 'POST',
      path: '/api/join',
      plane,
      handle: async (call) => mesh.join((await bodyOf({ code: z.string() }, call)).code),
    },
    { method: 'POST', path: '/api/leave', plane, handle: () => mesh.leave() },
    {
      method: 'POST',
      path: '/api/revoke',
      plane,
      handle: async (call) => mesh.revoke((await bodyOf({ node: z.string() }, call)).node),
    },
  ];
}
