// What the dashboard reads besides the CLI's routes. All of it is worked out when asked for, so tasks pay nothing.

import { setTimeout as pause } from 'node:timers/promises';
import { jsonLine } from '../../base/json-line.ts';
import { parse } from '../../base/parse.ts';
import { bearerOf } from '../../net/gate.ts';
import { hangUpSignal, sendChunk } from '../../net/http.ts';
import type { Call, Route } from '../../net/router.ts';
import type { TaskSpec } from '../../tasks/spec.ts';
import { type TaskView, viewOf } from '../../tasks/view.ts';
import { type OverviewParts, overviewOf } from './overview.ts';
import { type PageParts, pageRoutes } from './page-routes.ts';
import { searchSchema, type TaskPage, type TaskRow, TaskSearch } from './task-search.ts';

/** A task and those around it. */
export interface Outline {
  task: TaskView;
  subtasks: TaskRow[];
  /** The latest tasks of its conversation, the oldest first. */
  turns: TaskRow[];
  is_command: boolean;
  /** What a follow-up inherits. Null if the operator cannot continue this conversation. */
  follow_up: Pick<TaskSpec, 'permissions'> | null;
}

const FEED_EVERY_MS = 400;
const MOST_TURNS = 20;

export function dashboardRoutes(parts: OverviewParts & PageParts): Route[] {
  const { service, journal, database, signIns } = parts;
  const search = new TaskSearch(database, journal);

  /** Each line holds the parts of the overview that have changed. An empty one shows that the node is there. */
  async function feed({ request, response }: Call): Promise<void> {
    const [hangUp, bearer] = [hangUpSignal(response), bearerOf(request)];
    const isPage = signIns.renew(bearer);
    const sent = new Map<string, string>();
    response.writeHead(200, { 'content-type': 'application/x-ndjson', 'cache-control': 'no-store' });
    while (!hangUp.aborted && (!isPage || signIns.renew(bearer))) {
      const changed = Object.entries(overviewOf(parts)).filter(([key, value]) => {
        const json = JSON.stringify(value);
        return sent.get(key) !== json && sent.set(key, json);
      });
      await sendChunk(response, jsonLine(Object.fromEntries(changed)));
      await pause(FEED_EVERY_MS, undefined, { ref: false });
    }
    response.end();
  }

  function outline({ param }: Call): Outline {
    const task = journal.get(param);
    const turns: TaskRow[] = [];
    for (const turn of journal.conversation(task.record.origin, task.spec)) {
      if (turns.unshift(search.rowOf(turn)) === MOST_TURNS) break;
    }
    const offer = service.offers().find(({ key, agent }) => key === task.record.executor && agent === task.spec.agent);
    const canContinue =
      task.askedHere && task.spec.door === 'operator' && !task.facts.pipeline && task.state !== 'rejected';
    return {
      task: viewOf(task),
      subtasks: journal.childrenOf(task).map((child) => search.rowOf(child)),
      turns,
      is_command: task.ending?.exit_code !== undefined || Boolean(offer?.shell),
      follow_up: canContinue ? { permissions: task.spec.permissions } : null,
    };
  }

  const find = ({ query, response }: Call): Promise<TaskPage> =>
    search.find(parse(searchSchema, Object.fromEntries(query)), hangUpSignal(response));

  const plane = 'operator';
  return [
    ...pageRoutes(parts),
    { method: 'GET', path: '/api/feed', plane, handle: feed },
    { method: 'GET', path: '/api/search', plane, handle: find },
    { method: 'GET', path: '/api/workspaces', plane, handle: () => search.workspaces() },
    { method: 'GET', path: '/api/tasks/:id/outline', plane, handle: outline },
  ];
}
