import { text } from 'node:stream/consumers';
import { pipeline } from 'node:stream/promises';
import { failureOf } from '../../base/errors.ts';
import type { ApplyRequest } from '../../doors/operator/task-routes.ts';
import type { TaskView } from '../../tasks/view.ts';
import { type Client, taskPath } from '../client.ts';
import { EXIT, exitCodeOf, type Invocation } from '../command.ts';
import { linesOf } from '../lines.ts';
import { describeChanges, some } from '../report.ts';
import { exact, oneLine, print, printJson, say, shortId } from '../terminal.ts';

/** Returns the task as it then stands. Changes that must wait are no error, but they set the exit code. */
export async function tryToApply(client: Client, name: string, request: ApplyRequest): Promise<TaskView> {
  try {
    const { marked, ...task } = await client.post<TaskView & { marked: string[] }>(taskPath(name, '/apply'), request);
    if (marked.length > 0) {
      say(`Settle these conflicts by hand: ${some(marked.map(oneLine)).join(', ')}`);
      say(`Where markers could not be written, \`a2a-mesh diff ${shortId(task.id)}\` has the agent's side.`);
    }
    return task;
  } catch (error) {
    const failure = failureOf(error);
    if (exitCodeOf(failure) !== EXIT.notApplied) throw error;
    say(failure.message);
    process.exitCode = EXIT.notApplied;
    return client.get(taskPath(name));
  }
}

export async function apply({ client, args, options, show }: Invocation<ApplyRequest>): Promise<void> {
  const { markers, branch, discard } = options;
  const task = await tryToApply(client, args[0] ?? '', { markers, branch, discard, reviewed: true });
  const wroteBranch = branch !== undefined && !process.exitCode;
  show(task, () =>
    print(wroteBranch ? `Wrote branch ${branch}. Your tree is as it was.` : describeChanges(task).join('\n')),
  );
}

export async function undo({ client, args, show }: Invocation): Promise<void> {
  const task = await client.post<TaskView>(taskPath(args[0] ?? '', '/undo'));
  show(task, () => print(describeChanges(task).join('\n')));
}

export async function diff({ client, args, json }: Invocation): Promise<void> {
  const path = taskPath(args[0] ?? '', '/diff');
  const isRead = process.stdout.isTTY && !json;
  const patch = await client.open(isRead ? path : `${path}${path.includes('?') ? '&' : '?'}binary`);
  if (json) return printJson({ diff: await text(patch) });
  // A pipe gets the exact bytes, which `git apply` needs.
  if (!isRead) return pipeline(patch, process.stdout, { end: false });
  // As in git, a carriage return shows only on the lines that change.
  for await (const lines of linesOf(patch))
    process.stdout.write(
      exact(lines.map((line) => `${line.startsWith(' ') ? line.replace(/\r$/, '') : line}\n`).join('')),
    );
}
