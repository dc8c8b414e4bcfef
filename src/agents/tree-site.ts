import { join } from 'node:path';
import { failureOf, MeshError } from '../base/errors.ts';
import type { ProjectConfig } from '../config/schema.ts';
import { receivedOf } from '../tasks/received.ts';
import type { Task } from '../tasks/task.ts';
import type { ExecutorTrees } from '../workspace/executor.ts';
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
    open: async () => (await trees.checkout(received, slot)).cwd,
    async close(): ReturnType<Site['close']> {
      try {
        return { result: (await trees.collect(received, slot)) ?? undefined };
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
