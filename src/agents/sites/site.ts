import type { MeshError } from '../../base/errors.ts';
import type { Ending } from '../../tasks/event.ts';
import type { Workbench } from '../../tasks/subtasks.ts';
import type { SpawnOptions } from '../processes/launcher.ts';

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
  /** Readies the directory while the task's start goes to disk. Calls `run` with the project's setup command, if that is due. */
  setUp?: ((run: (command: string) => Promise<void>) => Promise<void>) | undefined;
  /** Present if the files are a tree, which subtasks then get. */
  lend?: Workbench['lend'];
  /** Saves what the agent did, whether or not it succeeded. */
  close(succeeded: boolean, signal: AbortSignal): Promise<Pick<Ending, 'result' | 'outputs'> & { notice?: string }>;
  /** For work that could not be saved: moves it out of the next task's reach, and adds the place to `error`. */
  rescue?(error: unknown): Promise<MeshError>;
  /** Called when no session uses the directory any more. */
  tidy?: (() => void) | undefined;
  release(): void;
}
