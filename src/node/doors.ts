import type { IncomingMessage } from 'node:http';
import { join } from 'node:path';
import type { Health } from '../base/health.ts';
import type { Log } from '../base/log.ts';
import { sameSecret } from '../base/secrets.ts';
import type { Config } from '../config/load.ts';
import { a2aRoutes } from '../doors/a2a/door.ts';
import { withBridgeAnnounce } from '../doors/bridge/announce.ts';
import { jobRoutes } from '../doors/bridge/door.ts';
import { mcpRoutes, taskCredentialOf } from '../doors/mcp/door.ts';
import { openAiRoutes } from '../doors/openai/door.ts';
import { collabRoutes } from '../doors/operator/collab-routes.ts';
import { dashboardRoutes } from '../doors/operator/dashboard-routes.ts';
import { nodeRoutes } from '../doors/operator/node-routes.ts';
import { SignIns } from '../doors/operator/sign-ins.ts';
import { taskRoutes } from '../doors/operator/task-routes.ts';
import type { Mesh } from '../mesh/mesh.ts';
import { bearerOf, Gate } from '../net/gate.ts';
import type { Guard } from '../net/guard.ts';
import { type Route, Router } from '../net/router.ts';
import type { Database } from '../store/database.ts';
import type { Work } from './work.ts';

export interface DoorParts {
  home: string;
  config: Config;
  work: Work;
  mesh: Mesh;
  guard: Guard;
  database: Database;
  health: Health;
  log: Log;
  operatorToken(): string;
  /** Stands for the operator token, on the home's socket only. */
  socketCredential: string;
  /** These two are known once the node listens. */
  url(): string;
  loopbackOrigin(): string;
  stop(now: boolean): void;
  reload(): Promise<void>;
  examine(): Promise<void>;
}

/** Puts every door's routes in one table, behind the credential of each plane. */
export function buildDoors(parts: DoorParts): { routes: Route[]; router: Router } {
  const { home, work, mesh, guard, database, health, log, operatorToken, loopbackOrigin } = parts;
  const { server, security, limits } = parts.config;
  const { service, journal, outbox, local } = work;
  const { name } = mesh.self;
  const signIns = new SignIns(join(home, 'sign-ins.json'), operatorToken);
  const routes = [
    ...a2aRoutes({ service, journal, outbox, guard, name, limits, log }),
    ...jobRoutes({ service, journal, outbox, guard, limits }),
    ...taskRoutes({ ...work, limits }),
    ...nodeRoutes({ ...parts, service, journal, local, limits }),
    ...dashboardRoutes({
      ...{ mesh, service, journal, database, health, signIns, loopbackOrigin },
      pageFiles: new URL('dashboard/', import.meta.url),
      publicOrigins: server.public_origins,
    }),
    ...collabRoutes({ ...work, limits }),
    ...mcpRoutes(work.access, work, limits),
    ...openAiRoutes({ service, journal, limits }),
    ...withBridgeAnnounce(mesh.routes, { service, name, limits }),
  ];
  const operator = (request: IncomingMessage, route?: string): boolean =>
    sameSecret(bearerOf(request), operatorToken()) ||
    (!request.socket.remoteAddress && sameSecret(bearerOf(request), parts.socketCredential)) ||
    signIns.admits(bearerOf(request), route);
  const task = (request: IncomingMessage): boolean => work.access.find(taskCredentialOf(request)) !== undefined;
  const rules = {
    allowedIps: security.allowed_ips,
    plaintextFrom: security.plaintext_from,
    publicOrigins: server.public_origins,
    failedSignIns: limits.failed_sign_ins,
  };
  return { routes, router: new Router(routes, new Gate(rules, { ...mesh.credentials, operator, task }), log) };
}
