import { createReadStream, existsSync, readFileSync, watchFile } from 'node:fs';
import { setTimeout as pause } from 'node:timers/promises';
import { failureOf, MeshError } from '../../base/errors.ts';
import type { Status, Stopping } from '../../doors/operator/node-routes.ts';
import type { Invocation } from '../command.ts';
import { printStatus, withThisVersion } from '../status.ts';
import { plain, print, say, shortId } from '../terminal.ts';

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
