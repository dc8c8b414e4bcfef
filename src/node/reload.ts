import { existsSync } from 'node:fs';
import { join } from 'node:path';
import { isDeepStrictEqual } from 'node:util';
import * as z from 'zod';
import { advertisementOf } from '../agents/local-runner.ts';
import { MeshError, messageOf } from '../base/errors.ts';
import { type Health, notice, RESTART, warning } from '../base/health.ts';
import type { Log } from '../base/log.ts';
import { newToken, type Secrets } from '../base/secrets.ts';
import type { Config } from '../config/load.ts';
import { type ConfigSource, checkedConfig, configNotices } from '../doctor/config.ts';
import type { Mesh } from '../mesh/mesh.ts';
import { openStateFile } from '../store/state-file.ts';
import type { Work } from './work.ts';

const READ_AT_START = ['server', 'security', 'mesh', 'pool', 'webhook', 'limits'] as const;
const RELOADED_ANYWAY = ['security.auth_token', 'pool.max_per_agent'];

function keysThatNeedRestart(running: Config, next: Config): string[] {
  return READ_AT_START.flatMap((section) => {
    const [before, after]: Record<string, unknown>[] = [running[section], next[section]];
    const keys = Object.keys({ ...before, ...after }).filter((key) => !isDeepStrictEqual(before?.[key], after?.[key]));
    return keys.map((key) => `${section}.${key}`).filter((key) => !RELOADED_ANYWAY.includes(key));
  });
}

export interface ReloadParts {
  home: string;
  source: ConfigSource;
  /** The one that the node runs on. */
  config: Config;
  secrets: Secrets;
  health: Health;
  log: Log;
}

/** The part of the config that can change under a running node. */
export class Reloader {
  operatorToken: string;
  #lastRead: string;
  #hadFile = false;
  #latest: Promise<unknown> = Promise.resolve();

  constructor(private readonly parts: ReloadParts) {
    this.operatorToken = this.#tokenIn(parts.config);
    this.#lastRead = JSON.stringify(parts.config);
    this.#note(parts.config);
  }

  /** Reports a file that is bad, or that has not been reloaded. */
  inspect(): void {
    const { health } = this.parts;
    try {
      if (JSON.stringify(this.#read()) === this.#lastRead) health.clear('config_file');
      else health.report(notice('config_file', 'The config, or what is on PATH, has changed. Run `a2a-mesh reload`.'));
    } catch (error) {
      this.#reportBad(error);
    }
  }

  /** One at a time. A bad config changes nothing. */
  reload(work: Work, mesh: Mesh): Promise<void> {
    const reloading = this.#latest.then(() => this.#reload(work, mesh));
    this.#latest = reloading.catch(() => undefined);
    return reloading;
  }

  async #reload(work: Work, mesh: Mesh): Promise<void> {
    const { config, health, log } = this.parts;
    let next: Config;
    try {
      next = this.#read();
      const token = this.#tokenIn(next);
      if ([mesh.token, config.webhook.token, config.webhook.secret].includes(token))
        throw new MeshError('bad_config', "security.auth_token must differ from the mesh's and the webhook's tokens.");
      this.operatorToken = token;
    } catch (error) {
      throw this.#reportBad(error);
    }
    this.#lastRead = JSON.stringify(next);
    health.clearKinds('config_file', 'config_notice', 'restart', 'agent_trial');
    this.#note(next);
    mesh.advertise(next.agents.map(advertisementOf), next.hostedProjects);
    await work.reconfigure(next);
    const waiting = keysThatNeedRestart(config, next).join(', ');
    if (waiting) health.report(warning('restart', `Only a restart applies the change to ${waiting}: ${RESTART}.`));
    log.info({ agents: next.agents.map(({ name }) => name) }, 'reloaded');
  }

  /** A file that has gone must not pass for an empty one, which would drop every agent and rule. */
  #read(): Config {
    const { path, required } = this.parts.source;
    return checkedConfig({ path, required: required || this.#hadFile });
  }

  #tokenIn({ security }: Config): string {
    const [path, schema] = [join(this.parts.home, 'operator.json'), z.object({ token: z.string().min(24) })];
    return security.auth_token ?? openStateFile(path, 1, schema, () => ({ token: newToken() })).data.token;
  }

  #note(config: Config): void {
    const { source, secrets, health } = this.parts;
    this.#hadFile = existsSync(source.path);
    secrets.add(this.operatorToken);
    for (const { env } of [process, ...config.agents, ...Object.values(config.projects)]) secrets.addFrom(env);
    for (const problem of configNotices(config)) health.report(problem);
  }

  #reportBad(error: unknown): MeshError {
    const message = `${messageOf(error)} The node keeps its old config until \`a2a-mesh reload\` succeeds.`;
    this.parts.health.report(warning('config_file', message));
    return new MeshError('bad_config', message);
  }
}
