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
  // Every key is there from the start: V8 copies an object 40 times faster when the copy gains none.
  return {
    seq: 0,
    at,
    started: undefined,
    replyLength: 0,
    approvals: [],
    denied: [],
    notices: [],
    files: [],
    ending: undefined,
  };
}

export function fold(before: Progress, entry: Entry): Progress {
  const progress = { ...before, seq: entry.seq, at: entry.at };
  switch (entry.type) {
    case 'started':
      return { ...progress, started: { at: entry.at, permissions: entry.permissions, directory: entry.directory } };
    case 'text':
      return { ...progress, replyLength: before.replyLength + entry.text.length };
    case 'file':
      return { ...progress, files: [...before.files, entry.seq] };
    case 'notice':
      return { ...progress, notices: [...before.notices, entry.text].slice(-MOST_NOTICES_LISTED) };
    case 'approval':
      return { ...progress, approvals: [...before.approvals, entry.approval] };
    case 'decision': {
      const listed = !entry.allowed && before.denied.length < MOST_DENIALS_LISTED;
      return {
        ...progress,
        approvals: before.approvals.filter(({ id }) => id !== entry.approval),
        denied: listed ? [...before.denied, { title: entry.title, reason: entry.reason }] : before.denied,
      };
    }
    case 'ended': {
      const { type, seq, at, ...ending } = entry;
      return { ...progress, approvals: [], ending };
    }
    default:
      return progress;
  }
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
