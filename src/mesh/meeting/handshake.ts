// From a TLS connection to a link. The dialler proves itself first, and tells nothing until the listener has too.
import type { IncomingMessage } from 'node:http';
import type { Socket } from 'node:net';
import type { Duplex } from 'node:stream';
import { type ConnectionOptions, createSecureContext, type TLSSocket } from 'node:tls';
import { WebSocketServer } from 'ws';
import * as z from 'zod';
import { MeshError } from '../../base/errors.ts';
import { parse } from '../../base/parse.ts';
import { readJson } from '../../net/http.ts';
import { isLoopback } from '../../net/ip.ts';
import { LINK_ALPN_PREFIX } from '../../net/listener.ts';
import type { Route } from '../../net/router.ts';
import { WEBSOCKET_OPTIONS } from '../links/link.ts';
import type { Links } from '../links/links.ts';
import type { Identity } from '../members/identity.ts';
import type { Keyring } from '../members/keyring.ts';
import { peerKeyOf, type Session, sessionOf } from '../members/proof.ts';
import type { Roster } from '../members/roster.ts';
import { signedRotationSchema } from '../members/rotation.ts';
import { keySchema, signedSchema } from '../members/signature.ts';
import { Connection, GREETING_LIMITS } from './connection.ts';

const ANNOUNCE_PATH = '/a2a/announce';
const LINK_PATH = '/a2a/link';
const PROOF_HEADER = 'a2a-mesh-proof';

export const introductionSchema = z.object({
  rotations: z.array(signedRotationSchema),
  record: signedSchema,
  /** The receiver's own record, as the sender holds it. */
  yours: signedSchema.optional(),
});
type Introduction = z.infer<typeof introductionSchema>;

const announceSchema = z.object({ introduction: introductionSchema.optional() });
const replySchema = z.object({ proof: z.string(), generation: z.int(), introduction: introductionSchema });
const termsSchema = z.object({ generation: z.coerce.number().int(), via: keySchema.nullable().default(null) });

