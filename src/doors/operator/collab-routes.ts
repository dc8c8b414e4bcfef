import * as z from 'zod';
import { parse } from '../../base/parse.ts';
import type { Heartbeat } from '../../collab/heartbeat.ts';
import type { Inbox } from '../../collab/inbox.ts';
import type { Pipelines } from '../../collab/pipelines.ts';
import { type BodyLimits, readJson } from '../../net/http.ts';
import type { Call, Route } from '../../net/router.ts';
import { type TaskView, viewOf } from '../../tasks/view.ts';
import { placeSchema, workspaceOf } from './place.ts';

export interface CollabParts {
  inbox: Inbox;
  heartbeats: Heartbeat[];
  pipelines: Pipelines;
  limits: BodyLimits;
}

const messageSchema = z.strictObject({ address: z.string(), text: z.string(), client: z.literal('mcp').optional() });
const pipelineSchema = placeSchema.extend({
  text: z.string(),
  /** Names the file in messages. */
  source: z.string().default('the pipeline'),
  variables: z.record(z.string(), z.string()).default({}),
});
export type PipelineRequest = z.input<typeof pipelineSchema>;

export function collabRoutes({ inbox, heartbeats, pipelines, limits }: CollabParts): Route[] {
  async function tell({ request }: Call): Promise<object> {
    const { address, text, client } = parse(messageSchema, await readJson(request, limits));
    return inbox.send(address, text, { client });
  }
  async function runPipeline({ request }: Call): Promise<TaskView> {
    const body = parse(pipelineSchema, await readJson(request, limits));
    return viewOf(await pipelines.start(body, workspaceOf(body)));
  }
  const plane = 'operator';
  return [
    { method: 'POST', path: '/api/messages', plane, handle: tell },
    { method: 'GET', path: '/api/heartbeats', plane, handle: () => heartbeats.map((heartbeat) => heartbeat.view()) },
    { method: 'POST', path: '/api/pipelines', plane, handle: runPipeline },
  ];
}
