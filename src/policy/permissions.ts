// The one permission engine: whether an action is allowed, asked about or denied.
import { normalize } from 'node:path';
import { MeshError } from '../base/errors.ts';
import { PERMISSION_MODES, type PermissionMode } from '../config/modes.ts';
import { type Action, type Effect, type FileUse, UNKNOWN } from './action.ts';
import { absolute, type Inspect, inspectDisk } from './paths.ts';
import { type Layout, type Place, Places } from './places.ts';
import { matchesPath, matchesText, matchesUrl, parseRule, type Rule } from './rules.ts';
import { effectsOfCommand } from './shell/script.ts';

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

/** One effect, with what must be true for it to pass unasked. */
interface Finding {
  effect: Effect;
  place?: Place;
  /** The strictest mode that allows it. Only `plan` differs from the order: it allows what is `readOnly`. */
  freeFrom: PermissionMode;
  readOnly: boolean;
  reason: string;
  /** No mode and no broad pattern allows it. */
  risky?: boolean;
}

const rank = (mode: PermissionMode) => PERMISSION_MODES.indexOf(mode);

export function decide(action: Action, scope: Scope, inspect: Inspect = inspectDisk): Decision {
  const look = remembering(inspect);
  const places = new Places(scope, look);
  const findings = effectsOf(action, scope, look).map((effect) => examine(effect, action, places));
  const [allow, ask, deny] = [scope.rules.allow, scope.rules.ask, scope.rules.deny].map((list) => list.map(parseRule));
  const granted = scope.granted.map(parseRule);
  const exact = grantFor(action);
  const namesAll = (rule: Rule) =>
    rule.pattern === exact ||
    (action.kind === 'execute' && rule.kind === 'run' && rule.literal && rule.body === action.command.trim());
  const restricting = (finding: Finding, rules: Rule[] = []) =>
    rules.find((rule) => namesAll(rule) || restricts(rule, finding, places));
  const permitted = (finding: Finding, rules: Rule[] = []) =>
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
  const exact = (...subject: (string | undefined)[]) =>
    `exact:${JSON.stringify([action.kind, ...subject.filter((part) => part !== undefined)])}`;
  if (action.kind === 'execute') return exact(action.command, action.cwd);
  if (action.kind === 'fetch') return exact(action.url);
  return action.kind === 'other' ? exact(action.name) : exact(...action.paths.toSorted());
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

function effectsOf(action: Action, scope: Scope, inspect: Inspect): Effect[] {
  const locate = (path: string) =>
    absolute(
      path.replace(/^~(?=\/|$)/, () => scope.agentHome),
      scope.cwd,
    );
  switch (action.kind) {
    case 'execute':
      return effectsOfCommand(action.command, { ...scope, cwd: locate(action.cwd ?? scope.cwd), inspect });
    case 'fetch':
      return [{ kind: 'fetch', url: action.url ?? '' }];
    case 'other':
      return [
        { kind: 'tool', name: action.name },
        ...(action.doubt ? [{ kind: 'risk', reason: action.doubt } as const] : []),
      ];
    default: {
      // A tool that is given a directory to read may search all of it.
      const kind = action.kind === 'read' ? 'search' : action.kind;
      return (action.paths.length > 0 ? action.paths : [UNKNOWN]).map((path) => ({ kind, path: locate(path) }));
    }
  }
}

function examine(effect: Effect, action: Action, places: Places): Finding {
  switch (effect.kind) {
    case 'risk':
      return { effect, freeFrom: 'auto', readOnly: false, risky: true, reason: effect.reason };
    case 'fetch':
      return { effect, freeFrom: 'auto', readOnly: true, reason: 'uses the network' };
    case 'tool':
      return { effect, freeFrom: 'auto', readOnly: false, reason: 'uses a tool' };
    case 'run': {
      const freeFrom = ({ neutral: 'ask', 'read-only': 'accept-edits', other: 'auto' } as const)[effect.nature];
      return { effect, freeFrom, readOnly: effect.nature !== 'other', reason: 'runs a command' };
    }
    default:
      return examineFile(effect, action, places.locate(effect));
  }
}

function examineFile(effect: FileUse, action: Action, place: Place): Finding {
  const readOnly = effect.kind !== 'edit' && effect.kind !== 'delete';
  const found = { effect, place, readOnly };
  // Commands need scratch files. An agent's own edit tool has no business there.
  const strays = !readOnly && place.zone === 'temporary' && action.kind !== 'execute';
  const risk = place.risk ?? (strays ? 'writes outside the workspace' : undefined);
  if (risk) return { ...found, freeFrom: 'auto', risky: true, reason: risk };
  const verb = readOnly ? 'reads' : `${effect.kind}s`;
  if (place.zone !== 'tree' && effect.kind !== 'mention' && effect.kind !== 'workdir') {
    const where = place.real === UNKNOWN ? 'a path that is known only when it runs' : 'outside the workspace';
    return { ...found, freeFrom: 'auto', reason: `${verb} ${where}` };
  }
  return { ...found, freeFrom: readOnly ? 'ask' : 'accept-edits', reason: `${verb} a file` };
}

const RULES_FOR: Record<FileUse['kind'], Rule['kind'][]> = {
  workdir: [],
  mention: ['read'],
  read: ['read'],
  search: ['read'],
  edit: ['edit'],
  delete: ['edit', 'delete'],
};

/** An `ask` or `deny` rule matches any spelling of a command, and a path by its name as well as its target. */
function restricts(rule: Rule, { effect, place }: Finding, places: Places): boolean {
  if (effect.kind === 'run') {
    return rule.kind === 'run' && [effect.text, ...effect.aliases].some((text) => matchesText(rule, text));
  }
  if (effect.kind === 'risk') return rule.kind === 'run' && rule.body === '*';
  if (effect.kind === 'fetch') return rule.kind === 'fetch' && (effect.url === '' || matchesUrl(rule, effect.url));
  if (effect.kind === 'tool') return rule.kind === 'tool' && matchesText(rule, effect.name);
  return (
    RULES_FOR[effect.kind].includes(rule.kind) &&
    [place?.real ?? UNKNOWN, normalize(effect.path)].some((path) =>
      matchesPath(rule, path, places.root, places.homes, true),
    )
  );
}

/** An `allow` rule or a grant matches a command only as it is written, and a path only by its target. */
function permits(rule: Rule, { effect, place, risky }: Finding, places: Places): boolean {
  if (effect.kind === 'risk') return false;
  if (effect.kind === 'run') return rule.kind === 'run' && matchesText(rule, effect.text);
  if (effect.kind === 'fetch') return rule.kind === 'fetch' && matchesUrl(rule, effect.url);
  if (effect.kind === 'tool') return rule.kind === 'tool' && matchesText(rule, effect.name);
  if (rule.kind === 'run') return !risky && effect.by !== undefined && matchesText(rule, effect.by.text);
  if (!place || !RULES_FOR[effect.kind].includes(rule.kind)) return false;
  const matches = (path: string) => matchesPath(rule, path, places.root, places.homes, false);
  // A risk is lifted only by a rule that names the very file, not a directory above it.
  return (
    matches(place.real) &&
    (!risky || (rule.literal && rule.kind === RULES_FOR[effect.kind].at(-1) && !matches(normalize(`${place.real}/..`))))
  );
}
