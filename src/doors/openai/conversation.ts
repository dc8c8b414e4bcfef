// A chat names no conversation, but repeats it. Each task is filed under a digest of the messages that it answered.
import { hash } from 'node:crypto';
import type { TaskRequest } from '../../tasks/draft.ts';
import type { Journal } from '../../tasks/journal.ts';
import { matching } from '../../tasks/placement.ts';
import type { Offer } from '../../tasks/runner.ts';
import type { Task } from '../../tasks/task.ts';
import { finishReasonOf } from './completion.ts';
import type { Message } from './message.ts';
import type { Chat } from './request.ts';

const CLIENT = 'openai';
// A task ends when its request is lost, and OpenAI's clients wait a minute at most before each retry.
const RETRIED_WITHIN_MS = 600_000;

/** No other door accepts an id with a control character, so none can name or hide a task by this one. */
function aliasOf(model: string, messages: Message[]): string {
  const said = messages.map(({ role, text, files }) => [role, text.trim(), files]);
  return `${CLIENT}\t${hash('sha256', JSON.stringify([model, said]))}`;
}

/** The task that a retry of these messages could repeat. One from long ago is the same question asked before. */
export function earlierAttempt(journal: Journal, { model, history, news }: Chat): Task | undefined {
  const task = journal.byAlias(aliasOf(model, [...history, ...news]));
  if (!task || task.state === 'rejected') return undefined;
  return !task.finished || Date.now() - task.progress.at < RETRIED_WITHIN_MS ? task : undefined;
}

/** A chat's task has no use once its request is gone, as all are when the node has restarted. */
export function cancelOpenChats(journal: Journal): void {
  for (const task of journal.open()) if (task.facts.caller?.client === CLIENT) task.note({ cancelRequested: true });
}

/** Only a command has an exit code, and it remembers nothing. A shell takes each message alone. */
const needsWholeHistory = ({ ending, address }: Task, offers: Offer[]): boolean =>
  ending?.exit_code !== undefined && !matching(address, offers).some(({ shell }) => shell);

/** The task that gave the history's last reply, unless its agent has heard more since, as when a reply is regenerated. */
function previousTurn(journal: Journal, { model, history }: Chat, offers: Offer[]): Task | undefined {
  const reply = history.at(-1);
  const task = reply && journal.byAlias(aliasOf(model, history.slice(0, -1)));
  if (!task || !finishReasonOf(task) || needsWholeHistory(task, offers)) return undefined;
  const [latest] = journal.conversation(journal.self, task.spec);
  return latest?.id === task.id && task.reply().trim() === reply?.text.trim() ? task : undefined;
}

/** A transcript opens with a tag, which a shell rejects, so that a shell agent never runs old commands again. */
function promptOf(messages: Omit<Message, 'files'>[]): string {
  const [first] = messages;
  if (messages.length === 1 && first?.role === 'user') return first.text;
  return messages.map(({ role, text }) => `<${role}>\n${text}\n</${role}>`).join('\n\n');
}

export function taskRequestOf(journal: Journal, chat: Chat, offers: Offer[]): TaskRequest {
  const { model, history, news, format } = chat;
  const continues = previousTurn(journal, chat, offers);
  const unheard = continues ? news : [...history, ...news];
  return {
    address: model,
    prompt: promptOf(format ? [...unheard, { role: 'system', text: format }] : unheard),
    files: unheard.flatMap(({ files }) => files),
    continues,
    alias: aliasOf(model, [...history, ...news]),
    door: 'operator',
    can_ask: false,
    caller: { client: CLIENT },
  };
}
