import type { Result } from '../workspace/manifest.ts';
import type { SpawnOptions } from './pool.ts';

/** Where a task runs, and how its files get there and away. */
export interface Site {
  /** Names the warm process. */
  key: string;
  /** No other task uses the process or the directory meanwhile. */
  exclusive: boolean;
  /** The directory that the sandbox makes writable. The agent cannot swap it for a link. */
  boundary: string;
  /** The task's own directory: the boundary, or one inside it. */
  root: string;
  launch: Pick<SpawnOptions, 'project' | 'readable' | 'mounts' | 'env'>;
  /** Puts the task's files in place, and returns the directory that the agent starts in. */
  open(signal: AbortSignal): Promise<string>;
  /** Saves what the agent did, whether or not it succeeded. */
  close(succeeded: boolean, signal: AbortSignal): Promise<{ result?: Result | undefined; notice?: string }>;
  /** Called when no session uses the directory any more. */
  tidy?(): void;
  release(): void;
}
