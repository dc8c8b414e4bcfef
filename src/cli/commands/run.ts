import { MeshError } from '../../base/errors.ts';
import { utf8 } from '../../base/text.ts';
import type { RunRequest } from '../../doors/operator/task-routes.ts';
import type { TaskView } from '../../tasks/view.ts';
import { taskPath } from '../client.ts';
import { EXIT, type Invocation, type PlaceOptions, placeOf } from '../command.ts';
import { Follower } from '../follow.ts';
import { addressOf, describeChanges, describeOutputs, some } from '../report.ts';
import { oneLine, print, printJson, say, shortId, sized } from '../terminal.ts';
import { tryToApply } from './changes.ts';

// The node's own limit is in its config. This one only ends an input that has no end.
const LONGEST_STDIN = 128 << 20;

export interface SendOptions extends PlaceOptions {
  apply: boolean;
  detach?: boolean;
}

export async function wordsOrStdin(words: string[]): Promise<string> {
  if (words.length > 0) return words.join(' ');
  if (process.stdin.isTTY) say('Type the text, then Ctrl-D.');
  const chunks: Buffer[] = [];
  let size = 0;
  for await (const chunk of process.stdin) {
    size += chunk.length;
    if (size > LONGEST_STDIN)
      throw new MeshError(
        'too_large',
        `stdin holds over ${sized(LONGEST_STDIN)}. Put the text in a file in the workspace.`,
      );
    chunks.push(chunk);
  }
  return utf8(Buffer.concat(chunks), 'stdin');
}

async function conclude({ client, json }: Invocation, task: TaskView): Promise<void> {
  if (json) printJson(await client.get(taskPath(task.id)));
  if (task.error) say(`Task ${shortId(task.id)} failed: ${task.error.message}`, 'red');
  if (task.state === 'canceled') say(`Task ${shortId(task.id)} was cancelled.`);
  for (const line of [...describeOutputs(task, 5), ...describeChanges(task)]) say(line);
  if (task.state !== 'completed') process.exitCode = task.state === 'canceled' ? EXIT.cancelled : EXIT.failed;
}

/** The first Ctrl-C cancels the task, even one that is still being sent. The second only leaves. */
function cancelOnInterrupt(invocation: Invocation, current: () => Promise<TaskView>): void {
  const cancel = async (): Promise<void> => {
    const task = await invocation.client.post<TaskView>(taskPath((await current()).id, '/cancel'));
    if (!task.cancel_pending) return;
    say(`The cancel is stored, and ${task.node} will get it as soon as it can.`);
    if (invocation.json) printJson(task);
    process.exit(EXIT.cancelled);
  };
  process.once('SIGINT', () => {
    say('Cancelling. Ctrl-C again leaves without waiting.');
    // If the task ended first, or the node has gone, the stream says so.
    cancel().catch(() => undefined);
  });
}

export async function run(invocation: Invocation<SendOptions & Omit<RunRequest, 'workspace'>>): Promise<void> {
  const { client, args, options } = invocation;
  const { permissions, model, timeout, retry, keep, now } = options;
  const [address = '', ...words] = args;
  const request: RunRequest = {
    ...{ ...placeOf(options), address, permissions, model, timeout, retry, keep, now },
    prompt: await wordsOrStdin(words),
    continue: options.continue,
  };
  await seeThrough(invocation, client.post('/api/tasks', request));
}

/** Follows a task that is being sent, and applies its changes. */
export async function seeThrough(invocation: Invocation<SendOptions>, sending: Promise<TaskView>): Promise<void> {
  const { client, json, options, show } = invocation;
  let follower: Follower | undefined;
  cancelOnInterrupt(invocation, async () => follower?.task ?? sending);

  const sent = await sending;
  say(`Task ${shortId(sent.id)} goes to ${addressOf(sent)}${sent.project ? ` with ${oneLine(sent.project)}` : ''}.`);
  if (sent.held_back.length > 0) {
    say(`Held back, as they look like secrets (--include sends them): ${some(sent.held_back.map(oneLine)).join(', ')}`);
  }
  if (options.detach) return show({ ...sent, reply: '' }, () => print(sent.id));

  follower = new Follower(client, sent, json);
  const task = await follower.follow();
  const applies = options.apply && task.state === 'completed' && task.changes?.status === 'waiting';
  await conclude(invocation, applies ? await tryToApply(client, task.id, {}) : task);
}

export async function attach(invocation: Invocation): Promise<void> {
  const { client, args, json } = invocation;
  const task = await client.get<TaskView>(taskPath(args[0] ?? ''));
  await conclude(invocation, await new Follower(client, task, json).follow());
}
