// Calls to a node that may die, freeze or lose its peer at any moment, made as a careful script would make them.
import { until } from '../../test/support/suite.ts';

const PASSING = ['node_down', 'peer_down', 'ECONNRESET', 'ECONNREFUSED', 'ENOENT', 'EPIPE'];

/** Gives undefined for an error that only says that a node is away. */
export function unlessAway(error) {
  if (!PASSING.includes(error.code)) throw error;
}

/** Repeats `call` until it gives something truthy. */
export const persist = (what, call) => until(what, () => call().catch(unlessAway), 120_000);

/** Waits until the task satisfies `condition` or has ended. */
export function taskWhen(origin, id, condition = () => false) {
  const hasEnded = ({ state }) => !['submitted', 'working', 'input-required'].includes(state);
  const look = async () => [await origin.api(`/api/tasks/${id}`)].find((task) => hasEnded(task) || condition(task));
  return persist(`task ${id} on ${origin.name}: ${condition}`, look);
}

export const outcomeOf = (origin, id) => persist(`task ${id} on ${origin.name} to end`, () => origin.finished(id));

/** Makes one task with `tag` in its title, and gives its id. A node that died without answering is asked if it has it. */
export async function sendOnce(origin, tag, send) {
  for (;;) {
    const id = await send().catch(unlessAway);
    if (id) return id;
    const tasks = await persist(`${origin.name} to answer`, () => origin.api('/api/tasks'));
    const taken = tasks.find((task) => task.origin === origin.name && !task.parent && task.title.includes(tag));
    if (taken) return taken.id;
  }
}

export const applyOnce = (origin, id) =>
  persist(`task ${id} to be applied`, async () => {
    // An origin that crashes may have to fetch the end of a task again.
    const { changes } = await origin.finished(id);
    return changes.status === 'applied' || origin.api(`/api/tasks/${id}/apply`, {});
  });
