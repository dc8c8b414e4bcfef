import { createSocket } from 'node:dgram';
import { once } from 'node:events';
import { statfsSync } from 'node:fs';
import { createServer, isIPv4 } from 'node:net';
import { errnoOf, messageOf } from '../base/errors.ts';
import { notice, type Problem, warning } from '../base/health.ts';
import type { Config } from '../config/load.ts';
import { localHosts } from '../mesh/members/addresses.ts';
import { isLoopback } from '../net/ip.ts';
import { gitMinorVersion } from '../workspace/git.ts';

// A node that cannot write its database exits, and one tree with its dependencies can take this much.
const LEAST_FREE_MIB = 1024;
const [MDNS_GROUP, MDNS_PORT] = ['224.0.0.251', 5353];

export function checkGit(): Promise<Problem[]> {
  return gitMinorVersion().then(
    () => [],
    (error) => [warning('git', messageOf(error))],
  );
}

export function freeMebibytes(directory: string): number {
  const { blocks, bavail, bsize } = statfsSync(directory);
  // Some network file systems give no figures.
  return blocks === 0 ? Infinity : Math.floor((bavail * bsize) / 2 ** 20);
}

export function checkDisk(home: string): Problem[] {
  const free = freeMebibytes(home);
  if (free >= LEAST_FREE_MIB) return [];
  const fix = 'Make room, lower limits.slot_disk, or choose another disk with --home.';
  return [warning('disk', `The disk that holds ${home} has only ${free} MiB free. ${fix}`)];
}

/** Only for a node that is down: it takes the port for a moment. */
export async function checkPort({ host, port }: Config['server']): Promise<Problem[]> {
  const server = createServer((socket) => socket.destroy());
  try {
    await once(server.listen(port, host), 'listening');
    return [];
  } catch (error) {
    const advice =
      errnoOf(error) === 'EADDRINUSE'
        ? `Another program uses port ${port}, perhaps a node with another home. Stop it, or change server.port.`
        : `The node could not listen there (${messageOf(error)}). Change server.host or server.port.`;
    return [warning('port', advice)];
  } finally {
    server.close();
  }
}

/** Only for a node that is down: it opens the socket that mDNS needs, and announces nothing. */
export async function checkMdns({ server, mesh }: Config): Promise<Problem[]> {
  if (!mesh.enabled || !mesh.mdns || isLoopback(server.host)) return [];
  const hosts = localHosts(server.host).filter((host) => isIPv4(host) && !isLoopback(host));
  const socket = createSocket({ type: 'udp4', reuseAddr: true });
  try {
    if (hosts.length === 0) throw new Error('this machine has no IPv4 network');
    await once(socket.bind(MDNS_PORT), 'listening');
    for (const host of hosts) socket.addMembership(MDNS_GROUP, host);
    return [];
  } catch (error) {
    return [notice('mdns', `mDNS will not find peers: ${messageOf(error)}. Use \`a2a-mesh invite\` or mesh.seeds.`)];
  } finally {
    socket.close();
  }
}
