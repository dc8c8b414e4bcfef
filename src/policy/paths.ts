// Real paths, and how one path lies to another.
import { lstatSync, readlinkSync } from 'node:fs';
import { dirname, join } from 'node:path';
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
const MAX_LINKS = 40;
export const MAX_PATH = 4096;

/** Unlike `path.resolve` this keeps `..`, whose meaning depends on the links before it. */
export function absolute(path: string, cwd: string): string {
  return path.startsWith('/') || path.startsWith(UNKNOWN) ? path : `${cwd}/${path}`;
}

/** Where the kernel would end up, also for a file that is not there yet. UNKNOWN if the links never end. */
export function realPath(path: string, inspect: Inspect): string {
  if (path.length > MAX_PATH) return UNKNOWN;
  const pending = path.split('/').reverse();
  let reached = '/';
  let links = 0;
  for (let name = pending.pop(); name !== undefined; name = pending.pop()) {
    if (name === '' || name === '.') continue;
    const next = name === '..' ? dirname(reached) : `${reached === '/' ? '' : reached}/${name}`;
    // Links in /proc would be read for the node's process, not for the agent's.
    if (name.includes(UNKNOWN) || /^\/proc\/[^/]+\/./.test(next)) return [next, ...pending.reverse()].join('/');
    const entry = next.startsWith('/proc/') ? undefined : inspect(next);
    if (typeof entry !== 'object') reached = next;
    else if (++links > MAX_LINKS) return UNKNOWN;
    else {
      if (entry.link.startsWith('/')) reached = '/';
      pending.push(...entry.link.split('/').reverse());
    }
  }
  return reached;
}

/** What removing `path` removes: a link at its end, not the link's target. */
export function realEntry(path: string, inspect: Inspect): string {
  const cut = path.lastIndexOf('/') + 1;
  if (path.includes(UNKNOWN)) return realPath(path, inspect);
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
  const [components, names] = [path.split('/').filter(Boolean), place.split('/').filter(Boolean)];
  const agrees = names.slice(0, components.length).every((name, index) => mayName(components[index] ?? '', name));
  if (!agrees) return undefined;
  return components.length < names.length ? 'above' : 'inside';
}
