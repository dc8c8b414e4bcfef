import { constants } from 'node:crypto';
import { once } from 'node:events';
import { createServer as createHttpServer, type Server as HttpServer, IncomingMessage } from 'node:http';
import { type AddressInfo, createServer, type Server, type Socket } from 'node:net';
import type { Duplex } from 'node:stream';
import { createServer as createTlsServer, type Server as TlsServer } from 'node:tls';
import { errnoOf, MeshError, messageOf } from '../base/errors.ts';
import type { Router } from './router.ts';

export interface Certificate {
  key: string;
  cert: string;
}

/** Every version of the link protocol starts its ALPN name with this. */
export const LINK_ALPN_PREFIX = 'a2a-mesh/';
const TLS_HANDSHAKE_BYTE = 0x16;
const GREETING_TIMEOUT_MS = 10_000;

/** Node treats any request with an Upgrade header as one. Clients that offer h2c expect to be answered without it. */
class WebSocketUpgradesOnly extends IncomingMessage {
  declare offersUpgrade: boolean;

  get upgrade(): boolean {
    return this.offersUpgrade && this.headers.upgrade?.toLowerCase() === 'websocket';
  }

  set upgrade(offered: boolean) {
    this.offersUpgrade = offered;
  }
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
  readonly #clients: TlsServer;
  readonly #servers: Server[] = [];
  readonly #sockets = new Set<Duplex>();

  constructor({ identity, certificate, router }: ListenerOptions) {
    this.#http = createHttpServer({
      IncomingMessage: WebSocketUpgradesOnly,
      headersTimeout: GREETING_TIMEOUT_MS,
      connectionsCheckingInterval: 5000,
    });
    // Longer than clients keep an idle connection, so that they never send into one that is closing.
    this.#http.keepAliveTimeout = 65_000;
    this.#http.on('request', (request, response) => void router.handle(request, response));
    this.#http.on('upgrade', (request, socket, head) => router.upgrade(request, socket, head));
    // A server that is fed its connections enforces headersTimeout only after this event.
    this.#http.emit('listening');

    const serve = (socket: Socket): boolean => this.#http.emit('connection', socket);
    const handshakeTimeout = GREETING_TIMEOUT_MS;
    this.#clients = createTlsServer({ ...certificate, handshakeTimeout, ALPNProtocols: ['http/1.1'] }, serve);
    this.#nodes = createTlsServer(
      {
        ...identity,
        handshakeTimeout,
        minVersion: 'TLSv1.3',
        requestCert: true,
        // Certificates are self-signed: the handshake that follows checks the key.
        rejectUnauthorized: false,
        secureOptions: constants.SSL_OP_NO_TICKET,
        // Any version gets this far, so that the two nodes can tell which of them needs the upgrade.
        ALPNCallback: ({ protocols }) => protocols.find((name) => name.startsWith(LINK_ALPN_PREFIX)),
      },
      serve,
    );
    for (const server of [this.#clients, this.#nodes]) server.on('tlsClientError', (_, socket) => socket.destroy());
  }

  /** Returns the port, which the system picks when `port` is 0. */
  async listen(host: string, port: number): Promise<number> {
    const server = createServer({ noDelay: true }, (socket) => this.#sort(socket));
    this.#servers.push(server);
    await once(server.listen(port, host), 'listening').catch((error) => {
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
    this.#servers.push(server);
    await once(server.listen(path), 'listening');
  }

  /** Takes a node's connection that arrived through a relay. */
  acceptRelayed(stream: Duplex): void {
    this.#nodes.emit('connection', this.#track(stream));
  }

  close(): void {
    for (const server of [...this.#servers, this.#http]) server.close();
    for (const socket of this.#sockets) socket.destroy();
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
      // The first TLS record, whose length is in its header, holds the protocols that the caller offers.
      if (isTls && (greeting.length < 5 || greeting.length < 5 + greeting.readUInt16BE(3))) return;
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
