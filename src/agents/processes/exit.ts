import type { Child } from './child.ts';

const TAIL_CHARS = 2000;

/** The end of a process's standard error, which usually says why it died. */
export class Tail {
  text = '';

  /** Returns `text`, for whoever else wants it. */
  add(text: string): string {
    this.text = (this.text + text).slice(-TAIL_CHARS);
    return text;
  }
}

export function describeExit(name: string, { code, signal }: Awaited<Child['exited']>, stderr: Tail): string {
  const how = signal ? `was killed by ${signal}` : `exited with code ${code}`;
  return stderr.text.trim() ? `${name} ${how}: ${stderr.text.trim()}` : `${name} ${how}.`;
}
