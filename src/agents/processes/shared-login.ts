// An agent gets a copy of the user's login. A refresh spends the old token, so each side must get the other's new one.
// A bind mount would not do: most agents replace the file, and do not write into it.
import { hash } from 'node:crypto';
import { existsSync, realpathSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import * as z from 'zod';
import { atGuardedPath, readPlainFile, replaceFile } from './guarded-directory.ts';

const fields = z.record(z.string(), z.unknown());

function keepsEveryValue(before: unknown, after: unknown): boolean {
  if (typeof before === 'string') return typeof after === 'string' && (after !== '' || before === '');
  if (!fields.safeParse(before).success) return true;
  const next = fields.safeParse(after).data;
  // A refresh may drop or add a detail such as a scope, but never a token.
  const matters = ([name, value]: [string, unknown]): boolean =>
    typeof value === 'object' || /access|refresh|key/i.test(name);
  const kept = Object.entries(fields.parse(before)).filter(matters);
  return next !== undefined && kept.every(([name, value]) => keepsEveryValue(value, next[name]));
}

/** A refresh changes values. It does not sign out, and adds no section, such as a provider that supplies config. */
function isRefresh(before: string, after: string): boolean {
  try {
    const [old, next] = [fields.parse(JSON.parse(before)), fields.parse(JSON.parse(after))];
    const addsSection = Object.entries(next).some(([name, value]) => value instanceof Object && !old[name]);
    return !addsSection && keepsEveryValue(old, next);
  } catch {
    return false;
  }
}

const digestOf = (text: string): string => hash('sha256', text);

/** `records` is a directory out of the agent's reach, where the last login that both sides had is noted. */
export function syncLogin(login: string, userHome: string, privateHome: string, records: string): void {
  const record = join(records, `login-${digestOf(login).slice(0, 16)}`);
  const agreed = readPlainFile(record)?.text;
  const userFile = existsSync(join(userHome, login)) ? realpathSync(join(userHome, login)) : undefined;
  if (!userFile && !agreed) return;
  atGuardedPath(privateHome, login, (copy) => {
    const users = userFile && readPlainFile(userFile);
    if (!users) {
      for (const path of [copy, record]) rmSync(path, { force: true });
      return;
    }
    const agents = readPlainFile(copy);
    let current = users.text;
    if (agents?.text !== current) {
      const userChanged = digestOf(current) !== agreed;
      if (agents && !userChanged) {
        // It may be half written, so it is left for the next look.
        if (!isRefresh(current, agents.text) && Date.now() - agents.changed < 1000) return;
        if (isRefresh(current, agents.text)) current = agents.text;
      }
      replaceFile(current === users.text ? copy : userFile, current);
    }
    if (digestOf(current) !== agreed) replaceFile(record, digestOf(current));
  });
}
