import type { Toolbox } from '../../agents/tool-access.ts';
import { failureOf, MeshError } from '../../base/errors.ts';
import type { Inbox } from '../../collab/inbox.ts';
import { type Changes, isUnapplied } from '../../tasks/changes.ts';
import type { TaskService } from '../../tasks/service.ts';
import type { Task } from '../../tasks/task.ts';
import { agentView, viewOf } from '../../tasks/view.ts';
import { type MeshTools, UNFINISHED } from './tools.ts';

export interface ToolParts {
  service: TaskService;
  changes: Changes;
  inbox: Inbox;
}

const LONGEST_PATCH = 50_000;

async function patchOf(changes: Changes, task: Task): Promise<string> {
  let patch = '';
  for await (const text of changes.diff(task).setEncoding('utf8')) {
    patch += text;
    if (patch.length > LONGEST_PATCH) return `${patch.slice(0, LONGEST_PATCH)}\n[the rest is cut]`;
  }
  return patch;
}

/** The tools as one running task has them: they see only what that task delegated. */
export function taskTools(toolbox: Toolbox, { service, changes, inbox }: ToolParts): MeshTools {
  const { task, mode } = toolbox;
  const subtasks = toolbox.subtasks();
  async function merge(child: Task, always: boolean): Promise<string | undefined> {
    if (!isUnapplied(child)) return undefined;
    if (child.state !== 'completed' && !always) return UNFINISHED;
    if (mode() === 'plan') return 'Plan mode only reads.';
    try {
      return void (await subtasks.merge(child));
    } catch (error) {
      if (failureOf(error).code !== 'conflict') throw error;
      return `You changed the same lines, so none of it was merged. Make its changes by hand:\n${await patchOf(changes, child)}`;
    }
  }

  return {
    agents: async () => service.offers().map(agentView),
    delegate: async (address, prompt, earlier) =>
      viewOf(await subtasks.delegate({ address, prompt, continues: earlier ? subtasks.get(earlier) : undefined })),
    peek: async (id) => viewOf(subtasks.get(id)),
    async wait(id, always, signal) {
      const child = subtasks.get(id);
      await child.until(() => child.finished, { signal });
      if (!child.finished) return { task: { ...viewOf(child), reply: '' } };
      const unmerged = await merge(child, always);
      const settled = subtasks.get(child.id);
      settled.note({ seen: true });
      return { task: { ...viewOf(settled), reply: settled.reply() }, unmerged };
    },
    async cancel(id) {
      const child = subtasks.get(id);
      await service.cancel(child);
      child.note({ seen: true });
      return viewOf(child);
    },
    async tell(address, text) {
      if (mode() === 'plan')
        throw new MeshError('forbidden', 'A message can set another agent to work, and plan mode only reads.');
      return inbox.send(address, text, { author: task });
    },
  };
}
