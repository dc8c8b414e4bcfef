// The corners of the shell's syntax in which data can become code.
import { forEachChild, type SyntaxNode } from 'unbash';
import type { Commands } from './commands.ts';
import { TOO_COMPLEX, UNREADABLE } from './risks.ts';

export function checkEvaluation(node: SyntaxNode, commands: Commands): void {
  if ('script' in node && !node.script) commands.risk(TOO_COMPLEX);
  if (node.type === 'CommandExpansion' && node.text.startsWith('${')) commands.risk(UNREADABLE);
  if (
    node.type === 'Unknown' ||
    (node.type === 'ParameterExpansion' && !/^[\w@*#?$!-]+$/.test(node.parameter)) ||
    (node.type === 'Transform' && node.operand.text === 'P')
  )
    commands.risk(UNREADABLE);
  if (isMisread(node)) commands.risk(UNREADABLE);
  // Bash evaluates a variable's text in these places, and that text may come from a file. Zsh runs code in globs.
  const evaluates =
    (node.type === 'ArithmeticWord' && !/^\d+$/.test(node.value)) ||
    node.type === 'ArithmeticCommandExpansion' ||
    node.type === 'Slice' ||
    node.type === 'ExtendedGlob' ||
    (node.type === 'Assignment' && (node.index !== undefined || node.value.type === 'ArrayValue')) ||
    (node.type === 'Default' && node.operator.endsWith('=')) ||
    (node.type === 'ParameterExpansion' && (node.prefix === '!' || node.index !== undefined)) ||
    ((node.type === 'TestBinary' || node.type === 'TestUnary') && /^-(eq|ne|[lg][te]|v)$/.test(node.operator));
  if (!evaluates) return;
  commands.run(['(( ))'], 'other');
  if (node.type === 'ArithmeticWord' && !node.parts?.some((part) => part.type === 'CommandExpansion'))
    commands.checkSubscript(node.value);
  forEachChild(node, (child) => {
    if (child.type === 'Word') commands.checkSubscript(child.value);
  });
}

/** Where bash runs a substitution that the parser takes for plain text. */
function isMisread(node: SyntaxNode): boolean {
  if (node.type === 'ParameterExpansion' && /[<>](\\\n)*\(/.test(node.text)) return true;
  if (node.type === 'Assignment' && node.value.type === 'Word' && node.value.text.startsWith('(')) return true;
  // In arithmetic and subscripts, single quotes protect nothing.
  const arithmetic = arithmeticIn(node);
  return arithmetic.includes("'") && /\$[('{\\]|`/.test(arithmetic);
}

function arithmeticIn(node: SyntaxNode): string {
  switch (node.type) {
    case 'ArithmeticExpansion':
      return node.text.slice(2);
    case 'ArithmeticCommand':
      return node.body;
    case 'ArithmeticWord':
      return node.value;
    case 'Slice':
      return node.offset.text + (node.length?.text ?? '');
    case 'ParameterExpansion':
    case 'Assignment':
      return node.index?.text ?? '';
    case 'ArrayValue':
      return node.elements.map(({ text }) => (text.startsWith('[') ? text : '')).join('');
    default:
      return '';
  }
}
