import { join } from 'node:path';
import { Keeper } from '../agents/keeper.ts';
import { Launcher } from '../agents/launcher.ts';
import { LocalRunner } from '../agents/local-runner.ts';
import { Pool } from '../agents/pool.ts';
import { Sites } from '../agents/sites.ts';
import { Slots } from '../agents/slots.ts';
import type { Health } from '../base/health.ts';
import type { Log } from '../base/log.ts';
import type { Secrets } from '../base/secrets.ts';
import type { Config } from '../config/load.ts';
import type { Mesh } from '../mesh/mesh.ts';
import { RemoteRunner } from '../mesh/remote-runner.ts';
import { hostTasks, originsOn } from '../mesh/task-host.ts';
import type { Guard } from '../net/guard.ts';
import type { Database } from '../store/database.ts';
import { Audit } from '../tasks/audit.ts';
import { Changes } from '../tasks/changes.ts';
import { Dispatch } from '../tasks/dispatch.ts';
import { Journal } from '../tasks/journal.ts';
import { forgetOldTasks } from '../tasks/retention.ts';
import { TaskService } from '../tasks/service.ts';
import { ExecutorTrees } from '../workspace/executor.ts';
import { OriginTrees } from '../workspace/origin.ts';

export interface Ground {
  home: string;
  configFile: string;
  config: Config;
  database: Database;
  mesh: Mesh;
  guard: Guard;
  operatorToken: string;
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
  local: LocalRunner;
  /** Forgets old tasks and collects slots. */
  sweep(): Promise<void>;
}

/** Builds the parts that take, run and keep tasks. */
export async function buildWork(ground: Ground): Promise<Work> {
  const { home, configFile, config, database, mesh, guard, secrets, health, log } = ground;
  const { limits, agents, projects } = config;
  const { key, name, labels } = mesh.self;

  const journal = new Journal(database, key);
  const audit = new Audit(database, secrets);
  const changes = new Changes(journal, new OriginTrees({ directory: join(home, 'sent'), nodeHome: home, limits }));
  const trees = new ExecutorTrees({ directory: join(home, 'received'), limits });
  const origins = originsOn(mesh);

  const tokens = (): string[] => [mesh.token, ground.operatorToken, config.mesh.token ?? mesh.token];
  const launcher = await Launcher.create({ nodeHome: home, configFile, config, agents, tokens, health, log });
  const pool = new Pool(launcher, config.pool);
  const slots = new Slots(join(home, 'slots'), pool);
  const places = { scratch: join(home, 'scratch'), kept: join(home, 'kept') };
  const sites = new Sites({ ...places, slots, journal, trees, projects, guard, limits });
  const local = new LocalRunner({
    ...{ config, agents, guard, launcher, pool, sites, trees, changes, origins, audit, secrets, log },
    keeper: new Keeper(slots),
    nodeData: [home, configFile],
    self: { key, node: name, labels, projects: Object.keys(projects) },
  });

  const dispatch = new Dispatch({ journal, changes, local, remote: new RemoteRunner(mesh, journal, changes), log });
  const service = new TaskService({
    journal,
    dispatch,
    changes,
    name,
    projects,
    defaultAgent: config.mesh.default_agent,
  });
  hostTasks(mesh, service, journal, trees);

  const sweep = async (): Promise<void> => {
    const forgetFiles = sites.forget.bind(sites);
    await forgetOldTasks({ journal, audit, changes, origins, forgetFiles }, Date.now() - limits.retention);
    await slots.collect(limits.slot_disk);
  };
  return { journal, service, dispatch, changes, audit, local, sweep };
}
