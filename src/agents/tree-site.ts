import { readFile, rm, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { failureOf, MeshError } from '../base/errors.ts';
import type { ProjectConfig } from '../config/schema.ts';
import { receivedOf } from '../tasks/received.ts';
import type { Task } from '../tasks/task.ts';
import { unlessAbsent } from '../workspace/disk.ts';
import type { ExecutorTrees } from '../workspace/executor.ts';
import { writtenSince } from '../workspace/slot-files.ts';
import type { Site } from './site.ts';
import type { HeldSlot } from './slots.ts';

export interface TreeParts {
  trees: ExecutorTrees;
  projects: Record<string, ProjectConfig>;
  /** Where work goes that could not be sent home. */
  kept: string;
}

/** A slot that holds the origin's working tree. */
export function treeSite(task: Task, project: string, held: HeldSlot, { trees, projects, kept }: TreeParts): Site {
  const received = receivedOf(task);
  const settings = Object.hasOwn(projects, received.manifest.name) ? projects[received.manifest.name] : undefined;
  const mounts = Object.entries(settings?.mounts ?? {});
  const slot = { tree: held.tree, state: held.state, mounts: mounts.map(([path]) => path) };
  // What the last setup that succeeded here was run from.
  const stamp = join(held.state, 'setup');
  const readStamp = (): Promise<string | undefined> => readFile(stamp, 'utf8').catch(unlessAbsent);
  const recipeOf = async (commit: string): Promise<string> =>
    JSON.stringify([settings?.setup, await trees.lockfiles(received, commit)]);
  return {
    key: held.name,
    exclusive: true,
    boundary: held.tree,
    root: held.tree,
    launch: {
      project,
      readable: [trees.objectsOf(received)],
      mounts: mounts.map(([to, { path, rw }]) => ({ from: path, to: join(held.tree, to), rw })),
      env: settings?.env ?? {},
    },
    async open(): Promise<string> {
      try {
        return (await trees.checkout(received, slot)).cwd;
      } catch (error) {
        // There is nothing to collect, but this takes out the files sent by --include.
        await trees.collect(received, slot);
        throw error;
      }
    },
    lend: (work) => trees.lend(received, slot, work),
    async setUp(run): Promise<void> {
      if (!settings?.setup) return;
      const recipe = await recipeOf(received.manifest.snapshot);
      if (recipe === (await readStamp())) return;
      await rm(stamp, { force: true });
      await run(settings.setup);
      await writeFile(stamp, recipe);
    },
    async close(): ReturnType<Site['close']> {
      try {
        const ignored: string[] = [];
        const result = (await trees.collect(received, slot, (path) => ignored.push(path))) ?? undefined;
        // The agent may have installed from lockfiles of its own, which the next task need not have.
        if (result && settings?.setup && (await recipeOf(result.commit)) !== (await readStamp()))
          await rm(stamp, { force: true });
        return { result, outputs: await writtenSince(held.tree, ignored, task.progress.started?.at ?? Date.now()) };
      } catch (error) {
        const { code, message } = failureOf(error);
        const place = join(kept, task.id);
        await held.setAside(place);
        throw new MeshError(code, `${message} The agent's files are kept on ${task.facts.executorName} in ${place}`);
      }
    },
    release: held.release,
  };
}
