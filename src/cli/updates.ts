import { addAbortSignal } from 'node:stream';
import { setTimeout as pause } from 'node:timers/promises';
import { MeshError } from '../base/errors.ts';
import type { Update } from '../doors/operator/task-routes.ts';
import { isFinal } from '../tasks/progress.ts';
import type { TaskView } from '../tasks/view.ts';
import { type Client, cutOff, taskPath } from './client.ts';
import { linesOf } from './lines.ts';
import { addressOf } from './report.ts';
import { shortId } from './terminal.ts';

// Long enough for a restart of the node.
const WAIT_FOR_NODE_MS = 15_000;
// A node that is up but cannot read the task breaks off every time.
const MOST_BREAKS_IN_A_ROW = 10;

async function* readUpdates(client: Client, id: string, after: number, signal?: AbortSignal): AsyncGenerator<Update> {
  const response = await client.open(`${taskPath(id, '/events')}?after=${after}`);
  if (signal) addAbortSignal(signal, response);
  for await (const lines of linesOf(response)) for (const line of lines) yield JSON.parse(line);
}

async function awaitNode(client: Client, task: TaskView): Promise<void> {
  const deadline = performance.now() + WAIT_FOR_NODE_MS;
  do {
    await pause(100);
    if (await client.isUp()) return;
  } while (performance.now() < deadline);
  const next = `Start it with \`a2a-mesh up --detach\`, then \`a2a-mesh attach ${shortId(task.id)}\`.`;
  throw new MeshError('node_down', `The node has stopped, and the task is kept. ${next}`);
}

/** A task's whole log, across restarts of the node, and then that of any task that replaces it. `tell` hears of both. */
export async function* updatesOf(
  client: Client,
  first: TaskView,
  tell: (text: string) => void,
  signal?: AbortSignal,
): AsyncGenerator<Update> {
  let [task, seen, breaks] = [first, 0, 0];
  for (;;) {
    let finished = false;
    try {
      for await (const update of readUpdates(client, task.id, seen, signal)) {
        if (update.task.node !== task.node) tell(`Moved to ${addressOf(update.task)}.`);
        [task, seen, breaks] = [update.task, seen + update.events.length, 0];
        yield update;
      }
      finished = isFinal(task.state);
    } catch (error) {
      if (error instanceof MeshError && error.code !== 'node_down') throw error;
    }
    if (signal?.aborted) return;
    if (!finished) {
      if (++breaks > MOST_BREAKS_IN_A_ROW) throw cutOff();
      if (breaks === 1) tell("Waiting for this machine's node to come back.");
      await awaitNode(client, task);
    } else if (task.superseded_by) {
      const lost = task.node;
      [task, seen] = [await client.get<TaskView>(taskPath(task.superseded_by)), 0];
      tell(`${lost} is gone. Starting again on ${addressOf(task)} as task ${shortId(task.id)}.`);
    } else return;
  }
}
