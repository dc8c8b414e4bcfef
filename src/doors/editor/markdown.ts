// Editors render what they are sent as Markdown. Commands and file names must be shown as they are.

export function fenced(text: string): string {
  const longest = (text.match(/`+/g) ?? []).reduce((most, run) => Math.max(most, run.length), 2);
  const fence = '`'.repeat(longest + 1);
  return `${fence}\n${text}\n${fence}`;
}

/** Sets the node's words apart from the agent's. Code spans are kept. */
export function quoted(text: string): string {
  const escaped = text.replace(/`[^`\n]+`|[\\_*[\]<]/g, (match) => (match.length > 1 ? match : `\\${match}`));
  return `\n\n> ${escaped.replaceAll('\n', '  \n> ')}\n\n`;
}
