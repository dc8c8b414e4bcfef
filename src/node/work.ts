import { join } from 'node:path';
import { forgetAttachments } from '../agents/attachments.ts';
import type { ExecutionParts } from '../agents/execution.ts';
import { LocalRunner } from '../agents/local-runner.ts';
import { Launcher } from '../agents/processes/launcher.ts';
import { Pool } from '../agents/processes/pool.ts';
import { Keeper } from '../agents/sites/keeper.ts';
import { Sites } from '../agents/sites/sites.ts';
import { Slots } from '../agents/sites/slots.ts';
import { ToolAccess } from '../agents/tool-access.ts';
import type { Health } from '../base/health.ts';
import type { Log } from '../base/log.ts';
import type { Secrets } from '../base/secrets.ts';
import { Heartbeat } from '../collab/heartbeat.ts';
import { Inbox } from '../collab/inbox.ts';
import { Pipelines } from '../collab/pipelines.ts';
import type { Config } from '../config/load.ts';
import type { Mesh } from '../mesh/mesh.ts';
import { RemoteRunner } from '../mesh/remote-runner.ts';
import { hostTasks, originsOn } from '../mesh/task-host.ts';
import type { Guard } from '../net/guard.ts';
import type { Database } from '../store/database.ts';
import type { Sealer } from '../store/sealer.ts';
import { Audit } from '../tasks/audit.ts';
import { Changes } from '../tasks/changes.ts';
import { Courier } from '../tasks/courier.ts';
import { Dispatch } from '../tasks/dispatch.ts';
import { Journal } from '../tasks/journal.ts';
import { concernsOperator } from '../tasks/operator-webhook.ts';
import { type Format, OPERATOR_WEBHOOK, Outbox } from '../tasks/outbox.ts';
import { forgetOldTasks } from '../tasks/retention.ts';
import { TaskService } from '../tasks/service.ts';
import { Subtasks } from '../tasks/subtasks.ts';
import type { Task } from '../tasks/task.ts';
import { ExecutorTrees } from '../workspace/executor.ts';
import { OriginTrees } from '../workspace/origin.ts';

export interface Ground {
  home: string;
  configFile: string;
  config: Config;
  database: Database;
  mesh: Mesh;
  guard: Guard;
  sealer: Sealer;
  /** The doors' formats for webhooks. */
  formats: Record<string, Format>;
  operatorToken(): string;
  /** Where agents reach the mesh tools, once the node listens. */
  toolsUrl(): string;
  toolsRelay: string;
  secrets: Secrets;
  health: Health;
  log: Log;
}

export interface Work {
  journal: Journal;
  service: TaskService;
  dispatch: Dispatch;
  changes: Changes;
  audit: Audit;
  outbox: Outbox;
  local: LocalRunner;
  launcher: Launcher;
  access: ToolAccess;
  inbox: Inbox;
  heartbeats: Heartbeat[];
  pipelines: Pipelines;
  /** Forgets old tasks and collects slots. */
  sweep(): Promise<void>;
  /** Takes the agents, projects, approvals, heartbeats and sandbox of `next`, for the tasks that have not started. */
  reconfigure(next: Config): Promise<void>;
}

/** Builds the parts that take, run and keep tasks. */
export async function buildWork(ground: Ground): Promise<Work> {
  const { home, configFile, config, database, mesh, guard, secrets, health, log } = ground;
  const { limits, agents, projects } = config;
  const { key, name, labels } = mesh.self;

  const journal = new Journal(database, key);
  const audit = new Audit(database, secrets);
  const { sealer, formats } = ground;
  const courier = new Courier(guard);
  const outbox = new Outbox({ database, journal, sealer, courier, formats, limit: limits.webhooks, log });
  if (config.webhook.url) journal.onCreate = (task) => concernsOperator(task) && outbox.set(task, OPERATOR_WEBHOOK);
  const changes = new Changes(journal, new OriginTrees({ directory: join(home, 'sent'), nodeHome: home, limits }));
  const trees = new ExecutorTrees({ directory: join(home, 'received'), limits });
  const origins = originsOn(mesh);

  const tokens = (): string[] => [mesh.token, ground.operatorToken(), config.mesh.token ?? mesh.token];
  const launcher = await Launcher.create({ nodeHome: home, configFile, config, agents, tokens, health, log });
  const pool = new Pool(launcher, config.pool);
  const slots = new Slots(join(home, 'slots'), pool);
  const places = { scratch: join(home, 'scratch'), kept: join(home, 'kept') };
  const sites = new Sites({ ...places, slots, journal, trees, projects, guard, limits });
  const access = new ToolAccess(ground.toolsUrl, ground.toolsRelay);
  const execution: ExecutionParts = {
    ...{ config, launcher, pool, sites, trees, changes, origins, access, audit, secrets, log },
    keeper: new Keeper(slots),
    journal,
    nodeData: [home, configFile],
    subtasksOf: (parent) => new Subtasks(parent, { service, journal, changes, limits }),
  };
  const local = new LocalRunner({
    ...execution,
    agents,
    guard,
    self: { key, node: name, labels, projects: config.hostedProjects },
  });
  const pipelines = new Pipelines(local, execution, () => service);

  const dispatch = new Dispatch({
    database,
    journal,
    changes,
    local: pipelines,
    remote: new RemoteRunner(mesh, journal, changes),
    log,
  });
  const service: TaskService = new TaskService({
    journal,
    dispatch,
    changes,
    name,
    projects,
    guard,
    limits,
    defaultAgent: config.mesh.default_agent,
  });
  hostTasks(mesh, service, journal, trees);
  const inbox = new Inbox(database, mesh, service, log);
  const beating = { config, database, journal, service, inbox, health };
  const heartbeats = Heartbeat.forAll(agents, beating);

  // The parts hold these very objects and lists, so they are changed in place.
  const reconfigure = async (next: Config): Promise<void> => {
    const { approvals, heartbeat, sandbox } = next;
    Object.assign(config, { agents: next.agents, approvals, heartbeat, sandbox });
    for (const project of Object.keys(projects)) delete projects[project];
    Object.assign(projects, next.projects);
    config.hostedProjects.splice(0, Infinity, ...next.hostedProjects);
    local.useAgents(next.agents);
    await Promise.all(heartbeats.map((each) => each.stop()));
    health.clearKinds('unrestricted_agent', 'lowered_permissions', 'heartbeat_off', 'heartbeat_cap', 'heartbeat_stuck');
    launcher.warnAbout(next.agents);
    heartbeats.splice(0, Infinity, ...Heartbeat.forAll(next.agents, beating));
    for (const each of heartbeats) each.start();
  };

  const sweep = async (): Promise<void> => {
    const forgetFiles = (task: Task): Promise<void> => {
      forgetAttachments(task);
      return sites.forget(task);
    };
    await forgetOldTasks({ journal, audit, changes, origins, outbox, forgetFiles, log }, Date.now() - limits.retention);
    inbox.forgetReadBefore(Date.now() - limits.retention);
    await slots.collect(limits.slot_disk);
  };
  return {
    ...{ journal, service, dispatch, changes, audit, outbox, local, launcher, access, inbox, heartbeats, pipelines },
    sweep,
    reconfigure,
  };
}
