// How a node finds its peers and talks to them. `Mesh` builds four folders, each of which leans only on those above it:
//   members/  who is in the mesh. Start at roster.ts (signed records) and keyring.ts (the token and its rotations).
//   links/    talking to a member. Start at links.ts, which holds one link.ts for each peer: calls, and byte streams.
//   meeting/  getting a link. presence.ts is the clock, dialler.ts picks addresses, handshake.ts makes a link of one.
//   joining/  invite codes: invites.ts on the node that made one, join.ts on the node that uses it.
// Tasks ride on top: remote-runner.ts sends them from the origin, and task-host.ts takes them at the executor.
import { EventEmitter, once } from 'node:events';
import { hostname } from 'node:os';
import type { Duplex } from 'node:stream';
import type { z } from 'zod';
import { MeshError } from '../base/errors.ts';
import { type Health, warning } from '../base/health.ts';
import type { Log } from '../base/log.ts';
import { newToken, type Secrets } from '../base/secrets.ts';
import { VERSION } from '../base/version.ts';
import type { ConfigFile } from '../config/schema.ts';
import { NAME } from '../config/values.ts';
import { bearerOf, type Credentials } from '../net/gate.ts';
import type { Route } from '../net/router.ts';
import { Headroom } from '../store/headroom.ts';
import { Invites, type JoinParts } from './joining/invites.ts';
import { join } from './joining/join.ts';
import { withDeadline } from './links/deadline.ts';
import { Gossip } from './links/gossip.ts';
import type { Link } from './links/link.ts';
import { Links } from './links/links.ts';
import { serveRelays } from './links/relay.ts';
import { Services } from './links/services.ts';
import { Waiters } from './links/waiters.ts';
import { type Dial, Dialler } from './meeting/dialler.ts';
import { Handshake } from './meeting/handshake.ts';
import { Presence } from './meeting/presence.ts';
import type { Identity } from './members/identity.ts';
import { Keyring } from './members/keyring.ts';
import { openMeshFile } from './members/mesh-file.ts';
import { type AgentOffer, LINK_VERSION } from './members/record.ts';
import { Roster } from './members/roster.ts';
import { describePeer, membersCalled, type Peer } from './peer.ts';

export type { AgentOffer, Peer };

const FIRST_LINK_MS = 15_000;

export interface MeshOptions {
  home: string;
  identity: Identity;
  config: Pick<ConfigFile, 'server' | 'mesh' | 'limits'>;
  agents: AgentOffer[];
  projects: string[];
  /** Open tasks for each local agent, to tell `peer`, which counts those that it sent itself. */
  load: (peer: string) => Record<string, number>;
  /** The outbound guard. */
  dial: Dial;
  log: Log;
  health: Health;
  secrets: Secrets;
  /** For tests: a faster clock, short-lived invites, or another link version. */
  tuning?: { tickMs?: number; inviteMs?: number; linkVersion?: number };
}

function nameOfMachine(): string {
  const [name = ''] = hostname().toLowerCase().split('.');
  return NAME.test(name) ? name : 'node';
}

/** `removed` means that the peer was revoked or left, or that this node did. */
export class Mesh extends EventEmitter<{ up: [key: string]; down: [key: string]; removed: [key: string] }> {
  readonly self: { key: string; name: string; labels: string[] };
  readonly routes: Route[];
  /** What peers may make this node store. */
  readonly quota: { headroom: Headroom; taskOutput: number };
  readonly credentials: Pick<Credentials, 'mesh' | 'invite'>;
  readonly #keyring: Keyring;
  readonly #roster: Roster;
  readonly #services: Services<Link>;
  readonly #links: Links;
  readonly #gossip: Gossip;
  readonly #dialler: Dialler;
  readonly #presence: Presence;
  readonly #joining: JoinParts;
  readonly #invites: Invites;
  readonly #waiters: Waiters;

