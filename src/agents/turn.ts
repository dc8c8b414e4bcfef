import type { Secrets } from '../base/secrets.ts';
import type { AgentConfig } from '../config/agents.ts';
import type { Limits } from '../config/schema.ts';
import type { Ending } from '../tasks/event.ts';
import type { Task } from '../tasks/task.ts';
import type { Desk } from './desk.ts';
import type { Output } from './output.ts';
import type { Child } from './processes/child.ts';
import type { SpawnOptions } from './processes/launcher.ts';
import type { Warm } from './processes/warm.ts';
import type { Autoload } from './processes/workspace-settings.ts';
import type { Site } from './sites/site.ts';
import type { TurnTools } from './tool-access.ts';

/** What an agent needs to take one prompt. A turn that does not succeed throws. */
export interface Turn {
  task: Task;
  agent: AgentConfig;
  prompt: string;
  /** The task's start is on disk. Whatever does its work waits for that, or a crash could make it run twice. */
  committed: Promise<void>;
  site: Site;
  cwd: string;
  /** The conversation's ACP session so far. */
  session: string | undefined;
  warm: Warm;
  output: Output;
  desk: Desk;
  tools: TurnTools;
  limits: Limits;
  /** Aborted on a cancel, a time-out or a shutdown. */
  control: AbortController;
  /** Filled in as the turn learns of it, since it belongs in the ending even after a failure. */
  report: Pick<Ending, 'exit_code' | 'model' | 'usage' | 'subtasks'>;
  secrets: Secrets;
  /** What was said earlier in the conversation. */
  recap(): string;
  /** Tells the slot's git to pass over those of `found` that the sandbox hides. */
  skipHidden(found: Autoload[]): Promise<void>;
  spawn(
    what: Pick<SpawnOptions, 'command' | 'args' | 'cwd' | 'linger' | 'autoloads' | 'countsInput'>,
    signal: AbortSignal,
  ): Promise<Child>;
}

/** Rejects with the signal's reason as soon as it aborts. */
export function orAbort<T>(work: Promise<T>, signal: AbortSignal): Promise<T> {
  return new Promise((resolve, reject) => {
    work.then(resolve, reject);
    if (signal.aborted) reject(signal.reason);
    else signal.addEventListener('abort', () => reject(signal.reason));
  });
}

/** A longer delay would make Node fire the timer at once. */
export const LONGEST_TIMER_MS = 2 ** 31 - 1;
