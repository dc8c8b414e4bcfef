import { setTimeout as pause } from 'node:timers/promises';
import { failureOf } from '../../base/errors.ts';
import type { Status, Stopping } from '../../doors/operator/node-routes.ts';
import type { Invocation } from '../command.ts';
import { printStatus, withThisVersion } from '../status.ts';
import { print, say, shortId } from '../terminal.ts';

export async function status({ client, show }: Invocation): Promise<void> {
  const found = withThisVersion(await client.get<Status>('/api/status'));
  show(found, () => printStatus(found));
}

export async function reload({ client, show }: Invocation): Promise<void> {
  const found = withThisVersion(await client.post<Status>('/api/reload'));
  show(found, () => {
    say('Reloaded. Tasks that are running keep their settings.');
    printStatus(found);
  });
}

export async function down({ client, options, show }: Invocation<{ now?: boolean }>): Promise<void> {
  const stopping = await client.post<Stopping>('/api/down', { now: options.now }).catch((error) => {
    if (failureOf(error).code !== 'node_down') throw error;
  });
  if (stopping?.running.length && !options.now) {
    say('Waiting for these tasks, for up to server.shutdown_timeout. `a2a-mesh down --now` stops them.');
    for (const task of stopping.running) say(`  ${shortId(task.id)}  ${task.agent}  ${task.title}`);
  }
  while (stopping && (await client.isUp())) await pause(20);
  show({ stopped: Boolean(stopping) }, () => print(stopping ? 'The node has stopped.' : 'No node was running.'));
}

export async function token({ client, options, show }: Invocation<{ operator?: boolean }>): Promise<void> {
  const tokens = await client.get<{ mesh: string; operator: string }>('/api/tokens');
  const value = options.operator ? tokens.operator : tokens.mesh;
  show({ token: value }, () => print(value));
}
