import type { Log } from './log.ts';

export interface Problem {
  code: string;
  severity: 'notice' | 'warning';
  /** What is wrong, and the fix. */
  message: string;
}

export const warning = (code: string, message: string): Problem => ({ code, severity: 'warning', message });
export const notice = (code: string, message: string): Problem => ({ code, severity: 'notice', message });

export const RESTART = '`a2a-mesh down`, then `a2a-mesh up --detach` or `a2a-mesh service install`';

export const outdated = (running: string, but: string): Problem =>
  notice('outdated', `This node runs a2a-mesh ${running}, but ${but}. Restart it: ${RESTART}.`);

/** What is wrong with the node right now. One list feeds `status`, `doctor`, the dashboard and the log. */
export class Health {
  readonly #problems = new Map<string, Problem>();
  readonly #checks: (() => Problem[])[] = [];

  constructor(private readonly log: Log) {}

  report(problem: Problem): void {
    if (this.#problems.get(problem.code)?.message === problem.message) return;
    this.#problems.set(problem.code, problem);
    this.log[problem.severity === 'notice' ? 'info' : 'warn']({ code: problem.code }, problem.message);
  }

  clear(code: string): void {
    this.#problems.delete(code);
  }

  /** Clears every problem of these kinds. A code is its kind, then a colon and its subject if it has one. */
  clearKinds(...kinds: string[]): void {
    for (const code of this.#problems.keys()) if (kinds.includes(code.split(':')[0] ?? '')) this.clear(code);
  }

  /** For what costs so little that it is checked at each `list`. A reported problem with the same code wins. */
  watch(check: () => Problem[]): void {
    this.#checks.push(check);
  }

  /** Warnings first. */
  list(): Problem[] {
    const seen = this.#checks.flatMap((check) => check()).filter(({ code }) => !this.#problems.has(code));
    return [...this.#problems.values(), ...seen].sort(
      (a, b) => Number(a.severity === 'notice') - Number(b.severity === 'notice'),
    );
  }
}
