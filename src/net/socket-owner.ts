import { existsSync, readFileSync } from 'node:fs';
import type { Socket } from 'node:net';
import { isLoopback } from './ip.ts';

const TABLES = ['/proc/net/tcp', '/proc/net/tcp6'];
const ESTABLISHED = '01';

const endsInPort = (endpoint = '', port?: number): boolean => Number.parseInt(endpoint.slice(-4), 16) === port;

/** Whether a process of this node's user made the connection. Only Linux tells; see proc_net(5). */
export function comesFromOwnUser({ remoteAddress = '', remotePort, localPort }: Socket): boolean {
  const owners = TABLES.filter((table) => existsSync(table))
    .flatMap((table) => readFileSync(table, 'utf8').split('\n'))
    .map((line) => line.trim().split(/ +/))
    .filter(([, from, to, state]) => state === ESTABLISHED && endsInPort(from, remotePort) && endsInPort(to, localPort))
    .map((fields) => Number(fields[7]));
  return isLoopback(remoteAddress) && owners.length > 0 && owners.every((uid) => uid === process.getuid?.());
}
