import { hash, randomBytes, timingSafeEqual } from 'node:crypto';

const MASK = '[redacted]';
// Shorter values, such as "true" or "1", would mask ordinary words.
const SHORTEST_SECRET = 8;
const VENDOR_KEYS =
  /\b(?:sk-[\w-]{20,}|gh[pousr]_\w{30,}|github_pat_\w{30,}|AKIA[0-9A-Z]{16}|AIza[\w-]{35}|xox[a-z]-[\w-]{10,})/g;
const SECRET_NAME = /TOKEN|SECRET|PASSWORD|PASSWD|CREDENTIAL|(?:^|_)KEY$/i;

export function newToken(): string {
  return randomBytes(32).toString('hex');
}

export function sameSecret(given: string, expected: string): boolean {
  const digest = (text: string): Buffer => hash('sha256', text, 'buffer');
  return timingSafeEqual(digest(given), digest(expected));
}

/** The values that must never be shown or logged. */
export class Secrets {
  /** The longest first, so that one that holds another is masked whole. */
  #values: string[] = [];

  add(value: string): void {
    if (value.length < SHORTEST_SECRET || this.#values.includes(value)) return;
    const all = new Set([...this.#values, value, JSON.stringify(value).slice(1, -1)]);
    this.#values = [...all].sort((a, b) => b.length - a.length);
  }

  addFrom(environment: Record<string, string | undefined>): void {
    for (const [name, value] of Object.entries(environment)) if (value && SECRET_NAME.test(name)) this.add(value);
  }

  mask(text: string): string {
    let masked = text;
    for (const value of this.#values) masked = masked.replaceAll(value, MASK);
    return masked.replace(VENDOR_KEYS, MASK);
  }
}
