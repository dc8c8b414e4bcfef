import type { Attachment } from '../../tasks/attachment.ts';
import type { Answer } from '../../tasks/event.ts';
import type { ApprovalView, TaskView, TaskWithReply } from '../../tasks/view.ts';
import type { Update } from '../operator/task-routes.ts';

export interface Turn {
  session: string;
  cwd: string;
  prompt: string;
  files: Attachment[];
  /** The session's latest task. */
  after: string | undefined;
}

/** What the editor's door needs of a node, and the words for it that the CLI would use. */
export interface EditorTasks {
  /** The directory that the agent's working directory stands for, given the editor's. */
  directoryOf(cwd: string): string;
  submit(turn: Turn): Promise<TaskView>;
  /** A session's tasks, the oldest first. */
  turnsOf(session: string): Promise<TaskView[]>;
  /** What the person sent, whether or not an agent got it. */
  messageOf(task: TaskView): Promise<Pick<Turn, 'prompt' | 'files'>>;
  /** The task's log from its start, until it is finished or `signal` aborts. */
  updates(task: TaskView, tell: (text: string) => void, signal?: AbortSignal): AsyncIterable<Update>;
  cancel(task: TaskView): Promise<TaskView>;
  answer(answer: Answer): Promise<void>;
  /** Rejects with the reason if the changes must wait. */
  apply(task: TaskView): Promise<TaskView>;
  /** The task as it now stands. */
  refresh(task: TaskView): Promise<TaskWithReply>;
  describeResult(task: TaskView): string[];
  describeApproval(approval: ApprovalView): { title: string; body: string; howToAnswer: string };
}
