import { createWriteStream } from 'node:fs';
import { mkdir, rm } from 'node:fs/promises';
import { join } from 'node:path';
import { pipeline } from 'node:stream/promises';
import { failureOf, MeshError } from '../../base/errors.ts';
import type { Limits } from '../../config/schema.ts';
import type { Guard } from '../../net/guard.ts';
import type { TaskSpec } from '../../tasks/spec.ts';
import type { Task } from '../../tasks/task.ts';
import { removeMatching, unlockWay } from '../../workspace/disk.ts';
import type { Site } from './site.ts';
import type { HeldSlot } from './slots.ts';

export interface ArchiveParts {
  guard: Guard;
  limits: Limits;
  kept: string;
}

export const keptArchive = (kept: string, task: Task): string => join(kept, `${task.id}.tar.gz`);

/** A slot that is filled from a caller's tar.gz, and uploaded as one. */
export function archiveSite(
  task: Task,
  { in_url, out_url }: NonNullable<TaskSpec['archive']>,
  project: string,
  slot: HeldSlot,
  { guard, limits, kept }: ArchiveParts,
): Site {
  const keptAt = (place: string): string => `The result is kept on ${task.facts.executorName} in ${place}`;
  const failure = (error: unknown, place: string): MeshError =>
    new MeshError(failureOf(error).code, `${failureOf(error).message} ${keptAt(place)}`);
  return {
    key: slot.name,
    exclusive: true,
    boundary: slot.tree,
    root: slot.tree,
    launch: { project, readable: [], mounts: [], env: {} },

    async open(signal): Promise<string> {
      const { unpackArchive } = await import('../../workspace/archive.ts');
      const file = join(slot.state, 'in.tar.gz');
      try {
        const download = await guard.download(in_url, { maxBytes: limits.workspace_size, signal });
        await pipeline(download, createWriteStream(file));
        await unlockWay(slot.tree, '');
        await removeMatching(slot.tree, /^/);
        await unpackArchive(file, slot.tree, limits, signal);
      } finally {
        await rm(file, { force: true });
      }
      return slot.tree;
    },

    async close(succeeded, signal): ReturnType<Site['close']> {
      if (!out_url) return {};
      const { packArchive } = await import('../../workspace/archive.ts');
      const file = keptArchive(kept, task);
      await mkdir(kept, { recursive: true });
      await packArchive(slot.tree, file, limits).catch(async (error) => {
        await slot.setAside(join(kept, task.id));
        throw failure(error, join(kept, task.id));
      });
      // The caller would unpack half-done work over its own files.
      if (!succeeded) return { notice: keptAt(file) };
      await guard.upload(out_url, file, signal).catch((error) => {
        throw failure(error, file);
      });
      await rm(file);
      return {};
    },

    release: slot.release,
  };
}
