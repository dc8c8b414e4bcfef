import { createHmac } from 'node:crypto';
import * as z from 'zod';
import { MeshError } from '../../base/errors.ts';
import { newToken } from '../../base/secrets.ts';
import { openStateFile } from '../../store/state-file.ts';

const MINUTE_MS = 60_000;
export const LIVES = { code: 2 * MINUTE_MS, idle: 12 * 60 * MINUTE_MS, absolute: 7 * 24 * 60 * MINUTE_MS };
// Noting each use would sync the disk for every request.
const NOTE_USE_EVERY_MS = 5 * MINUTE_MS;

export const SIGN_IN_ROUTE = '/api/sign-in';
/** All that a sign-in opens. It reads no token, and makes no code that would let it outlive itself. */
const OPEN_TO_PAGES = new Set([
  ...['/api/feed', '/api/search', '/api/workspaces', '/api/heartbeats', '/admin/fs-audit'],
  ...['/api/tasks', '/api/approvals/:id', '/api/invite', '/api/sign-out'],
  ...['outline', 'events', 'diff', 'cancel', 'apply', 'undo'].map((action) => `/api/tasks/:id/${action}`),
]);

const fileSchema = z.object({ signIns: z.record(z.string(), z.object({ since: z.number(), used: z.number() })) });
type Stored = z.infer<typeof fileSchema>;

/** The dashboard's one-time codes, and the sign-ins that they are swapped for. Sign-ins outlast a restart. */
export class SignIns {
  readonly #codes = new Map<string, { ends: number; isExposed: boolean }>();
  readonly #file: { data: Stored; write(): void };

  constructor(
    path: string,
    private readonly operatorToken: () => string,
    private readonly now: () => number = Date.now,
  ) {
    this.#file = openStateFile(path, 1, fileSchema, () => ({ signIns: {} }));
  }

  /** An exposed code is one that other users of the machine may see. */
  issueCode(isExposed = false): string {
    for (const [digest, { ends }] of this.#codes) if (ends <= this.now()) this.#codes.delete(digest);
    const code = newToken();
    this.#codes.set(this.#digest(code), { ends: this.now() + LIVES.code, isExposed });
    return code;
  }

  isExposed(code: string): boolean {
    return this.#codes.get(this.#digest(code))?.isExposed ?? false;
  }

  /** Whether `bearer` is a code or a sign-in that opens `route`. */
  admits(bearer: string, route = ''): boolean {
    if (route === SIGN_IN_ROUTE) return (this.#codes.get(this.#digest(bearer))?.ends ?? 0) > this.now();
    if (!this.renew(bearer)) return false;
    if (OPEN_TO_PAGES.has(route)) return true;
    throw new MeshError('forbidden', 'A dashboard sign-in cannot do this. Use the command line on the node.');
  }

  /** Spends a code that has been admitted, and returns the sign-in's token. */
  swap(code: string): string {
    this.#codes.delete(this.#digest(code));
    const [token, now] = [newToken(), this.now()];
    const alive = Object.entries(this.#file.data.signIns).filter(([, times]) => this.#isAlive(times));
    this.#save({ ...Object.fromEntries(alive), [this.#digest(token)]: { since: now, used: now } });
    return token;
  }

  /** Counts as a use. False if there is no such sign-in, or it has ended. */
  renew(token: string): boolean {
    const times = this.#file.data.signIns[this.#digest(token)];
    if (!times || !this.#isAlive(times)) return false;
    if (this.now() - times.used > NOTE_USE_EVERY_MS) {
      times.used = this.now();
      this.#file.write();
    }
    return true;
  }

  end(token: string): void {
    const { [this.#digest(token)]: _, ...others } = this.#file.data.signIns;
    this.#save(others);
  }

  endAll(): void {
    this.#codes.clear();
    this.#save({});
  }

  #isAlive({ since, used }: Stored['signIns'][string]): boolean {
    return this.now() < Math.min(since + LIVES.absolute, used + LIVES.idle);
  }

  /** Keyed by the operator token, so that changing that ends every sign-in. */
  #digest(secret: string): string {
    return createHmac('sha256', this.operatorToken()).update(secret).digest('hex');
  }

  #save(signIns: Stored['signIns']): void {
    this.#file.data.signIns = signIns;
    this.#file.write();
  }
}