export class Handshake {
  readonly routes: Route[] = [
    { method: 'POST', path: ANNOUNCE_PATH, plane: 'mesh', handle: ({ request }) => this.#answer(request) },
    { method: 'GET', path: LINK_PATH, plane: 'mesh', upgrade: (request, _, head) => this.#upgrade(request, head) },
  ];
  readonly #tls: ConnectionOptions;
  readonly #websockets = new WebSocketServer({ ...WEBSOCKET_OPTIONS, noServer: true, clientTracking: false });
  readonly #sessions = new WeakMap<Socket, Session | undefined>();
  readonly #upgrading = new Set<string>();

  constructor(
    private readonly identity: Identity,
    private readonly keyring: Keyring,
    private readonly roster: Roster,
    private readonly links: Links,
  ) {
    this.#tls = {
      secureContext: createSecureContext({ ...identity.certificate, ca: [], minVersion: 'TLSv1.3' }),
      ALPNProtocols: [`${LINK_ALPN_PREFIX}${roster.own.record.link}`],
    };
  }

  connect(carrier: Duplex, signal: AbortSignal): Promise<Connection> {
    return Connection.open(carrier, this.#tls, this.identity.key, signal);
  }

  /** Swaps records with whoever is there, if it is a member or can become one, and links unless that is needless. */
  async greet(connection: Connection, via: string | null): Promise<void> {
    const { key, session, socket } = connection;
    const needless = (): boolean => (via ? this.links.isUp(key) : this.links.isDirect(key));
    if (key === this.identity.key || needless()) return;

    const { proof, introduction } = await this.#announce(connection, {});
    if (!this.#trusts(session, proof, 'listener')) {
      // It may be newer to the mesh than a rotation that this node slept through.
      this.keyring.learn(introduction.rotations, false);
      await this.keyring.prover.ready;
    }
    this.#meet(introduction, socket, key, () => this.#trusts(session, proof, 'listener'));
    const reply = await this.#announce(connection, { introduction: this.introduceTo(key) });
    this.#meet(reply.introduction, socket, key, () => this.#trusts(session, reply.proof, 'listener'));

    if (!this.#canLink(key) || needless() || this.#upgrading.has(key)) return;
    const generation = Math.max(reply.generation, this.links.generationWith(key)) + 1;
    this.#upgrading.add(key);
    await connection
      .upgrade(`${LINK_PATH}?generation=${generation}${via ? `&via=${via}` : ''}`, (websocket) =>
        this.links.adopt({ key, dialled: true, generation, via }, websocket, socket),
      )
      .finally(() => this.#upgrading.delete(key));
  }

  /** Whether the caller is a member by its key, or proves that it holds the token. */
  admits(request: IncomingMessage): boolean {
    const session = this.#sessionOf(request.socket);
    return !!session && this.#trusts(session, String(request.headers[PROOF_HEADER]), 'dialler');
  }

  /** Throws unless the request came over a node's mutual TLS. */
  callerOf(request: IncomingMessage): Session {
    const session = this.#sessionOf(request.socket);
    if (session) return session;
    throw new MeshError('bad_request', 'Only a2a-mesh nodes may call this, over mutual TLS. Send tasks to /a2a.');
  }

  introduceTo(key: string): Introduction {
    const { own, known } = this.roster;
    return { rotations: this.keyring.rotations, record: own.signed, yours: known.get(key)?.signed };
  }

  /** Makes `key` a member, on the caller's word that it may be one. */
  enrol({ record, yours }: Introduction, socket: Socket, key: string): void {
    if (yours) this.roster.outbid(yours);
    this.roster.accept(record, isLoopback(socket.remoteAddress ?? ''), (signer) => signer === key);
  }

  async #announce(connection: Connection, body: z.infer<typeof announceSchema>): Promise<z.infer<typeof replySchema>> {
    const proof = await this.keyring.prover.prove(connection.session, 'dialler');
    return connection.post(ANNOUNCE_PATH, { [PROOF_HEADER]: proof }, body, replySchema);
  }

  async #answer(request: IncomingMessage): Promise<z.infer<typeof replySchema>> {
    const session = this.callerOf(request);
    const key = session.dialler;
    const { introduction } = parse(announceSchema, await readJson(request, GREETING_LIMITS));
    if (introduction) this.#meet(introduction, request.socket, key, () => this.admits(request));
    const proof = await this.keyring.prover.prove(session, 'listener');
    // The gate also lets a bearer in, and the token may have changed since it looked.
    if (!this.admits(request)) throw notAMember();
    return { proof, generation: this.links.generationWith(key), introduction: this.introduceTo(key) };
  }

  #upgrade(request: IncomingMessage, head: Buffer): void {
    const key = this.callerOf(request).dialler;
    if (!this.#canLink(key)) {
      throw new MeshError('forbidden', `Announce first, with link version ${this.roster.own.record.link}.`);
    }
    const terms = parse(termsSchema, Object.fromEntries(new URLSearchParams(request.url?.split('?')[1])));
    this.#websockets.handleUpgrade(request, request.socket, head, (websocket) =>
      this.links.adopt({ ...terms, key, dialled: false }, websocket, request.socket),
    );
  }

  /** Rotations come first, since they may put out the very node that brings them. */
  #meet(introduction: Introduction, socket: Socket, key: string, isTrusted: () => boolean): void {
    if (isTrusted()) this.keyring.learn(introduction.rotations, true);
    if (!isTrusted()) throw notAMember();
    this.enrol(introduction, socket, key);
  }

  #trusts(session: Session, proof: string, role: 'dialler' | 'listener'): boolean {
    const key = session[role];
    if (this.keyring.isRevoked(key)) return false;
    return this.roster.isMember(key) || this.keyring.prover.accepts(proof, session, role);
  }

  #canLink(key: string): boolean {
    return this.roster.isMember(key) && !this.roster.needsUpgrade(key);
  }

  #sessionOf(socket: Socket): Session | undefined {
    if (!this.#sessions.has(socket)) {
      const key = peerKeyOf(socket);
      this.#sessions.set(socket, key ? sessionOf(socket as TLSSocket, key, this.identity.key) : undefined);
    }
    return this.#sessions.get(socket);
  }
}

function notAMember(): MeshError {
  return new MeshError('unauthorized', 'The two nodes are not members of one mesh. Use `a2a-mesh invite`.');
}