  constructor(private readonly options: MeshOptions) {
    super();
    const { home, identity, config, agents, projects, load, dial, log, health, secrets, tuning } = options;
    const { enabled, node_id, labels, token, seeds } = config.mesh;
    this.self = { key: identity.key, name: node_id ?? nameOfMachine(), labels };
    this.quota = { headroom: new Headroom(home), taskOutput: config.limits.task_output };
    const link = tuning?.linkVersion ?? LINK_VERSION;
    const record = { ...this.self, addresses: [], agents, projects, version: VERSION, link, left: false };

    const file = openMeshFile(home, token);
    const keyring = new Keyring(file, identity, token, secrets);
    const roster = new Roster(file, identity, keyring, health, record);
    this.#services = new Services(log);
    const links = new Links(roster, this.#services, load, log);
    const handshake = new Handshake(identity, keyring, roster, links);
    [this.#keyring, this.#roster, this.#links] = [keyring, roster, links];
    this.#gossip = new Gossip(keyring, roster, links, this.#services);
    this.#dialler = new Dialler({ seeds, dial, roster, links, handshake, health, log });
    this.#presence = new Presence({ config, roster, links, dialler: this.#dialler, health, log });
    this.#joining = { identity, keyring, roster, handshake, secrets };
    this.#invites = new Invites(this.#joining, file, tuning?.inviteMs);
    this.#waiters = new Waiters(roster, links);

    this.routes = enabled ? [...handshake.routes, this.#invites.route] : [];
    this.credentials = {
      mesh: (request) => keyring.isToken(bearerOf(request)) || (enabled && handshake.admits(request)),
      invite: (request) => this.#invites.find(request) !== undefined,
    };
    links.on('up', (key) => this.emit('up', key)).on('down', (key) => this.emit('down', key));
    roster.on('removed', (key) => this.emit('removed', key));
    keyring.on('changed', () => health.clear('excluded'));
    keyring.on('excluded', () => {
      const message = 'A revocation left this node out of its mesh. Join again with a new `a2a-mesh invite` code.';
      health.report(warning('excluded', message));
    });
  }

  /** The mesh token in force: configured, generated, joined or rotated. */
  get token(): string {
    return this.#keyring.token;
  }

  async start(port: number, acceptRelayed: (stream: Duplex) => void): Promise<void> {
    if (!this.options.config.mesh.enabled) return;
    serveRelays(this.#services, this.#links, acceptRelayed);
    await this.#presence.start(port, this.options.tuning?.tickMs);
  }

  async stop(): Promise<void> {
    this.#dialler.stop();
    this.#presence.stop();
    this.#links.stop();
    this.#roster.flush();
  }

  /** Tells peers what this node offers from now on. */
  advertise(agents: AgentOffer[], projects: string[]): void {
    this.#roster.updateOwn({ agents, projects });
  }

  /** Every member, up or down. */
  peers(): Peer[] {
    if (!this.options.config.mesh.enabled) return [];
    return this.#roster.members.map((member) => describePeer(member, this.#roster, this.#links));
  }

  isUp(key: string): boolean {
    return this.#links.isUp(key);
  }

  nameOf(key: string): string {
    return this.#roster.nameOf(key);
  }

  isMember(key: string): boolean {
    return this.#roster.isMember(key);
  }

  /** Rejects with `revoked` if the key is or becomes no member. */
  whenUp(key: string, signal: AbortSignal): Promise<void> {
    return this.#waiters.whenUp(key, signal);
  }

  /** Has no time-out. Rejects with `peer_down` if there is no link, or it closes or is replaced. */
  async request(key: string, method: string, params: object): Promise<unknown> {
    return this.#links.to(key).request(method, params);
  }

  handle<T>(
    method: string,
    schema: z.ZodType<T>,
    handler: (params: T, peerKey: string, closed: AbortSignal) => unknown,
  ): void {
    this.#services.handle(method, schema, (params, link) => handler(params, link.key, link.closed));
  }

  /** Waits for a place on the link. The stream fails with the handler's error, or with `peer_down` if the link goes before its end. */
  async open(key: string, name: string, params: object): Promise<Duplex> {
    const stream = this.#links.to(key).open(name, params);
    if ('pending' in stream && stream.pending) await once(stream, 'ready');
    return stream;
  }

  handleStream<T>(
    name: string,
    schema: z.ZodType<T>,
    handler: (params: T, peerKey: string, stream: Duplex) => void | Promise<void>,
  ): void {
    this.#services.handleStream(name, schema, (params, link, stream) => handler(params, link.key, stream));
  }

  invite(addresses: string[]): { code: string; expires_at: string } {
    this.#requireEnabled();
    return this.#invites.issue(addresses);
  }

  /** Returns once the link is up. */
  async join(code: string): Promise<{ peer: string; adopted: 'theirs' | 'ours' }> {
    this.#requireEnabled();
    const { key, adopted } = await join(this.#joining, this.#dialler, code);
    const peer = this.#roster.nameOf(key);
    if (this.#roster.needsUpgrade(key)) {
      throw new MeshError('peer_down', `Joined ${peer}, but it speaks another link version. Upgrade the older node.`);
    }
    await withDeadline(this.#dialler.stopped, FIRST_LINK_MS, (signal) => this.whenUp(key, signal)).catch(() => {
      throw new MeshError('peer_down', `Joined ${peer}, but there is no link to it yet. See \`a2a-mesh peers\`.`);
    });
    return { peer, adopted };
  }

  /** Says goodbye to the peers that are up, and becomes a mesh of one under a new token. */
  async leave(): Promise<void> {
    this.#invites.withdrawAll();
    this.#roster.updateOwn({ left: true });
    await this.#gossip.tellAll();
    try {
      this.#keyring.adopt(newToken());
    } finally {
      this.#roster.updateOwn({ left: false });
    }
  }

  /** `unheard` names the members that have not confirmed it. */
  async revoke(nameOrKeyPrefix: string): Promise<{ revoked: string; unheard: string[] }> {
    const [target, ...others] = membersCalled(nameOrKeyPrefix, this.#roster);
    if (!target && nameOrKeyPrefix === this.self.name) {
      throw new MeshError('bad_request', `${this.self.name} is this node. Use \`a2a-mesh leave\` to take it out.`);
    }
    if (!target || others.length > 0) {
      const names = this.#roster.members.map(({ name }) => name).join(', ') || 'none';
      throw new MeshError('not_found', `"${nameOrKeyPrefix}" does not name one peer. The peers are: ${names}.`);
    }
    const keys = this.#roster.members.map(({ record }) => record.key);
    this.#keyring.revoke(target.record.key, keys);
    const heard = await this.#gossip.tellAll();
    const unheard = this.#roster.members.filter(({ record }) => !heard.has(record.key)).map(({ name }) => name);
    return { revoked: target.name, unheard };
  }

  #requireEnabled(): void {
    if (!this.options.config.mesh.enabled)
      throw new MeshError('bad_config', 'The mesh is off. Set mesh.enabled: true.');
  }
}
