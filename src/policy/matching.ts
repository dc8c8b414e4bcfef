// Whether a rule applies to an effect. In doubt, a rule that restricts does and a rule that permits does not.
import { dirname, normalize } from 'node:path';
import { type FileUse, UNKNOWN } from './action.ts';
import type { Finding } from './findings.ts';
import { approach } from './paths.ts';
import type { Places } from './places.ts';
import { anchorsOf, matchesPath, matchesText, matchesUrl, type Rule } from './rules.ts';

const RULES_FOR: Record<FileUse['kind'], Rule['kind'][]> = {
  workdir: [],
  mention: ['read'],
  read: ['read'],
  search: ['read'],
  edit: ['edit'],
  delete: ['edit', 'delete'],
};

/** An `ask` or `deny` rule matches any spelling of a command, and a path by its name as well as its target. */
export function restricts(rule: Rule, { effect, place }: Finding, places: Places): boolean {
  if (effect.kind === 'run') {
    return rule.kind === 'run' && [effect.text, ...effect.aliases].some((text) => matchesText(rule, text));
  }
  if (effect.kind === 'risk') return false;
  if (effect.kind === 'fetch')
    return rule.kind === 'fetch' && (!URL.canParse(effect.url) || matchesUrl(rule, effect.url));
  if (effect.kind === 'tool') return rule.kind === 'tool' && matchesText(rule, effect.name);
  if (!RULES_FOR[effect.kind].includes(rule.kind)) return false;
  return [place?.real ?? UNKNOWN, normalize(effect.path)].some((path) => {
    // A wildcard may expand to the file that the rule names, and deleting a directory deletes what is in it.
    const reaches = (anchor: string) => {
      const how = approach(path, anchor);
      return how === 'above' ? effect.kind === 'delete' : how === 'inside' && rule.literal;
    };
    return matchesPath(rule, path, places, true) || (path.startsWith('/') && anchorsOf(rule, places).some(reaches));
  });
}

/** An `allow` rule or a grant matches a command only as it is written, and a path only by its target. */
export function permits(rule: Rule, { effect, place, risky }: Finding, places: Places): boolean {
  if (effect.kind === 'risk') return false;
  if (effect.kind === 'run') return rule.kind === 'run' && matchesText(rule, effect.text);
  if (effect.kind === 'fetch') return rule.kind === 'fetch' && matchesUrl(rule, effect.url);
  if (effect.kind === 'tool') return rule.kind === 'tool' && matchesText(rule, effect.name);
  if (rule.kind === 'run') return !risky && effect.by !== undefined && matchesText(rule, effect.by.text);
  if (!place || !RULES_FOR[effect.kind].includes(rule.kind) || !matchesPath(rule, place.real, places, false))
    return false;
  if (!risky) return true;
  // A risk is lifted only by a rule that names the very file and the very use, not a directory above it.
  const sameUse = rule.kind === RULES_FOR[effect.kind].at(-1);
  return rule.literal && sameUse && !matchesPath(rule, dirname(place.real), places, false);
}
