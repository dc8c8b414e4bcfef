import { constants } from 'node:crypto';
import { once } from 'node:events';
import { createServer as createHttpServer, type Server as HttpServer } from 'node:http';
import { type AddressInfo, createServer, type Server, type Socket } from 'node:net';
import type { Duplex } from 'node:stream';
import { createServer as createTlsServer, type TlsOptions, type Server as TlsServer } from 'node:tls';
import { errnoOf, MeshError, messageOf } from '../base/errors.ts';
import { Lobby } from './lobby.ts';
import type { Router } from './router.ts';

export interface Certificate {
  key: string;
  cert: string;
}

/** Every version of the link protocol starts its ALPN name with this. */
export const LINK_ALPN_PREFIX = 'a2a-mesh/';
const TLS_HANDSHAKE_BYTE = 0x16;
const TLS_HEADER_BYTES = 5;
const LARGEST_TLS_RECORD = 2 ** 14;
const GREETING_TIMEOUT_MS = 10_000;

/** The first TLS record holds the protocols that the caller offers. One that claims to be too long is left to TLS to refuse. */
function holdsWholeRecord(bytes: Buffer): boolean {
  if (bytes.length < TLS_HEADER_BYTES) return false;
  return bytes.length >= TLS_HEADER_BYTES + Math.min(bytes.readUInt16BE(3), LARGEST_TLS_RECORD);
}

/**
 * A connection that is reset loses its address, though what it sent can still be read, and the gate would then take it
 * for the home's socket or a relay. Node remembers an address once it is asked, and one that is already lost is closed.
 */
function keepsAddress(socket: Socket): boolean {
  if (!socket.remoteAddress) socket.destroy();
  return !socket.destroyed;
}

function tlsServer(options: TlsOptions, serve: (socket: Socket) => void): TlsServer {
  // No authority is ever asked, and without `ca` Node would spend 20 ms on reading its list of them.
  const server = createTlsServer({ ...options, ca: [], handshakeTimeout: GREETING_TIMEOUT_MS }, serve);
  return server.on('tlsClientError', (_, socket) => socket.destroy());
}

export interface ListenerOptions {
  /** The node's own certificate, for other nodes. */
  identity: Certificate;
  /** For clients that are not nodes. */
  certificate: Certificate;
  router: Router;
}

/** Serves nodes' mutual TLS, clients' TLS and plain HTTP on one port, all into the one route table. */
export class Listener {
  readonly #http: HttpServer;
  readonly #nodes: TlsServer;
  readonly #relayed: TlsServer;
  readonly #clients: TlsServer;
  readonly #lobby = new Lobby();
  readonly #servers: Server[] = [];
  readonly #sockets = new Set<Duplex>();

  constructor({ identity, certificate, router }: ListenerOptions) {
    this.#http = createHttpServer({
      // Clients that offer h2c expect to be answered without it.
      shouldUpgradeCallback: ({ headers }) => headers.upgrade?.toLowerCase() === 'websocket',
      headersTimeout: GREETING_TIMEOUT_MS,
      connectionsCheckingInterval: 5000,
      // Longer than clients keep an idle connection, so that they never send into one that is closing.
      keepAliveTimeout: 65_000,
    });
    router.on('admitted', (socket) => this.#lobby.admit(socket));
    this.#http.on('request', (request, response) => {
      if (this.#lobby.allows(request.socket, response)) void router.handle(request, response);
    });
    this.#http.on('upgrade', (request, socket, head) => router.upgrade(request, socket, head));
    // A server that is fed its connections enforces headersTimeout only after this event.
    this.#http.emit('listening');

    const serve = (socket: Socket): boolean => this.#http.emit('connection', socket);
    const serveDirect = (socket: Socket): boolean => keepsAddress(socket) && serve(socket);
    const forNodes: TlsOptions = {
      ...identity,
      minVersion: 'TLSv1.3',
      requestCert: true,
      // Certificates are self-signed: the handshake that follows checks the key.
      rejectUnauthorized: false,
      secureOptions: constants.SSL_OP_NO_TICKET,
      // Any version gets this far, so that the two nodes can tell which of them needs the upgrade.
      ALPNCallback: ({ protocols }) => protocols.find((name) => name.startsWith(LINK_ALPN_PREFIX)),
    };
    this.#clients = tlsServer({ ...certificate, ALPNProtocols: ['http/1.1'] }, serveDirect);
    this.#nodes = tlsServer(forNodes, serveDirect);
    this.#relayed = tlsServer(forNodes, serve);
  }

  /** Returns the port, which the system picks when `port` is 0. */
  async listen(host: string, port: number): Promise<number> {
    const server = createServer({ noDelay: true }, (socket) => {
      if (!keepsAddress(socket)) return;
      this.#lobby.enter(socket);
      this.#sort(socket);
    });
    await this.#open(server.listen(port, host)).catch((error) => {
      const cause = errnoOf(error) === 'EADDRINUSE' ? 'another program uses that port' : messageOf(error);
      throw new MeshError(
        'bad_config',
        `Cannot listen on ${host}:${port}: ${cause}. Change server.host or server.port.`,
      );
    });
    return (server.address() as AddressInfo).port;
  }

  async listenOnSocket(path: string): Promise<void> {
    const server = createServer((socket) => this.#http.emit('connection', this.#track(socket)));
    await this.#open(server.listen(path));
  }

  /** Takes a node's connection that arrived through a relay. */
  acceptRelayed(stream: Duplex): void {
    this.#relayed.emit('connection', this.#track(stream));
  }

  close(): void {
    for (const server of [...this.#servers, this.#http]) server.close();
    for (const socket of this.#sockets) socket.destroy();
  }

  async #open(server: Server): Promise<void> {
    this.#servers.push(server);
    await once(server, 'listening');
    // From here on an error is one connection that could not be accepted. The server goes on listening.
    server.on('error', () => {});
  }

  #track<T extends Duplex>(socket: T): T {
    this.#sockets.add(socket);
    return socket.on('error', () => socket.destroy()).once('close', () => this.#sockets.delete(socket));
  }

  #sort(socket: Socket): void {
    const timer = setTimeout(() => socket.destroy(), GREETING_TIMEOUT_MS);
    let greeting = Buffer.alloc(0);
    const read = (chunk: Buffer): void => {
      greeting = Buffer.concat([greeting, chunk]);
      const isTls = greeting[0] === TLS_HANDSHAKE_BYTE;
      if (isTls && !holdsWholeRecord(greeting)) return;
      clearTimeout(timer);
      socket.off('data', read).pause().unshift(greeting);
      if (isTls) (greeting.includes(LINK_ALPN_PREFIX) ? this.#nodes : this.#clients).emit('connection', socket);
      else this.#http.emit('connection', socket.resume());
    };
    this.#track(socket)
      .on('data', read)
      .once('close', () => clearTimeout(timer));
  }
}
