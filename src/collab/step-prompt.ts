// The person's variables go into a prompt as they are. An agent's output goes into a shell command only as a value.
import { forEachChild, parse, type SyntaxNode } from 'unbash';
import { MeshError } from '../base/errors.ts';
import { shellWord } from '../base/text.ts';
import { placeholdersIn, substitute } from './template.ts';

export interface Values {
  variables: Record<string, string>;
  /** By the id of a step or a group. */
  outputs: Map<string, string>;
}

/** In `literal` quotes a shell expands nothing. */
type Quoting = 'none' | 'double' | 'literal';

const QUOTING: Partial<Record<SyntaxNode['type'], Quoting>> = {
  Script: 'none',
  DoubleQuoted: 'double',
  SingleQuoted: 'literal',
  AnsiCQuoted: 'literal',
};

/** Gives the innermost quotes around a position in `command`. */
export function quotingIn(command: string): (at: number) => Quoting {
  const spans: { pos: number; end: number; quoting: Quoting }[] = [];
  const visit = (node: SyntaxNode): void => {
    const quoting = QUOTING[node.type];
    if (quoting) spans.push({ pos: node.pos, end: node.end, quoting });
    if (node.type === 'HereDoc')
      spans.push({ pos: node.body.pos, end: node.body.end, quoting: node.delimiter?.quoted ? 'literal' : 'double' });
    forEachChild(node, visit);
  };
  visit(parse(command));
  return (at) => spans.findLast(({ pos, end }) => pos <= at && at < end)?.quoting ?? 'none';
}

const textFor = (name: string, { variables, outputs }: Values): string => outputs.get(name) ?? variables[name] ?? '';

/** An output goes by way of a shell variable, so it is one word that this shell never runs. */
function commandFrom(template: string, values: Values): string {
  let quotingAt: ((at: number) => Quoting) | undefined;
  const assignments = new Set<string>();
  const command = substitute(template, (name, at) => {
    if (!values.outputs.has(name)) return textFor(name, values);
    assignments.add(`output_${name}=${shellWord(textFor(name, values))}\n`);
    quotingAt ??= quotingIn(template);
    return quotingAt(at) === 'double' ? `\${output_${name}}` : `"\${output_${name}}"`;
  });
  return [...assignments, command].join('');
}

/** `most` bounds it as a request would be, since a few placeholders can repeat a long reply many times over. */
export function promptFrom(template: string, values: Values, isShell: boolean, most: number): string {
  const length = placeholdersIn(template).reduce((sum, { name }) => sum + textFor(name, values).length, 0);
  if (length > most)
    throw new MeshError('too_large', `A step's prompt would be over ${most} characters (limits.request_body).`);
  return isShell ? commandFrom(template, values) : substitute(template, (name) => textFor(name, values));
}
