import type { Log } from './log.ts';

export interface Problem {
  code: string;
  severity: 'notice' | 'warning';
  /** What is wrong, and the fix. */
  message: string;
}

/** What is wrong with the node right now. One list feeds `status` and the log. */
export class Health {
  readonly #problems = new Map<string, Problem>();

  constructor(private readonly log: Log) {}

  report(problem: Problem): void {
    if (this.#problems.get(problem.code)?.message === problem.message) return;
    this.#problems.set(problem.code, problem);
    this.log[problem.severity === 'notice' ? 'info' : 'warn']({ code: problem.code }, problem.message);
  }

  clear(code: string): void {
    this.#problems.delete(code);
  }

  list(): Problem[] {
    return [...this.#problems.values()];
  }
}
