import { shellWord } from '../base/text.ts';

const PLACEHOLDER = /\{\{ *([A-Za-z_]\w*) *\}\}/g;

export function namesIn(template: string): string[] {
  return [...template.matchAll(PLACEHOLDER)].map(([, name = '']) => name);
}

/** Other tools' ways to name a value, such as `{{steps.a.output}}` or `{{a | trim}}`, each with its first name. */
export function lookalikesIn(template: string): { text: string; name: string }[] {
  const found = template.matchAll(/(?<!\$)\{\{ *([A-Za-z_]\w*)(?:[.[]| *\|)[^{}\n]*\}\}/g);
  return [...found].map(([text, name = '']) => ({ text, name }));
}

/** In one pass, so that a value which looks like a placeholder stays text. */
export function substitute(template: string, lookUp: (name: string) => string): string {
  return template.replace(PLACEHOLDER, (_, name) => lookUp(name));
}

/**
 * A step's prompt. The person's variables go in as they are. In a shell command an agent's output goes by way of a
 * shell variable, so that it can never be run, whatever quotes stand around its place.
 */
export function promptFrom(
  template: string,
  variables: Record<string, string>,
  outputs: Map<string, string>,
  isShell: boolean,
): string {
  const assignments = new Set<string>();
  const prompt = substitute(template, (name) => {
    const output = outputs.get(name);
    if (output === undefined) return variables[name] ?? '';
    if (!isShell) return output;
    assignments.add(`output_${name}=${shellWord(output)}\n`);
    return `"\${output_${name}}"`;
  });
  return [...assignments, prompt].join('');
}
