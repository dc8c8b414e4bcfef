// The node's figures in Prometheus's text format. Loaded at the first scrape.
import type { ServerResponse } from 'node:http';
import { Counter, Gauge, Registry } from 'prom-client';
import type { Tally } from '../../agents/local-runner.ts';
import type { Peer } from '../../mesh/mesh.ts';
import type { Status } from './node-routes.ts';

type Sample = [value: number, labels?: Record<string, string>];

const ENDINGS = ['completed', 'failed', 'canceled', 'rejected'];

export async function sendMetrics(
  response: ServerResponse,
  status: Status,
  peers: Peer[],
  tallies: Tally[],
): Promise<void> {
  const registry = new Registry();
  const add = (name: string, help: string, samples: Sample[]): void => {
    if (samples.length === 0) return;
    const options = { name, help, labelNames: Object.keys(samples[0]?.[1] ?? {}), registers: [registry] };
    const metric = name.endsWith('_total') ? new Counter(options) : new Gauge(options);
    for (const [value, labels = {}] of samples) metric.inc(labels, value);
  };
  const { name: node, version, tasks, problems } = status;
  const { user, system } = process.cpuUsage();

  add('a2a_mesh_info', "The node's name and version.", [[1, { node, version }]]);
  add('a2a_mesh_tasks_open', 'Unfinished tasks that were asked for here or run here.', [[tasks.open]]);
  add('a2a_mesh_approvals_waiting', 'Requests that wait for a person.', [[tasks.approvals]]);
  add(
    'a2a_mesh_agent_tasks_running',
    'Tasks that a local agent is running.',
    tallies.map(({ agent, running }) => [running, { agent }]),
  );
  add(
    'a2a_mesh_agent_tasks_queued',
    'Tasks that wait for a local agent.',
    tallies.map(({ agent, queued }) => [queued, { agent }]),
  );
  add(
    'a2a_mesh_agent_tasks_ended_total',
    "A local agent's tasks that have ended.",
    tallies.flatMap(({ agent, ended }) => ENDINGS.map((state): Sample => [ended.get(state) ?? 0, { agent, state }])),
  );
  add(
    'a2a_mesh_peer_up',
    'Whether there is a link to a peer.',
    peers.map(({ name, healthy }) => [Number(healthy), { peer: name }]),
  );
  add(
    'a2a_mesh_peer_round_trip_seconds',
    "A link's latest round trip.",
    peers.flatMap(({ name, roundTripMs }): Sample[] =>
      roundTripMs === null ? [] : [[roundTripMs / 1000, { peer: name }]],
    ),
  );
  add(
    'a2a_mesh_problems',
    'Problems that `status` lists.',
    ['warning', 'notice'].map((severity) => [
      problems.filter((each) => each.severity === severity).length,
      { severity },
    ]),
  );
  add('process_cpu_seconds_total', "The node's CPU time, without its agents'.", [[(user + system) / 1e6]]);
  add('process_resident_memory_bytes', "The node's memory, without its agents'.", [[process.memoryUsage.rss()]]);
  add('process_start_time_seconds', 'When the node started.', [[Math.round(performance.timeOrigin / 1000)]]);
  const text = await registry.metrics();
  response.writeHead(200, { 'content-type': registry.contentType }).end(text);
}
