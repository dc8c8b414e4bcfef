// What the two ends of a task tell each other about its tree. All of it may come from a peer.
import type { Readable } from 'node:stream';
import * as z from 'zod';
import { exposureSchema } from './exposure.ts';
import { LONGEST_PATH } from './paths.ts';

/** Enough for `git log` and `git blame` to help, without sending years of history. */
export const HISTORY_DEPTH = 20;
/** A snapshot builds on this many earlier tasks' objects. More would only lengthen each request. */
export const RECENT_TASKS = 4;
/** A follow-up names each of the agent's commits so far. */
export const MOST_RESUMED = 1000;
/** Some 30,000 rules. They are stored with each task, and git tries every one on every untracked file. */
export const LONGEST_EXCLUDES = 1 << 20;
export const LONGEST_REASON = 500;
/** One secret closes a slot, so more would only lengthen the task's record. */
export const MOST_CARRIED = 100;

export const objectId = z.string().regex(/^(?:[0-9a-f]{40}|[0-9a-f]{64})$/, 'not a git object id');
const line = z
  .string()
  .max(1024)
  .regex(/^\P{Cc}*$/u, 'holds a control character');

export function staysInside(path: string): boolean {
  return !path.includes('\0') && path.split('/').every((name) => !/^(?:\.{0,2}|\.git)$/i.test(name));
}

export const branchName = line.refine(
  (name) => name.split('/').every((part) => /^[^.]/.test(part) && !/\.lock$|\.\.|@\{|[ ~^:?*[\\]/.test(part)),
  'not a branch name',
);

export const settingsSchema = z.strictObject({
  'user.name': line.optional(),
  'user.email': line.optional(),
  'core.autocrlf': line.optional(),
  'core.eol': line.optional(),
  'core.filemode': line.optional(),
});

export const manifestSchema = z.strictObject({
  version: z.literal(1),
  project: z.string().regex(/^[0-9a-f]{32}$/),
  name: z
    .string()
    .max(255)
    .refine((name) => !name.includes('/') && staysInside(name), 'not the name of a folder'),
  /** Where the agent starts; empty for the top. */
  subdir: z
    .string()
    .max(LONGEST_PATH)
    .refine((path) => path === '' || staysInside(path), 'leaves the tree'),
  /** The commit that holds the files which the agent gets. */
  snapshot: objectId,
  /** The files as they were on disk. It differs from `snapshot` when that holds an earlier result too. */
  base: objectId,
  files: z.int().min(0),
  bytes: z.int().min(0),
  /** How many files travel by `--include`, outside the snapshot. */
  included: z.int().min(0),
  /** The user's HEAD, then its nearest ancestors. Empty before the first commit, and outside git. */
  history: z.array(objectId).max(HISTORY_DEPTH),
  /** The commits in `history` whose parents stay home. */
  shallow: z.array(objectId).max(HISTORY_DEPTH),
  /** The commit that holds the user's index, if anything is staged. */
  staged: objectId.optional(),
  /** The agent's commits in earlier turns, latest first. It goes on from the first of them. */
  resumed: z.array(objectId).min(1).max(MOST_RESUMED).optional(),
  /** That of a waiting result which `snapshot` holds. */
  caution: z.string().max(LONGEST_REASON).optional(),
  /** The secrets of an earlier task's included files that `snapshot` holds. */
  carried: exposureSchema.max(MOST_CARRIED).optional(),
  /** The repository uses Git LFS, so its commits hold pointers where the disk holds content. */
  lfs: z.boolean().optional(),
  /** Its config names hooks, as git allows from 2.54. */
  hooked: z.boolean().optional(),
  branch: branchName.nullable(),
  sparse: z.boolean(),
  /** From a partial clone, so `history` may lack objects. */
  partial: z.boolean(),
  settings: settingsSchema,
  /** The user's ignore rules that are not in the tree, with one character for each byte. */
  excludes: z.string().max(LONGEST_EXCLUDES),
  /** The same for submodules and nested repositories, grouped by their rules. Those around them do not count there. */
  nested: z
    .array(
      z.strictObject({
        directories: z.array(z.string().max(LONGEST_PATH).refine(staysInside, 'leaves the tree')),
        excludes: z.string().max(LONGEST_EXCLUDES),
      }),
    )
    .optional(),
});
export type Manifest = z.output<typeof manifestSchema>;

export const resultSchema = z.strictObject({
  version: z.literal(1),
  /** The commit that holds the files as the agent left them. */
  commit: objectId,
  /** The agent's HEAD, if it moved. */
  tip: objectId.nullable(),
  /** Why the agent's commits stayed behind, if they did. */
  dropped: z.string().max(LONGEST_REASON).optional(),
  /** Why a person should read it before it is applied, if the executor saw a reason. */
  caution: z.string().max(LONGEST_REASON).optional(),
  /** For the manifest of a task that builds on it while it waits. */
  carried: manifestSchema.shape.carried,
});
export type Result = z.output<typeof resultSchema>;

export const originRequestSchema = z.discriminatedUnion('want', [
  z.strictObject({
    want: z.literal('objects'),
    /** Earlier tasks whose objects the executor still has. */
    have: z
      .array(z.strictObject({ key: z.string().regex(/^[0-9a-f]{32}$/), result: objectId.optional() }))
      .max(RECENT_TASKS),
  }),
  z.strictObject({ want: z.literal('included') }),
]);
export type OriginRequest = z.output<typeof originRequestSchema>;

export const executorRequestSchema = z.strictObject({ want: z.literal('result') });

/** A rename is a delete and an add. The counts are null for a binary file. */
export interface FileChange {
  path: string;
  change: 'added' | 'modified' | 'deleted';
  insertions: number | null;
  deletions: number | null;
}

/** Asks the other side's `serve`. */
export type Fetch = (request: unknown) => Promise<Readable>;
