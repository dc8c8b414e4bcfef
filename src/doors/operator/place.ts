import { existsSync } from 'node:fs';
import { isAbsolute } from 'node:path';
import * as z from 'zod';
import { MeshError } from '../../base/errors.ts';
import type { TaskRequest } from '../../tasks/draft.ts';

export const existingPath = z
  .string()
  .refine(isAbsolute, 'expected an absolute path')
  .refine(existsSync, { error: ({ input }) => `${input} does not exist` });

/** Which files a request takes along. */
export const placeSchema = z.strictObject({
  /** Where the caller stands, for `workspace` and for `last`. */
  cwd: existingPath.optional(),
  /** A directory to take; true takes the git tree around `cwd`, if there is one. */
  workspace: z.union([z.boolean(), existingPath]).default(false),
  include: z.array(z.string().min(1).max(4096)).default([]),
});
export type Place = z.input<typeof placeSchema>;

export function workspaceOf({ cwd, workspace, include }: z.output<typeof placeSchema>): TaskRequest['workspace'] {
  if (!workspace && include.length > 0) {
    throw new MeshError('bad_request', '--include sends files, so it cannot go with --no-workspace.');
  }
  if (typeof workspace === 'string') return { cwd: cwd ?? workspace, directory: workspace, include };
  if (workspace && !cwd) throw new MeshError('bad_request', 'workspace: true needs a cwd.');
  return workspace && cwd ? { cwd, include } : undefined;
}
