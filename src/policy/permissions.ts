// The one permission engine: whether an action is allowed, asked about or denied.
import { MeshError } from '../base/errors.ts';
import { PERMISSION_MODES, type PermissionMode } from '../config/modes.ts';
import type { Action } from './action.ts';
import { type Finding, findingsOf } from './findings.ts';
import { permits, restricts } from './matching.ts';
import { type Inspect, inspectDisk } from './paths.ts';
import { type Layout, Places } from './places.ts';
import { parseRule, type Rule } from './rules.ts';

export interface Scope extends Layout {
  mode: PermissionMode;
  rules: { allow: string[]; ask: string[]; deny: string[] };
  /** Patterns that the person approved for the rest of this task. */
  granted: string[];
  cwd: string;
}

export interface Decision {
  outcome: 'allow' | 'ask' | 'deny';
  /** A few words for the person. */
  reason: string;
}

const rank = (mode: PermissionMode) => PERMISSION_MODES.indexOf(mode);

export function decide(action: Action, scope: Scope, inspect: Inspect = inspectDisk): Decision {
  const places = new Places(scope, remembering(inspect));
  const findings = findingsOf(action, scope.cwd, places);
  const allow = scope.rules.allow.map(parseRule);
  const ask = scope.rules.ask.map(parseRule);
  const deny = scope.rules.deny.map(parseRule);
  const granted = scope.granted.map(parseRule);
  const exact = grantFor(action);
  const command = action.kind === 'execute' ? action.command.trim() : undefined;
  const namesAll = (rule: Rule) =>
    rule.pattern === exact || (rule.kind === 'run' && rule.literal && rule.body === command);
  const restricting = (finding: Finding, rules: Rule[]) =>
    rules.find((rule) => namesAll(rule) || restricts(rule, finding, places));
  const permitted = (finding: Finding, rules: Rule[]) =>
    rules.some((rule) => namesAll(rule) || permits(rule, finding, places));

  for (const finding of findings) {
    if (finding.place?.zone === 'node') return { outcome: 'deny', reason: "touches the node's own data" };
    const rule = restricting(finding, deny);
    if (rule) return { outcome: 'deny', reason: `denied by the rule "${rule.pattern}"` };
  }
  if (scope.mode === 'plan' && findings.some((finding) => !finding.readOnly)) {
    return { outcome: 'deny', reason: 'plan mode only reads' };
  }

  let reason = `allowed in ${scope.mode} mode`;
  // Risks come first, so that the person is given the gravest reason.
  for (const finding of findings.toSorted((a, b) => gravity(b) - gravity(a))) {
    const rule = restricting(finding, ask);
    const mode = scope.mode === 'plan' ? 'accept-edits' : scope.mode;
    if (!rule && !finding.risky && rank(mode) >= rank(finding.freeFrom)) continue;
    if (permitted(finding, granted)) reason = 'approved for this task';
    else if (rule && !finding.risky) return { outcome: 'ask', reason: `the rule "${rule.pattern}" asks` };
    else if (!rule && permitted(finding, allow)) reason = 'allowed by a rule';
    else return { outcome: 'ask', reason: finding.reason };
  }
  return { outcome: 'allow', reason };
}

const gravity = ({ risky, effect }: Finding) => Number(risky === true) + Number(effect.kind === 'risk');

/** The pattern that matches this very question, and no other. */
export function grantFor(action: Action): string {
  const exact = (subject: unknown[]) =>
    `exact:${JSON.stringify([action.kind, ...subject.filter((part) => part !== undefined)])}`;
  if (action.kind === 'execute') return exact([action.command, action.cwd]);
  if (action.kind === 'fetch') return exact([action.url]);
  if (action.kind === 'other') return exact([action.name, action.input]);
  return exact([...action.paths.toSorted(), action.removed?.length ? action.removed.toSorted() : undefined]);
}

/**
 * The mode in which a task runs. Without a sandbox only `max_permissions` can open `auto`: a configured
 * `permissions: auto` is lowered, so that a sandbox which stops working does not leave an agent running free.
 */
export function capMode(
  asked: PermissionMode | undefined,
  agent: { permissions: PermissionMode; max_permissions?: PermissionMode | undefined },
  sandboxed: boolean,
): PermissionMode {
  const cap = agent.max_permissions ?? (sandboxed ? 'auto' : 'accept-edits');
  const mode = asked ?? agent.permissions;
  if (rank(mode) <= rank(cap)) return mode;
  if (!asked) return cap;
  const why = agent.max_permissions ? '' : ' because it has no sandbox';
  throw new MeshError(
    'forbidden',
    `this agent may run in at most ${cap} mode${why}, not ${asked}; raise its max_permissions in the executor's config`,
  );
}

function remembering(inspect: Inspect): Inspect {
  const seen = new Map<string, ReturnType<Inspect>>();
  return (path) => (seen.has(path) ? seen : seen.set(path, inspect(path))).get(path);
}
