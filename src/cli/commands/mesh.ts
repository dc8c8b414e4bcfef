import type { PeerView } from '../../doors/operator/node-routes.ts';
import type { Mesh } from '../../mesh/mesh.ts';
import type { AgentView } from '../../tasks/view.ts';
import type { Invocation } from '../command.ts';
import { printTable } from '../table.ts';
import { print, say } from '../terminal.ts';
import { startDetached, type UpOptions } from './up.ts';

type Reply<Method extends 'invite' | 'join' | 'revoke'> = Awaited<ReturnType<Mesh[Method]>>;

function stateOf(peer: PeerView): string {
  if (peer.needs_upgrade) return 'needs upgrade';
  return peer.healthy ? 'up' : 'down';
}

export async function peers({ client, show }: Invocation): Promise<void> {
  const { peers: list } = await client.get<{ peers: PeerView[] }>('/a2a/peers');
  const rows = list.map((peer) => [
    peer.name,
    stateOf(peer),
    peer.via ? `through ${peer.via}` : (peer.url ?? (peer.healthy ? 'it dialled in' : '')),
    peer.version,
    peer.labels.join(','),
    peer.skills.join(', '),
  ]);
  const header = ['NAME', 'STATE', 'LINK', 'VERSION', 'LABELS', 'AGENTS'];
  await show(list, () =>
    printTable(header, rows, 'No peers yet. `a2a-mesh invite` prints a code for another machine.'),
  );
}

export async function agents({ client, show }: Invocation): Promise<void> {
  const list = await client.get<AgentView[]>('/api/agents');
  const rows = list.map((agent) => [
    agent.address,
    agent.local ? 'here' : agent.healthy ? 'up' : 'down',
    agent.description,
  ]);
  await show(list, () =>
    printTable(['ADDRESS', 'STATE', 'DESCRIPTION'], rows, 'No agents. Install one, or list it in config.yaml.'),
  );
}

export async function invite({ client, options, show }: Invocation<{ address?: string[] }>): Promise<void> {
  const made = await client.post<Reply<'invite'>>('/api/invite', { addresses: options.address });
  show(made, () => {
    say('On the other machine, run this within 10 minutes. It works once.\n');
    print(`a2a-mesh join ${made.code}`);
    say('\nWhoever holds this code will be able to use every agent in the mesh.');
  });
}

export async function join(invocation: Invocation<UpOptions>): Promise<void> {
  const { client, args, show } = invocation;
  if (!(await client.isUp())) await startDetached(invocation);
  // A code that was wrapped when it was pasted arrives in pieces.
  const joined = await client.post<Reply<'join'>>('/api/join', { code: args.join('') });
  show(joined, () => print(`Joined ${joined.peer}. \`a2a-mesh agents\` lists what you can use.`));
}

export async function leave({ client, show }: Invocation): Promise<void> {
  await client.post('/api/leave');
  show({ left: true }, () => print('This machine has left the mesh. Its tasks and their changes are still here.'));
}

export async function revoke({ client, args, show }: Invocation): Promise<void> {
  const done = await client.post<Reply<'revoke'>>('/api/revoke', { node: args[0] });
  show(done, () => {
    print(
      `${done.revoked} is revoked, and the mesh has a new token. A2A clients need it: \`a2a-mesh token\` prints it.`,
    );
    if (done.unheard.length > 0)
      print(`These have not heard yet, and will when they return: ${done.unheard.join(', ')}`);
  });
}
