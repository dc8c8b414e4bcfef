// Turns text into a YAML document, unless it would be costly to read or would not say what its writer meant.
import {
  Composer,
  type CST,
  Document,
  isAlias,
  isMap,
  isPair,
  isScalar,
  isSeq,
  Lexer,
  type LineCounter,
  type Node,
  Parser,
} from 'yaml';

export const DEEPEST = 100;
// The library takes up to 1 KiB for each. A pipeline of 1,000 steps has about 25,000.
const MOST_TOKENS = 100_000;
const LONGEST_MIB = 8;
// It searches all the earlier ones for each.
const MOST_ALIASES = 5000;
// What a value weighs besides its text, so that many small ones count too.
const VALUE_BYTES = 64;

export interface Complaints {
  /** It is YAML, but it cannot be taken. */
  refuse(offset: number, problem: string): Error;
  invalid(offset: number, problem: string): Error;
}

/** The library has no limits of its own, and would run out of stack or memory. */
function* boundedTokens(text: string, lines: LineCounter, { refuse }: Complaints): Generator<CST.Token> {
  const parser = new Parser(lines.addNewLine);
  lines.addNewLine(0);
  if (text.length > LONGEST_MIB << 20) throw refuse(0, `the file is too long: over ${LONGEST_MIB} MiB`);
  let count = 0;
  for (const lexeme of new Lexer().lex(text)) {
    yield* parser.next(lexeme);
    // The stack also holds the document and the innermost value.
    if (parser.stack.length > DEEPEST + 2) throw refuse(parser.offset, `nested deeper than ${DEEPEST} levels`);
    if (++count > MOST_TOKENS) throw refuse(parser.offset, `the file is too long: over ${MOST_TOKENS} YAML tokens`);
  }
  yield* parser.end();
}

/** Refuses what YAML would silently read as something else, and aliases that repeat too much. */
function checkValues(root: unknown, { refuse }: Complaints): void {
  const anchors = new Map<string, number | undefined>();
  let [aliases, repeated] = [0, 0];
  const at = (node: Node, problem: string): Error => refuse(node.range?.[0] ?? 0, problem);
  const needsQuotes = (node: Node, what: string): Error => at(node, `a value that ${what} needs quotes around it`);

  function checkKeys(items: { key: unknown }[]): void {
    const seen = new Set<unknown>();
    for (const { key } of items) {
      if (isMap(key) || isSeq(key)) throw needsQuotes(key, `starts with ${isMap(key) ? '{{' : '['}`);
      if (!isScalar(key)) continue;
      if (/^\u00a0/.test(String(key.value))) throw at(key, 'it is indented with no-break spaces. Use plain ones');
      if (seen.has(key.value)) throw at(key, `${String(key.value)} is given twice`);
      seen.add(key.value);
    }
  }

  /** Gives the node's size with its aliases filled in. */
  function weigh(node: unknown): number {
    if (isPair(node)) return weigh(node.key) + weigh(node.value);
    if (isAlias(node)) {
      if (!anchors.has(node.source)) throw needsQuotes(node, 'starts with *, and names no anchor,');
      const size = anchors.get(node.source) ?? Infinity;
      repeated += size;
      if (repeated > LONGEST_MIB << 20) throw at(node, `aliases repeat more than ${LONGEST_MIB} MiB`);
      if (++aliases > MOST_ALIASES) throw at(node, `the file has more than ${MOST_ALIASES} aliases`);
      return size;
    }
    if (!isScalar(node) && !isMap(node) && !isSeq(node)) return 0;
    if (node.anchor) anchors.set(node.anchor, undefined);
    let size = VALUE_BYTES;
    if (isScalar(node)) {
      const value = String(node.value);
      if (node.tag?.startsWith('!')) throw needsQuotes(node, 'starts with !');
      if (node.type === 'PLAIN' && /\s/.test(value) && /^\d/.test(node.comment ?? ''))
        throw needsQuotes(node, 'holds # and a number');
      size += value.length;
    } else {
      if (isMap(node)) checkKeys(node.items);
      for (const item of node.items) size += weigh(item);
    }
    // An anchor of the same name inside this node has replaced it.
    if (node.anchor && anchors.get(node.anchor) === undefined) anchors.set(node.anchor, size);
    return size;
  }
  weigh(root);
}

/** Its aliases are safe to fill in. It fills `lines` as it goes. */
export function readDocument(text: string, lines: LineCounter, complaints: Complaints): Document {
  // Every scalar stays text until a schema reads it, so a token of digits or a name like 1.10 is not turned into a number.
  // The library's own check for repeated keys takes quadratic time.
  const composer = new Composer({ schema: 'failsafe', customTags: ['null'], merge: true, uniqueKeys: false });
  const documents = [...composer.compose(boundedTokens(text, lines, complaints), true, text.length)];
  const [error] = documents.flatMap(({ errors }) => errors);
  // The library may go on to quote the file, which may hold a secret.
  if (error) throw complaints.invalid(error.pos[0], error.message.replace(/: .*/s, ''));
  const [first, second] = documents.filter(({ contents }) => !isScalar(contents) || contents.value !== null);
  if (second) throw complaints.refuse(second.range[0], '--- starts a second document. Take that line out');
  checkValues(first?.contents, complaints);
  return first ?? new Document(null);
}
