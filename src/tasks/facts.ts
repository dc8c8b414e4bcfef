import type { FileChange } from '../workspace/manifest.ts';
import type { Ending } from './event.ts';

export type ChangeStatus = 'waiting' | 'applied' | 'conflict' | 'undone' | 'discarded';

/** What this node knows of a task besides its log. */
export interface Facts {
  originName: string;
  executorName: string;
  cancelRequested?: boolean;
  /** When the slot that `--keep` held was let go. */
  releasedAt?: number;

  // Kept by the origin.
  /** What the caller asked for, while any node that matches it would do. */
  address?: string;
  /** The request has not left this node, so the task has certainly not started. */
  unsent?: boolean;
  /** The running task that this one continues. Its snapshot is taken when that one ends. */
  follows?: { task: string; cwd: string; include: string[] };
  retry?: boolean;
  supersededBy?: string;
  /** An ending that the executor's log will never supply. */
  verdict?: Ending;
  heldBack?: string[];
  /** The task whose waiting result this one's snapshot includes. */
  builtOn?: string;
  /** The follow-up whose apply brought this result along. */
  appliedWith?: string;
  changes?: { status: ChangeStatus; files: FileChange[] };
  /** Notes that the door keeps for itself. */
  caller?: Record<string, string | undefined>;
  /** A digest of the request, if that came with a key. */
  requestDigest?: string;
  /** The caller's latest messages that answered an approval. */
  answers?: { id: string; text: string; key?: string }[];

  // Kept by a subtask's origin, which runs its parent.
  parent?: string;
  /** The pipeline step that it is an attempt at. */
  step?: string;
  /** How far its log has been copied into its parent's. */
  mirrored?: number;
  /** Its parent has taken note of its end. */
  seen?: boolean;
  /** A heartbeat's budget has been charged for it. */
  charged?: boolean;

  // Kept by the executor.
  delegated?: boolean;
  pipeline?: boolean;
  /** For each race of a pipeline, the last step of the branch that won. */
  winners?: Record<string, string>;
  /** For each `agent@*` step of a pipeline, the addresses that it came to. */
  fanOuts?: Record<string, string[]>;
  /** It stays in its conversation's directory, but the agent gets a new session. */
  afresh?: boolean;
  slot?: string;
  scratch?: string;
  session?: string;
  /** The agent's HOME that holds the prompt's files. */
  attachedIn?: string;
}
