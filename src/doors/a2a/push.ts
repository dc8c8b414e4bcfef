import { randomUUID } from 'node:crypto';
import { MeshError } from '../../base/errors.ts';
import { parse } from '../../base/parse.ts';
import type { Guard } from '../../net/guard.ts';
import type { Journal } from '../../tasks/journal.ts';
import type { Format, Outbox } from '../../tasks/outbox.ts';
import type { Task } from '../../tasks/task.ts';
import { wireTask } from './contents.ts';
import type { Dialect } from './dialect.ts';
import { outlineOf } from './outline.ts';
import { type Request, taskNamed } from './request.ts';
import { v1 } from './v1.ts';
import { v01 } from './v01.ts';
import { v03 } from './v03.ts';
import { fields, optionalCount, optionalId, type PushConfig } from './wire.ts';

const formatOf = (dialect: Dialect): string => `a2a-${dialect.version}`;
const paging = fields({ pageSize: optionalCount(), pageToken: optionalId });

function notificationsIn(dialect: Dialect): Format {
  return (task, { url, token, authentication }: PushConfig) => {
    const headers: Record<string, string> = { 'content-type': dialect.push.contentType };
    if (token) headers['x-a2a-notification-token'] = token;
    if (authentication?.credentials) {
      headers.authorization = `${authentication.schemes[0] ?? 'Bearer'} ${authentication.credentials}`;
    }
    return [{ url, headers, body: dialect.sent(wireTask(task, dialect)) }];
  };
}

export const pushFormats: Record<string, Format> = Object.fromEntries(
  [v1, v03, v01].map((dialect) => [formatOf(dialect), notificationsIn(dialect)]),
);

/** Every caller has the same token, so none is shown the credentials that another gave. */
function shown(task: Task, dialect: Dialect, { authentication, ...config }: PushConfig): object {
  const schemes = authentication ? { schemes: authentication.schemes, credentials: undefined } : undefined;
  return dialect.push.config(outlineOf(task, dialect).id, { ...config, authentication: schemes });
}

/** A task's push configs, in any dialect. */
export class PushConfigs {
  constructor(
    private readonly journal: Journal,
    private readonly outbox: Outbox,
    private readonly guard: Guard,
  ) {}

  check({ url }: PushConfig): Promise<void> {
    return this.guard.checkForLater(url);
  }

  /** The older dialects replace a config that has no id, where 1.0 adds another. */
  add(task: Task, dialect: Dialect, given: PushConfig, idIfNone = dialect === v1 ? randomUUID() : task.id): PushConfig {
    const config = { ...given, id: given.id ?? idIfNone };
    this.outbox.setWithinLimit(task, { id: `a2a ${config.id}`, format: formatOf(dialect), settings: config });
    return config;
  }

  /** The config that was given with no id of its own. */
  unnamed(task: Task): PushConfig | undefined {
    const config = this.#configsOf(task).find(({ id }) => id === task.id);
    return config && { ...config, id: undefined };
  }

  async set({ dialect, params }: Request): Promise<object> {
    const { task: id, config } = parse(dialect.push.set, params);
    const task = taskNamed(this.journal, id);
    await this.check(config);
    const added = this.add(task, dialect, config);
    await task.durable();
    return shown(task, dialect, added);
  }

  get({ dialect, params }: Request): object {
    const query = parse(dialect.push.query, params);
    const task = taskNamed(this.journal, query.task);
    const configs = this.#configsOf(task);
    const config = configs.find(({ id }) => id === (query.id ?? task.id)) ?? (query.id ? undefined : configs[0]);
    if (!config) throw new MeshError('not_found', `Task ${query.task} has no such push config.`);
    return shown(task, dialect, config);
  }

  list({ dialect, params }: Request): object {
    const task = taskNamed(this.journal, parse(dialect.push.query, params).task);
    const all = this.#configsOf(task);
    if (dialect !== v1) return all.map((config) => shown(task, dialect, config));
    const { pageSize, pageToken } = parse(paging, params);
    const start = pageToken ? all.findIndex(({ id }) => id === pageToken) : 0;
    if (start < 0) throw new MeshError('bad_request', 'pageToken: that page is gone. List from the start.');
    const end = start + (pageSize || all.length);
    const configs = all.slice(start, end).map((config) => shown(task, dialect, config));
    return { configs, nextPageToken: all[end]?.id ?? '' };
  }

  async delete({ dialect, params }: Request): Promise<object | null> {
    const query = parse(dialect.push.query, params);
    const task = taskNamed(this.journal, query.task);
    if (!query.id) throw new MeshError('bad_request', 'Name the push config to delete.');
    this.outbox.remove(task, `a2a ${query.id}`);
    await task.durable();
    return dialect === v1 ? {} : null;
  }

  #configsOf(task: Task): PushConfig[] {
    const own = this.outbox.list(task).filter(({ format }) => format in pushFormats);
    return own.map(({ settings }) => settings as PushConfig);
  }
}
