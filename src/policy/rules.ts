// The patterns of `allow`, `ask` and `deny` rules and of grants, and what each matches.
import { isAbsolute, join, relative } from 'node:path';
import picomatch from 'picomatch';
import { MeshError } from '../base/errors.ts';
import { UNKNOWN, WILDCARD } from './action.ts';
import { fitsPieces, isWithin } from './paths.ts';

const KINDS = ['run', 'read', 'edit', 'delete', 'fetch', 'tool', 'exact'] as const;

export interface Rule {
  pattern: string;
  kind: (typeof KINDS)[number];
  body: string;
  /** It has no wildcard, so whoever wrote it knew just what it lets through. */
  literal: boolean;
}

export function parseRule(pattern: string): Rule {
  const refuse = (cause: string) => new MeshError('bad_request', `the pattern ${JSON.stringify(pattern)} ${cause}`);
  const [, prefix, rest = pattern] = /^\s*([A-Za-z]+):(.*)$/s.exec(pattern) ?? [];
  const kind = KINDS.find((known) => known === (prefix ?? 'run'));
  const body = rest.trim();
  if (!kind) throw refuse(`starts with an unknown kind; use a command, or one of ${KINDS.join(':, ')}:`);
  if (body === '') throw refuse('is empty; use * to match anything');
  if (body.includes(UNKNOWN) || body.includes(WILDCARD)) throw refuse('holds a control character');
  if (kind === 'run' && /^[A-Z]\w*\(.*\)$/s.test(body)) {
    throw refuse('is in another syntax; write a command, such as "git push*", or a path, such as "edit:src/**"');
  }
  if (kind === 'run' && body.includes('*') && /\s(&&|\|\|?)\s|;\s/.test(body)) {
    throw refuse('spans several commands, which are matched one at a time; write a pattern for each');
  }
  const isPath = kind === 'read' || kind === 'edit' || kind === 'delete';
  if (isPath && body.split('/').includes('..')) throw refuse('holds ".."; start a path outside the tree with / or ~/');
  if (isPath && body.startsWith('!')) throw refuse('is negated, which is not supported; use an ask or deny rule');
  if (isPath && body.length > 1024) throw refuse('is longer than 1024 characters');
  if (kind === 'exact' && !/^\[".*\]$/s.test(body)) throw refuse('is not one that `approve --for-task` made');
  return { pattern, kind, body, literal: isPath ? !picomatch.scan(body).isGlob : !body.includes('*') };
}

/** Throws `bad_request`, with the cause, for a malformed rule or grant. */
export function checkPattern(pattern: string): void {
  parseRule(pattern);
}

/** `*` is any text. A final ` *` also matches no arguments at all. */
export function matchesText({ body }: Rule, text: string): boolean {
  return fitsPieces(body.split('*'), text) || (body.endsWith(' *') && fitsPieces(body.slice(0, -2).split('*'), text));
}

/** A pattern with no `/` is matched against the host alone, so that no other part of a URL can imitate it. */
export function matchesUrl(rule: Rule, url: string): boolean {
  if (rule.body === '*') return true;
  const parsed = URL.parse(url);
  if (!parsed) return false;
  const { hostname, origin, pathname, search } = parsed;
  if (!rule.body.includes('/'))
    return matchesText({ ...rule, body: rule.body.toLowerCase() }, hostname.replace(/\.$/, ''));
  const [, site = '', rest = ''] = /^((?:[^/]*:\/\/)?[^/]*)(.*)$/s.exec(rule.body) ?? [];
  return (
    fitsPieces(site.toLowerCase().split('*'), site.includes('://') ? origin : hostname) &&
    fitsPieces((rest || '/').split('*'), pathname + search)
  );
}

interface Bases {
  root: string;
  homes: string[];
}

function basesOf({ body }: Rule, { root, homes }: Bases): string[] {
  return body === '~' || body.startsWith('~/') ? homes : [isAbsolute(body) ? '/' : root];
}

const globOf = ({ body }: Rule) =>
  body
    .replace(/^[~.](?=\/|$)/, '')
    .split('/')
    .filter(Boolean)
    .join('/') || '**';
const compiled = new WeakMap<Rule, (path: string) => boolean>();

/** A glob, relative to the tree unless it starts with `/` or `~/`. One that names a directory covers what is in it. */
export function matchesPath(rule: Rule, path: string, bases: Bases, ignoreCase: boolean): boolean {
  const glob = globOf(rule);
  // A rule sits in one list, so it is always matched with the same regard for case.
  const matches = compiled.getOrInsertComputed(rule, () =>
    picomatch([glob, `${glob}/**`], { dot: true, nocase: ignoreCase }),
  );
  return basesOf(rule, bases).some((base) => isWithin(path, base) && (glob === '**' || matches(relative(base, path))));
}

/** The fixed part of a path rule, before its first wildcard. */
export function anchorsOf(rule: Rule, bases: Bases): string[] {
  return basesOf(rule, bases).map((base) => join(base, picomatch.scan(globOf(rule)).base));
}
