import * as z from 'zod';
import { parse } from '../../base/parse.ts';
import type { Journal } from '../../tasks/journal.ts';
import { type Cursor, cursorOf } from '../../tasks/listing.ts';
import { matching } from '../../tasks/placement.ts';
import type { Offer } from '../../tasks/runner.ts';
import { artifactsOf, historyOf } from './contents.ts';
import { outlineOf } from './outline.ts';
import type { Request } from './request.ts';
import { v1, wireState } from './v1.ts';
import { fields, historyLength, optional, optionalCount, optionalId } from './wire.ts';

const DEFAULT_PAGE = 50;
// In the order of their numbers in protobuf.
const STATES = [
  'unspecified',
  'submitted',
  'working',
  'completed',
  'failed',
  'canceled',
  'input-required',
  'rejected',
  'auth-required',
];

const state = z
  .union([z.string(), z.int()])
  .transform((given) => STATES.find((each, number) => given === number || given === wireState(each)))
  .refine((known) => known !== undefined, 'expected a state such as TASK_STATE_WORKING');
const cursor = z
  .string()
  .regex(/^\d{1,16}-\d{1,16}$/, "expected an earlier page's nextPageToken")
  .transform((token): Cursor => [Number.parseInt(token, 10), Number(token.split('-')[1])]);

const query = fields({
  tenant: optionalId,
  contextId: optionalId,
  status: optional(state),
  statusTimestampAfter: optional(z.iso.datetime({ offset: true }).transform(Date.parse)),
  pageSize: optionalCount(z.int().min(1).max(100)),
  pageToken: optional(cursor),
  historyLength,
  includeArtifacts: optional(z.boolean()),
});

/** `ListTasks`. On an agent's own endpoint, it lists only that agent's. */
export function listTasks({ params, address: inPath }: Request, journal: Journal, offers: Offer[]): object {
  const { tenant, status, pageSize = DEFAULT_PAGE, ...asked } = parse(query, params ?? {});
  const address = inPath ?? tenant;
  const filter = {
    door: 'a2a',
    context: asked.contextId,
    agent: address?.split('@')[0],
    executors: address?.includes('@') ? matching(address, offers).map(({ key }) => key) : undefined,
    state: status === STATES[0] ? undefined : status,
    since: asked.statusTimestampAfter,
  } as const;
  const { tasks, total } = journal.search(filter, asked.pageToken, pageSize + 1);
  const last = tasks.length > pageSize ? tasks[pageSize - 1] : undefined;
  return {
    tasks: tasks.slice(0, pageSize).map((task) =>
      v1.task(outlineOf(task, v1), {
        artifacts: asked.includeArtifacts ? artifactsOf(task) : undefined,
        history: historyOf(task, asked.historyLength),
      }),
    ),
    nextPageToken: last ? cursorOf(last).join('-') : '',
    pageSize,
    totalSize: total,
  };
}
