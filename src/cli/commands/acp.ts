import { Readable, Writable } from 'node:stream';
import { ndJsonStream } from '@agentclientprotocol/sdk';
import { serveEditor } from '../../doors/editor/door.ts';
import type { EditorTasks } from '../../doors/editor/tasks.ts';
import type { RunRequest } from '../../doors/operator/task-routes.ts';
import type { TaskView } from '../../tasks/view.ts';
import { taskPath } from '../client.ts';
import { EXIT, type Invocation, type PlaceOptions, placeOf } from '../command.ts';
import { describeApproval, describeChanges, describeOutputs, howToAnswer } from '../report.ts';
import { oneLine, say, visible } from '../terminal.ts';
import { updatesOf } from '../updates.ts';

type AcpInvocation = Invocation<PlaceOptions & Pick<RunRequest, 'permissions' | 'model'>>;

function editorTasks({ client, options }: AcpInvocation, address: string): EditorTasks {
  const { permissions, model } = options;
  const place = placeOf(options);
  return {
    directoryOf: (cwd) => (typeof place.workspace === 'string' ? place.workspace : cwd),
    submit({ session, after, ...turn }) {
      const request = { ...place, ...turn, address, permissions, model, context: session, continue: after };
      return client.post('/api/tasks', { ...request, client: 'acp' } satisfies RunRequest);
    },
    async turnsOf(session) {
      const tasks = await client.get<TaskView[]>(`/api/tasks?limit=10000&context=${encodeURIComponent(session)}`);
      return tasks.reverse();
    },
    messageOf: ({ id }) => client.get(taskPath(id, '/message')),
    updates: (task, tell, signal) => updatesOf(client, task, tell, signal),
    cancel: ({ id }) => client.post(taskPath(id, '/cancel')),
    answer: ({ approval, ...decision }) => client.post(`/api/approvals/${approval}`, decision),
    apply: ({ id }) => client.post(taskPath(id, '/apply')),
    refresh: ({ id }) => client.get(taskPath(id)),
    describeResult: (task) => [...describeOutputs(task, 5), ...describeChanges(task)],
    describeApproval: (approval) => ({
      title: oneLine(approval.title),
      body: visible(describeApproval(approval)),
      howToAnswer: howToAnswer(approval),
    }),
  };
}

export async function acp(invocation: AcpInvocation): Promise<void> {
  const [address = ''] = invocation.args;
  if (process.stdin.isTTY) say('This speaks ACP on stdin and stdout. Add it to your editor as a custom agent.');
  const input = Readable.toWeb(process.stdin) as ReadableStream<Uint8Array>;
  const stream = ndJsonStream(Writable.toWeb(process.stdout), input);
  await serveEditor(editorTasks(invocation, address), address, stream).closed;
  // Like a closed terminal, a closed editor only detaches.
  process.exit(EXIT.done);
}
