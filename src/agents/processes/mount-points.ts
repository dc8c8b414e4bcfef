// Prepares the places in a task's tree where a project's mounts appear.
import { realpathSync, rmdirSync, symlinkSync, writeFileSync } from 'node:fs';
import { join, relative } from 'node:path';
import { errnoOf, MeshError, messageOf } from '../../base/errors.ts';
import { isWithin } from '../../policy/paths.ts';
import { routeTo } from '../../policy/sandbox-paths.ts';
import type { Mount } from '../../policy/sandbox-rules.ts';
import { atGuardedPath, ensureDirectory, existsUnlinked } from './guarded-directory.ts';

/** Makes an empty place to bind over, or a symlink where there are no bind mounts. Gives the mount by real paths. */
export function prepareMount(mount: Mount, writable: string[], way: 'bind' | 'link'): Mount {
  const source = routeTo(mount.from);
  const root = writable.find((directory) => directory !== mount.to && isWithin(mount.to, directory));
  if (!source) {
    throw new MeshError('bad_config', `${mount.from} cannot be mounted: it is not there. Check the project's mounts.`);
  }
  if (!root) throw new MeshError('bad_config', `The mount at ${mount.to} is outside the task's tree.`);
  const inTree = relative(root, mount.to);
  try {
    atGuardedPath(root, inTree, (path) => {
      if (way === 'link') {
        if (existsUnlinked(path)) rmdirSync(path);
        symlinkSync(source.real, path);
      } else if (source.isDirectory) ensureDirectory(path);
      else if (!existsUnlinked(path)) writeFileSync(path, '', { flag: 'wx' });
    });
  } catch (error) {
    throw new MeshError(
      'bad_workspace',
      `The tree has files in the way of the mount at ${inTree} (${errnoOf(error) ?? messageOf(error)}). Move them, or mount elsewhere.`,
    );
  }
  return { from: source.real, to: join(realpathSync(root), inTree), rw: mount.rw };
}
