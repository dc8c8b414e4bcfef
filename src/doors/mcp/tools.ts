// The mesh tools, for agents inside a task (over HTTP) and for the agent that a person already uses (over stdio).
import { type CallToolResult, McpServer, type ServerContext } from '@modelcontextprotocol/server';
import * as z from 'zod';
import { messageOf } from '../../base/errors.ts';
import { VERSION } from '../../base/version.ts';
import { isFinal } from '../../tasks/progress.ts';
import type { AgentView, TaskView, TaskWithReply } from '../../tasks/view.ts';

export interface Waited {
  task: TaskWithReply;
  /** Why its edits were not merged, and what to do about it. */
  unmerged?: string | undefined;
}

export interface MeshTools {
  agents(): Promise<AgentView[]>;
  delegate(address: string, prompt: string, continues: string | undefined): Promise<TaskView>;
  /** Waits until the task ends or `signal` aborts, and merges its edits if it completed or `always`. */
  wait(id: string | undefined, always: boolean, signal: AbortSignal): Promise<Waited>;
  peek(id: string | undefined): Promise<TaskView>;
  cancel(id: string): Promise<TaskView>;
  tell(address: string, text: string): Promise<{ to: string }>;
}

export const UNFINISHED = 'It did not complete. Call wait with merge_unfinished to take its edits anyway.';

// Most clients give up on a tool call after 60 seconds.
const USUAL_WAIT_S = 45;
const PROGRESS_EVERY_MS = 2000;
// A longer reply would crowd the caller's context, and its end is where an agent sums up.
const LONGEST_REPLY = 50_000;
const MOST_FILES = 200;

const address = z.string().describe('An address from list_agents, such as claude, claude@desktop or claude@gpu');
const seconds = z.number().min(0).max(3600);

function statusOf({ state, agent, node, waiting_for, approvals }: TaskView): string {
  const [approval] = approvals;
  if (approval)
    return `waiting for a person to approve "${approval.title}" (a2a-mesh approve ${approval.id}); no tool can do that`;
  return waiting_for ? `waiting for ${waiting_for}` : `${state} on ${agent}@${node}`;
}

function reportOf({ task, unmerged }: Waited): object {
  const { id, state, error, changes, denied, reply, exit_code, outputs } = task;
  if (!isFinal(state)) return { task: id, state, status: statusOf(task), next: 'It goes on running. Call wait again.' };
  return {
    task: id,
    agent: `${task.agent}@${task.node}`,
    state,
    reply: reply.length > LONGEST_REPLY ? `[the start is cut] ${reply.slice(-LONGEST_REPLY)}` : reply,
    error: error?.message,
    exit_code: exit_code ?? undefined,
    denied: denied.length > 0 ? denied : undefined,
    changed_files: changes?.files.slice(0, MOST_FILES).map(({ change, path }) => `${change} ${path}`),
    merged: changes ? changes.status === 'applied' : undefined,
    not_merged_because: unmerged,
    ignored_files_left_there: outputs.length > 0 ? outputs : undefined,
  };
}

async function answer(work: Promise<unknown>): Promise<CallToolResult> {
  try {
    return { content: [{ type: 'text', text: JSON.stringify(await work) }] };
  } catch (error) {
    return { content: [{ type: 'text', text: messageOf(error) }], isError: true };
  }
}

async function waitFor(
  tools: MeshTools,
  id: string | undefined,
  limit: number,
  always: boolean,
  { mcpReq }: ServerContext,
): Promise<object> {
  const over = new AbortController();
  const stop = (): void => over.abort();
  const progressToken = mcpReq._meta?.progressToken;
  let progress = 0;
  const notify = async (): Promise<void> => {
    if (progressToken === undefined) return;
    const message = statusOf(await tools.peek(id));
    if (!over.signal.aborted)
      await mcpReq.notify({
        method: 'notifications/progress',
        params: { progressToken, progress: ++progress, message },
      });
  };
  const timers = [setTimeout(stop, limit * 1000), setInterval(() => notify().catch(stop), PROGRESS_EVERY_MS)];
  mcpReq.signal.addEventListener('abort', stop);
  try {
    await notify();
    return reportOf(await tools.wait(id, always, over.signal));
  } finally {
    stop();
    for (const timer of timers) clearTimeout(timer);
  }
}

export function meshServer(tools: MeshTools): McpServer {
  const server = new McpServer({ name: 'a2a-mesh', version: VERSION });
  server.registerTool(
    'list_agents',
    { description: "Lists the coding agents on all of this person's machines.", annotations: { readOnlyHint: true } },
    // Gemini fails on a result that is a bare array.
    () => answer(tools.agents().then((agents) => ({ agents }))),
  );
  server.registerTool(
    'delegate',
    {
      description:
        'Gives a task to an agent on this or another machine. It works on a copy of your files as they are now, less ' +
        'the ignored ones. Call wait to get its reply and have its edits merged into yours.',
      inputSchema: z.object({
        agent: address,
        prompt: z
          .string()
          .describe('The whole task: it sees nothing of your conversation. For a shell agent, the command.'),
        continue: z.string().optional().describe("An earlier task's id, to go on with that conversation"),
        wait_seconds: seconds.optional().describe('Also wait this long for it, as wait does'),
      }),
    },
    (input, context) =>
      answer(
        tools.delegate(input.agent, input.prompt, input.continue).then((task) => {
          if (input.wait_seconds) return waitFor(tools, task.id, input.wait_seconds, false, context);
          return { task: task.id, agent: `${task.agent}@${task.node}`, held_back: task.held_back, next: 'Call wait.' };
        }),
      ),
  );
  server.registerTool(
    'wait',
    {
      description:
        'Waits for a task that you delegated, returns its reply, and merges its edits into your files. If it is ' +
        'still running when the time is up, it goes on: call wait again.',
      inputSchema: z.object({
        task: z.string().optional().describe('Its id. The default is the latest.'),
        seconds: seconds.default(USUAL_WAIT_S),
        merge_unfinished: z.boolean().default(false).describe('Merge its edits even if it failed or was cancelled'),
      }),
    },
    (input, context) => answer(waitFor(tools, input.task, input.seconds, input.merge_unfinished, context)),
  );
  server.registerTool(
    'cancel',
    { description: 'Stops a task that you delegated.', inputSchema: z.object({ task: z.string().min(1) }) },
    ({ task }) =>
      answer(tools.cancel(task).then(({ id, state, cancel_pending }) => ({ task: id, state, cancel_pending }))),
  );
  server.registerTool(
    'tell',
    {
      description:
        'Leaves a message for an agent that has an inbox. It reads it at its next heartbeat. No files go along.',
      inputSchema: z.object({ agent: address, text: z.string() }),
    },
    ({ agent, text }) => answer(tools.tell(agent, text)),
  );
  return server;
}
