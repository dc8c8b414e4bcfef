import type { Readable } from 'node:stream';
import * as z from 'zod';
import { pathInSlot, type SlotFile } from '../workspace/slot-files.ts';
import type { Answer, Ended } from './event.ts';
import type { Task } from './task.ts';

/** One agent on one node. */
export interface Offer {
  agent: string;
  description: string;
  /** The node's key. */
  key: string;
  node: string;
  labels: readonly string[];
  projects: readonly string[];
  local: boolean;
  healthy: boolean;
  /** Open tasks, those just sent included. */
  load: number;
  max_tasks: number;
  /** It has `heartbeat: true`. */
  inbox: boolean;
  /** Its prompt is a shell command. */
  shell: boolean;
}

const byteCount = z.coerce.number().int().min(0);
export const fileRangeSchema = z.object({ path: pathInSlot, offset: byteCount, bytes: byteCount });
export type FileRange = z.infer<typeof fileRangeSchema>;

/** Runs tasks here (`agents/`) or on a peer (`mesh/`). Cancelling is a fact of the task, which the runner watches. */
export interface Runner {
  offers(): Offer[];
  /**
   * Fills the task's log to its end, from wherever it stands. If the executor refuses the task, nothing is appended
   * and the refusal is returned, so that the task may move.
   */
  run(task: Task): Promise<Ended | undefined>;
  /** Resolves when the executor has committed the decision. */
  answer(task: Task, answer: Answer, by: string): Promise<void>;
  /** Lets go of the slot that `--keep` held, and ends what runs in it. It waits for an executor that is away. */
  release(task: Task): Promise<void>;
  /** The files in the task's slot that match `glob`. */
  files(task: Task, glob: string): Promise<SlotFile[]>;
  /** That range of the file, then the SHA-256 of the file up to the range's end. */
  readFile(task: Task, range: FileRange): Promise<Readable>;
}

/** What an executor needs from the other nodes that sent it tasks. */
export interface Origins {
  isUp(key: string): boolean;
  whenUp(key: string, signal: AbortSignal): Promise<void>;
  fetchSnapshot(task: Task, request: unknown): Promise<Readable>;
  /** Those of `ids` that the origin has not yet stored in full. */
  stillWanted(key: string, ids: string[]): Promise<string[]>;
}
