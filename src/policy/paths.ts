// Real paths, and how one path lies to another.
import { lstatSync, readlinkSync } from 'node:fs';
import { join } from 'node:path';
import { UNKNOWN, WILDCARD } from './action.ts';

/** All that a decision learns from the disk: what is at a path, without following a link at its end. */
export type Inspect = (path: string) => { link: string } | 'directory' | undefined;

export const inspectDisk: Inspect = (path) => {
  try {
    const entry = lstatSync(path, { throwIfNoEntry: false });
    if (entry?.isSymbolicLink()) return { link: readlinkSync(path) };
    return entry?.isDirectory() ? 'directory' : undefined;
  } catch {
    // What the node cannot look into, the agent cannot pass through either.
    return undefined;
  }
};

// Linux's own limits. Past them the kernel refuses the path.
export const MAX_LINKS = 40;
export const MAX_PATH = 4096;

/** Unlike `path.resolve` this keeps `..`, whose meaning depends on the links before it. */
export function absolute(path: string, cwd: string): string {
  return path.startsWith('/') || path.startsWith(UNKNOWN) ? path : `${cwd}/${path}`;
}

/** Where the kernel would end up, also for a file that is not there yet. UNKNOWN if the links never end. */
export function realPath(path: string, inspect: Inspect): string {
  if (path.length > MAX_PATH) return UNKNOWN;
  const pending = path.split('/').reverse();
  let reached: string[] = [];
  // How many of those are directories. Nothing can lie below anything else, so the disk is not asked.
  let solid = 0;
  let links = 0;
  for (let name = pending.pop(); name !== undefined; name = pending.pop()) {
    if (name === '..') reached.pop();
    solid = Math.min(solid, reached.length);
    if (name === '' || name === '.' || name === '..') continue;
    reached.push(name);
    // Links in /proc would be read for the node's process, not for the agent's.
    const inProc = reached[0] === 'proc';
    if (name.includes(UNKNOWN) || (inProc && reached.length > 2))
      return `/${[...reached, ...pending.reverse()].join('/')}`;
    const entry = inProc || solid < reached.length - 1 ? undefined : inspect(`/${reached.join('/')}`);
    if (entry === 'directory') solid++;
    if (typeof entry !== 'object') continue;
    if (++links > MAX_LINKS) return UNKNOWN;
    reached = entry.link.startsWith('/') ? [] : reached.slice(0, -1);
    pending.push(...entry.link.split('/').reverse());
  }
  return `/${reached.join('/')}`;
}

/** What removing `path` removes: a link at its end, not the link's target. */
export function realEntry(path: string, inspect: Inspect): string {
  const cut = path.lastIndexOf('/') + 1;
  if (path.includes(UNKNOWN) || path.length > MAX_PATH) return realPath(path, inspect);
  return join(realPath(path.slice(0, cut), inspect), path.slice(cut) || '.');
}

/** By whole components: `/a/bc` is not within `/a/b`. A directory is within itself. */
export function isWithin(path: string, directory: string): boolean {
  return path === directory || path.startsWith(directory === '/' ? '/' : `${directory}/`);
}

/** Whether `text` is these pieces in order, with anything between them. It never backtracks. */
export function fitsPieces(pieces: string[], text: string): boolean {
  const [first = '', ...middle] = pieces;
  const last = middle.pop();
  if (last === undefined) return text === first;
  if (!text.startsWith(first)) return false;
  let at = first.length;
  for (const piece of middle) {
    const found = text.indexOf(piece, at);
    if (found < 0) return false;
    at = found + piece.length;
  }
  return at <= text.length - last.length && text.endsWith(last);
}

/** Whether a component, which may hold wildcards, can be `name`. Case is ignored, as macOS ignores it. */
export function mayName(component: string, name: string): boolean {
  if (component.startsWith(WILDCARD) && name.startsWith('.')) return false;
  return fitsPieces(component.toLowerCase().replaceAll(UNKNOWN, WILDCARD).split(WILDCARD), name.toLowerCase());
}

/** Whether `path`, which may hold wildcards, can be at or `inside` a guarded place, or a directory `above` it. */
export function approach(path: string, place: string): 'inside' | 'above' | undefined {
  // Most paths part from the place before any wildcard, and a long command line asks this very often.
  const [start, whole] = [path.slice(0, place.length + 1).toLowerCase(), place.toLowerCase()];
  if (!start.includes(WILDCARD) && !start.includes(UNKNOWN)) {
    if (isWithin(start, whole)) return 'inside';
    return isWithin(whole, start) ? 'above' : undefined;
  }
  const names = place.split('/').filter(Boolean);
  const components = path.split('/', names.length + 1).filter(Boolean);
  if (!components.every((component, index) => mayName(component, names[index] ?? ''))) return undefined;
  return components.length < names.length ? 'above' : 'inside';
}
