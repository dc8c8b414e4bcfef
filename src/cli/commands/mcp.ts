import { addAbortSignal, Readable } from 'node:stream';
import { finished } from 'node:stream/promises';
import { StdioServerTransport, serveStdio } from '@modelcontextprotocol/server/stdio';
import { failureOf, MeshError } from '../../base/errors.ts';
import { type MeshTools, meshServer, UNFINISHED } from '../../doors/mcp/tools.ts';
import type { Place } from '../../doors/operator/place.ts';
import type { RunRequest } from '../../doors/operator/task-routes.ts';
import { hasInexactId, INEXACT_ID_REPLY } from '../../net/request-id.ts';
import type { TaskView, TaskWithReply } from '../../tasks/view.ts';
import { type Client, taskPath } from '../client.ts';
import { EXIT, exitCodeOf, type Invocation, type PlaceOptions, placeOf } from '../command.ts';
import { linesOf } from '../lines.ts';

/** The tools for a person's own agent. They act as `run` does, and see only what they started. */
function operatorTools(client: Client, place: Place): MeshTools {
  let latest: string | undefined;
  async function find(id = latest): Promise<TaskWithReply> {
    const task = id === undefined ? undefined : await client.get<TaskWithReply>(taskPath(id));
    if (task?.client === 'mcp') return task;
    throw new MeshError('not_found', id ? `Task ${id} was not delegated with these tools.` : 'Give the id of a task.');
  }
  async function merge(task: TaskView, always: boolean): Promise<string | undefined> {
    if (task.changes?.status !== 'waiting' && task.changes?.status !== 'conflict') return undefined;
    if (task.state !== 'completed' && !always) return UNFINISHED;
    try {
      return void (await client.post(taskPath(task.id, '/apply')));
    } catch (error) {
      if (exitCodeOf(failureOf(error)) !== EXIT.notApplied) throw error;
      return `${failureOf(error).message} Leave that to the person: they can run \`a2a-mesh diff ${task.id}\`.`;
    }
  }

  return {
    agents: () => client.get('/api/agents'),
    async delegate(address, prompt, earlier) {
      const request = { ...place, address, prompt, continue: earlier && (await find(earlier)).id, client: 'mcp' };
      const task = await client.post<TaskView>('/api/tasks', request satisfies RunRequest);
      latest = task.id;
      return task;
    },
    peek: find,
    async wait(id, always, signal) {
      const { id: task } = await find(id);
      // Asking for the events after the last one that there can be leaves only the wait for its end.
      const updates = await client.open(`${taskPath(task, '/events')}?after=${Number.MAX_SAFE_INTEGER}`);
      await finished(addAbortSignal(signal, updates).resume()).catch(() => undefined);
      const unmerged = await merge(await find(task), always);
      return { task: await find(task), unmerged };
    },
    cancel: async (id) => client.post(taskPath((await find(id)).id, '/cancel')),
    tell: (address, text) => client.post('/api/messages', { address, text, client: 'mcp' }),
  };
}

/** The SDK would drop such a request without a word. */
async function* refusingInexactIds(input: Readable): AsyncGenerator<string> {
  for await (const lines of linesOf(input)) {
    for (const line of lines) {
      try {
        if (hasInexactId(JSON.parse(line))) process.stdout.write(`${JSON.stringify(INEXACT_ID_REPLY)}\n`);
        else yield `${line}\n`;
      } catch {
        // The SDK skips a line that is not JSON too.
      }
    }
  }
}

export async function mcp({ client, options }: Invocation<PlaceOptions>): Promise<void> {
  const tools = operatorTools(client, placeOf(options));
  const input = Readable.from(refusingInexactIds(process.stdin), { objectMode: false });
  serveStdio(() => meshServer(tools), { transport: new StdioServerTransport(input) });
}
