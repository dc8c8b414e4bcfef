import { createReadStream, existsSync, readFileSync, watchFile } from 'node:fs';
import { setTimeout as pause } from 'node:timers/promises';
import { failureOf, MeshError } from '../../base/errors.ts';
import type { Status, Stopping } from '../../doors/operator/node-routes.ts';
import type { Invocation } from '../command.ts';
import { counted, plain, print, say, shortId } from '../terminal.ts';

export function printStatus({ name, url, version, agents, peers, tasks, problems }: Status): void {
  print(`${name} is up at ${url} (a2a-mesh ${version})`);
  print(`  agents  ${agents.join(', ') || 'none on this machine'}`);
  print(
    `  peers   ${peers.up + peers.down > 0 ? `${peers.up} up, ${peers.down} down` : 'none yet: `a2a-mesh invite` adds one'}`,
  );
  const waiting =
    tasks.approvals > 0 ? `, ${counted(tasks.approvals, 'approval')} waiting: \`a2a-mesh approvals\`` : '';
  print(`  tasks   ${tasks.open} open${waiting}`);
  for (const { severity, message } of problems) print(`${severity}: ${message}`);
}

export async function status({ client, show }: Invocation): Promise<void> {
  const found = await client.get<Status>('/api/status');
  show(found, () => printStatus(found));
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

export async function logs({
  home,
  options,
  json,
  show,
}: Invocation<{ lines: string; follow?: boolean }>): Promise<void> {
  if (!/^[1-9]\d*$/.test(options.lines)) throw new MeshError('bad_request', '--lines takes a whole number above zero.');
  if (json && options.follow)
    throw new MeshError('bad_request', '--follow prints a JSON object a line already. Leave out --json.');
  if (!existsSync(home.log))
    throw new MeshError('not_found', `No node has run in ${home.directory} yet, so there is no log.`);
  const log = readFileSync(home.log);
  const lines = log.toString().split('\n').slice(0, -1).slice(-Number(options.lines));
  // A full disk can leave half a line.
  show(json && lines.filter((line) => /^\{.*\}$/.test(line)).map((line) => JSON.parse(line)), () =>
    print(lines.join('\n')),
  );
  if (!options.follow) return;
  let printed = log.length;
  watchFile(home.log, { interval: 200 }, ({ size }) => {
    const start = size < printed ? 0 : printed;
    printed = size;
    if (size > start)
      createReadStream(home.log, { start, end: size - 1, encoding: 'utf8' }).on('data', (text) =>
        process.stdout.write(plain(String(text))),
      );
  });
}
