// How tasks, changes and approvals read to a person.
import type { ApprovalView, TaskView } from '../tasks/view.ts';
import { counted, exact, oneLine, shortId, sized } from './terminal.ts';

const MOST_FILES_LISTED = 30;
const LETTERS = { added: 'A', modified: 'M', deleted: 'D' };

export const addressOf = (task: Pick<TaskView, 'agent' | 'node'>): string => `${task.agent}@${task.node}`;

export function some(items: string[]): string[] {
  const more = items.length - MOST_FILES_LISTED;
  return more > 0 ? [...items.slice(0, MOST_FILES_LISTED), `and ${more} more`] : items;
}

function describeFiles({ id, changes, parent }: TaskView): string[] {
  if (!changes) return [];
  const files = changes.files.map(({ path, change, insertions, deletions }) => {
    const size = insertions === null ? 'binary' : `+${insertions} -${deletions}`;
    return `${LETTERS[change]} ${oneLine(path)} (${size})`;
  });
  const [count, name] = [counted(files.length, 'file'), shortId(id)];
  const summary = {
    applied: `Applied changes to ${count}. \`a2a-mesh undo ${name}\` takes them back.`,
    waiting: `Changes to ${count} are waiting. See them with \`a2a-mesh diff ${name}\`, and take them with \`a2a-mesh apply ${name}\`.`,
    conflict: `Changes to ${count} conflict with your tree. Try \`a2a-mesh apply ${name}\` with --markers or --branch NAME.`,
    undone: `Changes to ${count} were undone. \`a2a-mesh apply ${name}\` brings them back.`,
    discarded: `Changes to ${count} were discarded.`,
  };

  const toParent = `Changes to ${count} were ${changes.status === 'applied' ? '' : 'not '}merged. This is a subtask of ${shortId(parent ?? '')}.`;
  return [...some(files).map((line) => `  ${line}`), parent ? toParent : summary[changes.status]];
}

function describeCommits({ id, commits }: TaskView): string[] {
  if (commits.dropped) return [`The agent's commits were left out (${oneLine(commits.dropped)}). Its files came home.`];
  return commits.made ? [`The agent made commits. \`a2a-mesh apply ${shortId(id)} --branch NAME\` keeps them.`] : [];
}

export function describeChanges(task: TaskView): string[] {
  return task.changes?.files.length ? [...describeFiles(task), ...describeCommits(task)] : describeCommits(task);
}

export function describeOutputs({ id, node, outputs, kept }: TaskView, most: number): string[] {
  const lines = outputs
    .slice(0, most)
    .map(({ path, bytes, files }) => `  ${oneLine(path)} (${sized(bytes)}${files ? ` in ${files} files` : ''})`);
  if (outputs.length > most) lines.push(`  and more: \`a2a-mesh show ${shortId(id)}\``);
  if (lines.length > 0)
    lines.unshift(`Ignored files left on ${node}. \`a2a-mesh fetch ${shortId(id)} GLOB\` copies them:`);
  if (kept) lines.push(`Its slot is held until \`a2a-mesh cancel ${shortId(id)}\`.`);
  return lines;
}

export function describeDenials({ denied }: Pick<TaskView, 'denied'>): string[] {
  return some(denied.map(({ title, reason }) => `Denied: ${oneLine(title)} (${oneLine(reason)})`));
}

export function describeApproval(approval: ApprovalView): string {
  const { id, title, detail, reason, choices } = approval;
  const body = detail === title ? [] : detail.trimEnd().split('\n');
  return [
    `${addressOf(approval)} needs approval ${id} (${oneLine(reason)}): ${oneLine(title)}`,
    ...body.map((line) => `  | ${exact(line)}`),
    ...choices.map((choice, index) => `  ${index + 1}. ${oneLine(choice)}`),
  ].join('\n');
}

export function howToAnswer({ id, choices }: ApprovalView): string {
  return `Answer with \`a2a-mesh approve ${id}${choices.length > 0 ? ' --choice N' : ''}\` or \`a2a-mesh deny ${id}\`.`;
}
