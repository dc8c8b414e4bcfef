import type { PermissionMode } from '../config/modes.ts';
import type { Approval, Ending, Entry } from './event.ts';

export type TaskState = 'submitted' | 'working' | 'input-required' | Ending['state'];

export interface Denial {
  title: string;
  reason: string;
}

/** Everything that the log says so far, less its text. */
export interface Progress {
  seq: number;
  at: number;
  started?: { at: number; permissions: PermissionMode | undefined; directory: string };
  replyLength: number;
  /** The numbers of the events that hold the reply's files. */
  files: number[];
  approvals: Approval[];
  denied: Denial[];
  /** The latest things that the node had to say. */
  notices: string[];
  ending?: Ending;
}

// An agent may retry a refused call without end; the log and the audit keep them all.
const MOST_DENIALS_LISTED = 100;
const MOST_NOTICES_LISTED = 10;

export function noProgress(at: number): Progress {
  return { seq: 0, at, replyLength: 0, approvals: [], denied: [], notices: [], files: [] };
}

export function fold(before: Progress, entry: Entry): Progress {
  let { started, replyLength, approvals, denied, notices, files, ending } = before;
  if (entry.type === 'started') started = { at: entry.at, permissions: entry.permissions, directory: entry.directory };
  else if (entry.type === 'text') replyLength += entry.text.length;
  else if (entry.type === 'file') files = [...files, entry.seq];
  else if (entry.type === 'notice') notices = [...notices, entry.text].slice(-MOST_NOTICES_LISTED);
  else if (entry.type === 'approval') approvals = [...approvals, entry.approval];
  else if (entry.type === 'decision') {
    approvals = approvals.filter(({ id }) => id !== entry.approval);
    if (!entry.allowed && denied.length < MOST_DENIALS_LISTED)
      denied = [...denied, { title: entry.title, reason: entry.reason }];
  } else if (entry.type === 'ended') {
    const { type, seq, at, ...rest } = entry;
    [approvals, ending] = [[], rest];
  }
  return { seq: entry.seq, at: entry.at, started, replyLength, approvals, denied, notices, files, ending };
}

/** The state that is shown: the origin's own facts come first, then the log. */
export function stateOf(facts: { verdict?: Ending; supersededBy?: string }, progress: Progress): TaskState {
  if (facts.supersededBy) return 'canceled';
  const ending = facts.verdict ?? progress.ending;
  if (ending) return ending.state;
  if (progress.approvals.length > 0) return 'input-required';
  return progress.started ? 'working' : 'submitted';
}

export function isFinal(state: TaskState): boolean {
  return state !== 'submitted' && state !== 'working' && state !== 'input-required';
}
