import { homedir } from 'node:os';
import { join, resolve } from 'node:path';
import { MeshError } from '../base/errors.ts';

/** Where a node keeps everything. The CLI reads this too, so it imports nothing heavy. */
export interface Home {
  directory: string;
  config: string;
  log: string;
  olderLog: string;
  /** How to reach the running node. */
  contact: string;
}

export const SOCKET_NAME = 'node.sock';

export interface Contact {
  version: 1;
  pid: number;
  /** Opens the operator API on the home's socket, until the node stops. */
  credential: string;
}

export function findHome(option: string | undefined): Home {
  if (option === '') throw new MeshError('bad_request', '--home is empty. Name a directory, or leave it out.');
  const given = option || process.env.A2A_MESH_HOME || '~/.a2a-mesh';
  const directory = resolve(given.replace(/^~(?=\/|$)/, homedir));
  return {
    directory,
    config: join(directory, 'config.yaml'),
    log: join(directory, 'node.log'),
    olderLog: join(directory, 'node.log.1'),
    contact: join(directory, 'node.json'),
  };
}
