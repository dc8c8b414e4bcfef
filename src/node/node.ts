// Builds the parts from the config, starts them and stops them.

import { rmSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as pause } from 'node:timers/promises';
import { fileURLToPath } from 'node:url';
import { advertisementOf } from '../agents/local-runner.ts';
import { Health, warning } from '../base/health.ts';
import { createLog } from '../base/log.ts';
import { newToken, Secrets } from '../base/secrets.ts';
import { type Contact, type Home, SOCKET_NAME } from '../config/home.ts';
import { Checkup } from '../doctor/checkup.ts';
import { checkedConfig, clientCertificate } from '../doctor/config.ts';
import { cancelOpenChats } from '../doors/openai/conversation.ts';
import { loadIdentity } from '../mesh/members/identity.ts';
import { Mesh } from '../mesh/mesh.ts';
import { Guard } from '../net/guard.ts';
import { Listener } from '../net/listener.ts';
import type { Route } from '../net/router.ts';
import { Database } from '../store/database.ts';
import { Sealer } from '../store/sealer.ts';
import { writeDurably } from '../store/state-file.ts';
import { buildDoors } from './doors.ts';
import { enterHome } from './home.ts';
import { logFile } from './log-file.ts';
import { Reloader } from './reload.ts';
import { webhookFormats } from './webhook-formats.ts';
import { buildWork, type Work } from './work.ts';

export interface NodeOptions {
  home: Home;
  configFile: string | undefined;
  /** Gets each line of the log, besides the file. */
  echo?: ((line: string) => void) | undefined;
}

export interface RunningNode {
  routes: readonly Route[];
  stop(now: boolean): void;
  /** A failure is logged and listed as a problem too. */
  reload(): Promise<void>;
  /** The process must then exit: that is what frees the home for the next node. */
  stopped: Promise<void>;
}

const SWEEP_EVERY_MS = 600_000;
// Lets the last events and replies leave before their sockets are closed.
const FAREWELL_MS = 50;

export async function startNode(options: NodeOptions): Promise<RunningNode> {
  const configFile = options.configFile ?? options.home.config;
  const source = { path: configFile, required: options.configFile !== undefined };
  const config = checkedConfig(source);
  const { server, security, limits } = config;
  const guard = new Guard({ allowedPrivateTargets: security.allowed_private_targets });
  const home = enterHome(options.home.directory);

  const secrets = new Secrets();
  const toFile = logFile(options.home);
  const write = (line: string): void => {
    toFile(line);
    options.echo?.(line);
  };
  const log = createLog(secrets, write, server.log_level);
  const health = new Health(log);
  const die = (error: Error): never => {
    log.fatal(error.message);
    process.exit(1);
  };
  const database = new Database(join(home, 'tasks.db'), die, ({ message }) =>
    health.report(warning('damaged:tasks.db', message)),
  );
  // A detached node has no terminal, so this is the only trace that a crash leaves.
  process.on('uncaughtExceptionMonitor', (err) => log.fatal({ err }, 'the node crashed'));
  const reloader = new Reloader({ home, source, config, secrets, health, log });
  const operatorToken = (): string => reloader.operatorToken;
  const contact: Contact = { version: 1, pid: process.pid, credential: newToken() };
  secrets.add(contact.credential);
  const loopbackOrigin = (): string => `http://127.0.0.1:${loopbackPort}`;

  const identity = await loadIdentity(home);
  const mesh = new Mesh({
    ...{ home, identity, config, log, health, secrets },
    agents: config.agents.map(advertisementOf),
    projects: config.hostedProjects,
    load: (peer) => work.local.loadBesides(peer),
    dial: (host, port, signal) => guard.dialPeer(host, port, signal),
  });
  const { name } = mesh.self;
  const work: Work = await buildWork({
    ...{ home, configFile, config, database, mesh, guard, operatorToken, secrets, health, log },
    sealer: new Sealer(identity.privateKey),
    formats: webhookFormats({
      webhook: config.webhook,
      home,
      node: name,
      tokens: [mesh.token, operatorToken()],
      secrets,
    }),
    toolsUrl: () => `${loopbackOrigin()}/mcp`,
    toolsRelay: fileURLToPath(new URL('mcp-relay.mjs', import.meta.url)),
  });
  const { service, journal, outbox, local, launcher } = work;
  const checkup = new Checkup({ home, config, launcher, secrets, health, guard, mesh });
  const reload = (): Promise<void> => reloader.reload(work, mesh);
  const examine = (): Promise<void> => {
    reloader.inspect();
    return checkup.examine();
  };

  const tasksEnded = Promise.withResolvers<void>();
  const stopped = tasksEnded.promise.then(async () => {
    cancelOpenChats(journal);
    await pause(FAREWELL_MS);
    await mesh.stop();
    outbox.stop();
    database.flush();
    log.info('stopped');
    rmSync(options.home.contact, { force: true });
    listener.close();
  });
  const stop = (now: boolean): void => {
    service.accepting = false;
    void local.stop(now ? 0 : server.shutdown_timeout).then(tasksEnded.resolve);
  };

  const url = (): string =>
    `http://${/^(0\.0\.0\.0|::)$/.test(server.host) ? '127.0.0.1' : server.host.replace(/.*:.*/, '[$&]')}:${port}`;
  const { routes, router } = buildDoors({
    ...{
      home,
      config,
      work,
      mesh,
      guard,
      database,
      health,
      log,
      operatorToken,
      url,
      loopbackOrigin,
      stop,
      reload,
      examine,
    },
    socketCredential: contact.credential,
  });
  const certificate = clientCertificate(server) ?? identity.clientCertificate;
  const listener = new Listener({ identity: identity.certificate, certificate, router });

  await Promise.all([work.changes.recover(), checkup.lookForGit()]);
  outbox.resume();
  const port = await listener.listen(server.host, server.port);
  const loopbackPort = url().includes('//127.0.0.1:') ? port : await listener.listen('127.0.0.1', 0);
  work.dispatch.resume();
  await mesh.start(port, (stream) => listener.acceptRelayed(stream));
  rmSync(SOCKET_NAME, { force: true });
  writeDurably(options.home.contact, JSON.stringify(contact));
  await listener.listenOnSocket(SOCKET_NAME);

  const sweepLater = (): void => {
    const sweep = (): Promise<void> =>
      work.sweep().catch((err) => log.warn({ err }, 'old tasks or slots could not be removed'));
    setTimeout(() => void sweep().then(sweepLater), Math.min(SWEEP_EVERY_MS, limits.retention)).unref();
  };
  sweepLater();
  for (const heartbeat of work.heartbeats) heartbeat.start();
  log.info({ name, url: url() }, 'ready');
  return { routes, stop, reload, stopped };
}
