import { readFileSync } from 'node:fs';
import { type IncomingMessage, request } from 'node:http';
import { connect, type Socket } from 'node:net';
import { join } from 'node:path';
import { errnoOf, type Failure, MeshError, messageOf } from '../base/errors.ts';
import { type Contact, type Home, SOCKET_NAME } from '../config/home.ts';

const PATIENCE_MS = 10_000;
const WHY = '`a2a-mesh logs` or `a2a-mesh doctor` may say why';

export const cutOff = (): MeshError =>
  new MeshError('node_down', `The node's answer broke off, and it may have done what was asked. ${WHY}.`);

const frozen = ({ pid }: Contact): MeshError =>
  new MeshError(
    'timeout',
    `The node (process ${pid}) does not answer. If it was suspended, \`kill -CONT ${pid}\` wakes it.`,
  );

/** The operator API of the node in a home, over that home's socket. */
export class Client {
  constructor(readonly home: Home) {}

  async get<T>(path: string): Promise<T> {
    return this.#read(await this.open(path));
  }

  async post<T>(path: string, body: object = {}): Promise<T> {
    return this.#read(await this.open(path, body));
  }

  async isUp(): Promise<boolean> {
    return this.get('/live').then(
      () => true,
      () => false,
    );
  }

  /** A response whose body the caller reads. A refusal is thrown as the node's own error. */
  async open(path: string, body?: object): Promise<IncomingMessage> {
    const response = await new Promise<IncomingMessage>((resolve, reject) => {
      const contact = this.#contact();
      const headers = {
        authorization: `Bearer ${contact.credential}`,
        'content-type': 'application/json',
        // Or the node would hang up on a body that is too large while it is being sent, and its refusal be lost.
        connection: 'keep-alive',
      };
      const socket = this.#connect();
      const sent = request(
        { path, method: body ? 'POST' : 'GET', headers, createConnection: () => socket },
        (response) => resolve(response.once('close', () => socket.destroy())),
      );
      // Real work may take long, but a node that is running always answers /live.
      const check = (): unknown =>
        path === '/live' ? sent.destroy(frozen(contact)) : this.get('/live').catch((error) => sent.destroy(error));
      const timer = setTimeout(check, PATIENCE_MS);
      sent
        .on('error', reject)
        .on('close', () => clearTimeout(timer))
        .on('response', () => clearTimeout(timer));
      sent.end(body && JSON.stringify(body));
    }).catch((error) => {
      throw this.#unreachable(error);
    });
    if (response.statusCode === 200) return response;
    const { error } = await this.#read<{ error: Failure }>(response);
    throw new MeshError(error.code, error.message);
  }

  #contact(): Contact {
    const text = readFileSync(this.home.contact, 'utf8');
    try {
      return JSON.parse(text);
    } catch {
      const fix = 'If a node is running, end its process. `a2a-mesh up --detach` then writes the file again';
      throw new MeshError('damaged_state', `${this.home.contact} is damaged. ${fix}.`);
    }
  }

  /** A socket's path may be at most about 100 bytes, so a longer one is reached from inside the home. */
  #connect(): Socket {
    const path = join(this.home.directory, SOCKET_NAME);
    if (Buffer.byteLength(path) < 100) return connect(path);
    const here = process.cwd();
    process.chdir(this.home.directory);
    const socket = connect(SOCKET_NAME);
    process.chdir(here);
    return socket;
  }

  async #read<T>(response: IncomingMessage): Promise<T> {
    const chunks: Buffer[] = [];
    try {
      for await (const chunk of response) chunks.push(chunk);
    } catch (error) {
      throw this.#unreachable(error);
    }
    return JSON.parse(Buffer.concat(chunks).toString());
  }

  #unreachable(error: unknown): MeshError {
    if (error instanceof MeshError) return error;
    const [code, { directory }] = [errnoOf(error), this.home];
    if (code === 'ECONNRESET' || code === 'EPIPE') return cutOff();
    if (code !== 'ENOENT' && code !== 'ECONNREFUSED')
      return new MeshError('internal', `Cannot reach the node in ${directory}: ${messageOf(error)}.`);
    // A node that stops in good order takes its socket away.
    const crashed = code === 'ECONNREFUSED' ? ` The last one died: ${WHY}.` : '';
    return new MeshError(
      'node_down',
      `No node is running in ${directory}.${crashed} Start it with \`a2a-mesh up --detach\`.`,
    );
  }
}

/** `last` depends on where the caller stands. */
export function taskPath(name: string, action = ''): string {
  if (!name) throw new MeshError('bad_request', "The task's id is empty. `a2a-mesh tasks` lists them.");
  const query = name === 'last' ? `?cwd=${encodeURIComponent(process.cwd())}` : '';
  return `/api/tasks/${encodeURIComponent(name)}${action}${query}`;
}
