import type { Journal } from '../tasks/journal.ts';
import type { Task } from '../tasks/task.ts';

// About 16,000 tokens, which leaves most of any model's context for the work.
const LONGEST_RECAP = 64_000;
const LONGEST_PART = 8000;
const HEADING = 'The message above goes on with a conversation that you no longer hold. These were its latest turns.';

/** A prompt says what it wants at its start, and a reply sums up at its end. */
function turnOf(task: Task): string {
  let reply = '';
  for (const entry of task.entries()) if (entry.type === 'text') reply = (reply + entry.text).slice(-LONGEST_PART);
  const ending = task.state === 'completed' ? '' : ` (${task.state})`;
  return `User:\n${task.prompt().slice(0, LONGEST_PART)}\n\nYou${ending}:\n${reply}`;
}

/** What was said before `task`, for an agent that cannot load the conversation. */
export function recapOf(task: Task, journal: Journal): string {
  const turns: string[] = [];
  let length = 0;
  for (const earlier of journal.conversation(task.record.origin, task.spec, task)) {
    if (!earlier.runsHere || earlier.spec.agent !== task.spec.agent || !earlier.progress.started) continue;
    turns.unshift(turnOf(earlier));
    length += turns[0]?.length ?? 0;
    if (length > LONGEST_RECAP || earlier.facts.afresh) break;
  }
  // A cut may have left half a character, which some agents' JSON readers refuse.
  return [HEADING, ...turns].join('\n\n').replace(/\p{Cs}/gu, '');
}
