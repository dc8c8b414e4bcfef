import { readdir } from 'node:fs/promises';
import { join } from 'node:path';
import * as z from 'zod';
import { failureOf, MeshError } from '../../base/errors.ts';
import type { ProjectConfig } from '../../config/schema.ts';
import { receivedOf } from '../../tasks/received.ts';
import type { Task } from '../../tasks/task.ts';
import { readJson, replaceFile } from '../../workspace/disk.ts';
import type { ExecutorTrees } from '../../workspace/executor.ts';
import { writtenSince } from '../../workspace/slot-files.ts';
import type { Site } from './site.ts';
import type { HeldSlot } from './slots.ts';

export interface TreeParts {
  trees: ExecutorTrees;
  projects: Record<string, ProjectConfig>;
  /** Where work goes that could not be sent home. */
  kept: string;
}

/** What the last setup that succeeded in a slot was run from, and what it made at the top of the tree. */
const stampSchema = z.object({ recipe: z.string(), made: z.array(z.string()) });

/** A slot that holds the origin's working tree. */
export function treeSite(task: Task, project: string, held: HeldSlot, { trees, projects, kept }: TreeParts): Site {
  const received = receivedOf(task);
  const settings = Object.hasOwn(projects, received.manifest.name) ? projects[received.manifest.name] : undefined;
  const mounts = Object.entries(settings?.mounts ?? {});
  const slot = { tree: held.tree, state: held.state, mounts: mounts.map(([path]) => path) };
  const stamp = join(held.state, 'setup.json');
  // The setup may copy a file of secrets, or build from it.
  const secretFiles = trees.exposureOf(received).map(({ content }) => content);
  const recipeOf = async (commit: string): Promise<string> =>
    JSON.stringify([settings?.setup, await trees.lockfiles(received, commit), secretFiles]);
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
      const last = await readJson(stamp, stampSchema);
      const before = await readdir(held.tree);
      if (last?.recipe === recipe && last.made.every((name) => before.includes(name))) return;
      await replaceFile(stamp, JSON.stringify({ recipe: '', made: last?.made ?? [] }));
      await run(settings.setup);
      const made = (await readdir(held.tree)).filter((name) => !before.includes(name) || last?.made.includes(name));
      await replaceFile(stamp, JSON.stringify({ recipe, made }));
    },
    async close(): ReturnType<Site['close']> {
      const ignored: string[] = [];
      const onNotice = (text: string): void => void task.append({ type: 'notice', text });
      const onIgnored = (path: string): void => void ignored.push(path);
      const result = (await trees.collect(received, slot, { onIgnored, onNotice })) ?? undefined;
      // The agent may have installed from lockfiles of its own, which the next task need not have.
      const last = result && settings?.setup ? await readJson(stamp, stampSchema) : undefined;
      if (result && last && last.recipe !== (await recipeOf(result.commit)))
        await replaceFile(stamp, JSON.stringify({ ...last, recipe: '' }));
      return { result, outputs: await writtenSince(held.tree, ignored, task.progress.started?.at ?? Date.now()) };
    },
    async rescue(error): Promise<MeshError> {
      const { code, message } = failureOf(error);
      const place = join(kept, task.id);
      await held.setAside(place);
      return new MeshError(code, `${message} The agent's files are kept on ${task.facts.executorName} in ${place}`);
    },
    release: held.release,
  };
}
