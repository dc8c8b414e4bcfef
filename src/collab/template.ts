const PLACEHOLDER = /\{\{ *([A-Za-z_]\w*) *\}\}/g;

export function placeholdersIn(template: string): { name: string; at: number }[] {
  return [...template.matchAll(PLACEHOLDER)].map(({ 1: name = '', index: at }) => ({ name, at }));
}

/** Other tools' ways to name a value, such as `{{steps.a.output}}` or `{{a | trim}}`, each with its first name. */
export function lookalikesIn(template: string): { text: string; name: string }[] {
  const found = template.matchAll(/(?<!\$)\{\{ *([A-Za-z_]\w*)(?:[.[]| *\|)[^{}\n]*\}\}/g);
  return [...found].map(([text, name = '']) => ({ text, name }));
}

/** In one pass, so that a value which looks like a placeholder stays text. */
export function substitute(template: string, lookUp: (name: string, at: number) => string): string {
  return template.replace(PLACEHOLDER, (_, name, at) => lookUp(name, at));
}
