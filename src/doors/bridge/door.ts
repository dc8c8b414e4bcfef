// acp-bridge's own routes, so that its users can move one machine at a time. Its `tasks/send` is in the A2A door.
import * as z from 'zod';
import { MeshError } from '../../base/errors.ts';
import { parse } from '../../base/parse.ts';
import type { Guard } from '../../net/guard.ts';
import { type BodyLimits, statusOf as httpStatusOf, readJson, sendJson } from '../../net/http.ts';
import type { Call, Route } from '../../net/router.ts';
import type { Journal } from '../../tasks/journal.ts';
import type { Format, Outbox } from '../../tasks/outbox.ts';
import type { TaskService } from '../../tasks/service.ts';
import { callerId } from '../../tasks/spec.ts';
import { optional, optionalId, url } from '../a2a/wire.ts';
import { existingPath } from '../operator/place.ts';
import { jobCallbacks, jobOf, statusOf } from './job.ts';

export interface JobParts {
  service: TaskService;
  journal: Journal;
  outbox: Outbox;
  guard: Guard;
  limits: BodyLimits;
}

const CLIENT = 'acp-bridge';
export const jobFormats: Record<string, Format> = { [CLIENT]: jobCallbacks };

const jobRequest = z.object({
  agent_name: callerId,
  prompt: z.string(),
  session_id: optionalId,
  cwd: optional(existingPath),
  callback_url: optional(url),
  callback_meta: optional(z.record(z.string(), z.unknown())),
});

/** Its clients expect a refusal's `error` to be one string. */
const withPlainErrors =
  (handle: (call: Call) => Promise<object>) =>
  (call: Call): Promise<unknown> =>
    handle(call).catch((error) => {
      if (!(error instanceof MeshError)) throw error;
      sendJson(call.response, { error: error.message }, httpStatusOf(error.code));
    });

export function jobRoutes({ service, journal, outbox, guard, limits }: JobParts): Route[] {
  const start = async ({ request }: Call): Promise<object> => {
    const {
      cwd,
      callback_url: url,
      callback_meta: meta = {},
      ...job
    } = parse(jobRequest, await readJson(request, limits));
    if (url) {
      await guard.check(url).catch((error) => {
        throw new MeshError('url_refused', `unsafe callback_url: ${error.message}`);
      });
    }
    const task = await service.submit({
      door: 'operator',
      address: job.agent_name,
      prompt: job.prompt,
      context: job.session_id,
      can_ask: true,
      workspace: cwd ? { cwd, directory: cwd, include: [] } : undefined,
      caller: { client: CLIENT },
      onCreate: (created) => url && outbox.set(created, { id: CLIENT, format: CLIENT, settings: { url, meta } }),
    });
    return { job_id: task.id, status: statusOf(task), agent: task.spec.agent, session_id: task.spec.context };
  };

  const read = async ({ param }: Call): Promise<object> => {
    const task = journal.find(param);
    if (task?.facts.caller?.client === CLIENT) return jobOf(task);
    throw new MeshError('not_found', 'There is no such job.');
  };

  return [
    { method: 'POST', path: '/jobs', plane: 'operator', handle: withPlainErrors(start) },
    { method: 'GET', path: '/jobs/:id', plane: 'operator', handle: withPlainErrors(read) },
  ];
}
