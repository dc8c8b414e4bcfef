// Breaks an action into its effects, and says of each how much freedom it needs.
import type { PermissionMode } from '../config/modes.ts';
import { type Action, type Effect, type FileUse, UNKNOWN } from './action.ts';
import { absolute } from './paths.ts';
import type { Place, Places } from './places.ts';
import { effectsOfCommand } from './shell/script.ts';

/** One effect, with what must be true for it to pass unasked. */
export interface Finding {
  effect: Effect;
  place?: Place;
  /** The strictest mode that allows it. `plan` is like `accept-edits` for what is `readOnly`, and denies the rest. */
  freeFrom: PermissionMode;
  readOnly: boolean;
  reason: string;
  /** No mode and no broad pattern allows it. */
  risky?: boolean;
}

/** Far more than any patch names, and few enough to judge at once. */
const MAX_PATHS = 2000;

export function findingsOf(action: Action, cwd: string, places: Places): Finding[] {
  const doubts: Effect[] = action.doubt ? [{ kind: 'risk', reason: action.doubt }] : [];
  return [...doubts, ...effectsOf(action, cwd, places)].map((effect) => examine(effect, action, places));
}

function effectsOf(action: Action, cwd: string, { layout, inspect }: Places): Effect[] {
  const locate = (path: string) =>
    absolute(
      path.replace(/^~(?=\/|$)/, () => layout.agentHome),
      cwd,
    );
  switch (action.kind) {
    case 'execute':
      return effectsOfCommand(action.command, { ...layout, cwd: locate(action.cwd ?? cwd), inspect });
    case 'fetch':
      return [{ kind: 'fetch', url: action.url ?? '' }];
    case 'other':
      return [{ kind: 'tool', name: action.name, inert: action.inert === true }];
    default: {
      const uses = (kind: FileUse['kind'], paths: string[]): Effect[] =>
        paths.slice(0, MAX_PATHS).map((path) => ({ kind, path: locate(path) }));
      return [
        // A tool that is given a directory to read may search all of it.
        ...uses(action.kind === 'read' ? 'search' : action.kind, action.paths.length > 0 ? action.paths : [UNKNOWN]),
        ...uses('delete', action.removed ?? []),
        ...(action.paths.length > MAX_PATHS
          ? [{ kind: 'risk', reason: 'names too many files to check' } as const]
          : []),
      ];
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
      return { effect, freeFrom: effect.inert ? 'ask' : 'auto', readOnly: effect.inert, reason: 'uses a tool' };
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
  const isGiven = place.zone === 'tree' || (readOnly && place.attached);
  if (!isGiven && effect.kind !== 'mention' && effect.kind !== 'workdir') {
    const where = place.real === UNKNOWN ? 'a path that is known only when it runs' : 'outside the workspace';
    return { ...found, freeFrom: 'auto', reason: `${verb} ${where}` };
  }
  return { ...found, freeFrom: readOnly ? 'ask' : 'accept-edits', reason: `${verb} a file` };
}
