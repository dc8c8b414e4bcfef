// A sandbox's rules name real paths, but programs use the names they were given, so the links between must survive.
import { lstatSync, readlinkSync } from 'node:fs';
import { isAbsolute, join } from 'node:path';
import { MAX_LINKS } from './paths.ts';

export interface Route {
  real: string;
  isDirectory: boolean;
  /** Each symlink crossed on the way. */
  links: { path: string; target: string }[];
}

/** Follows an absolute path as the kernel would. Gives nothing if it leads nowhere. */
export function routeTo(path: string): Route | undefined {
  const route: Route = { real: '/', isDirectory: true, links: [] };
  const ahead = path.split('/');
  try {
    for (let part = ahead.shift(); part !== undefined; part = ahead.shift()) {
      const next = join(route.real, part);
      const stats = lstatSync(next, { throwIfNoEntry: false });
      if (!stats || route.links.length > MAX_LINKS) return undefined;
      if (stats.isSymbolicLink()) {
        const target = readlinkSync(next);
        route.links.push({ path: next, target });
        ahead.unshift(...target.split('/'));
        if (isAbsolute(target)) route.real = '/';
      } else {
        route.real = next;
        route.isDirectory = stats.isDirectory();
      }
    }
  } catch {
    return undefined;
  }
  return route;
}

export function realPaths(paths: string[]): string[] {
  return paths.flatMap((path) => routeTo(path)?.real ?? []);
}
