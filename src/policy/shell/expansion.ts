// Expands a word as the shell would, with UNKNOWN for what only running it can tell.
import { dirname } from 'node:path';
import type { ParameterExpansionPart, ParsedScript, Word, WordPart } from 'unbash';
import { UNKNOWN, WILDCARD } from '../action.ts';
import type { State } from './state.ts';

export interface Surroundings {
  state: State;
  root: string;
  userHome: string;
  /** Charges for text that is produced, and throws when a command has made too much. */
  spend(characters: number): void;
}

/** Marks where an unquoted expansion splits into words. */
const BREAK = '\x02';
export const MARKERS = [UNKNOWN, WILDCARD, BREAK];

/** The arguments that a word becomes. */
export function expandWord(word: Word, around: Surroundings): string[] {
  let results = [''];
  for (const part of partsOf(word)) {
    const choices = part.type === 'BraceExpansion' ? expandBraces(part.text) : [expandPart(part, around, true)];
    around.spend(results.length * choices.join(' ').length + (choices.length - 1) * results.join(' ').length);
    results = results.flatMap((start) => choices.map((choice) => start + choice));
  }
  const fields = results.flatMap((result) => withHome(result, word.text, around).split(BREAK));
  return fields.filter((field) => field !== '' || (fields.length === 1 && /["']/.test(word.text)));
}

/** The value of an assignment or a here-document, which is not split into words. */
export function expandText(word: Pick<Word, 'text' | 'parts'> & { value?: string }, around: Surroundings): string {
  const text = partsOf(word).map((part) => expandPart(part, around, false));
  return withHome(text.join(''), word.text, around);
}

function partsOf({
  parts,
  text,
  value = text,
}: Pick<Word, 'text' | 'parts'> & { value?: string }): readonly WordPart[] {
  return parts ?? [{ type: 'Literal', text, value, pos: 0, end: 0 }];
}

function withHome(value: string, source: string, around: Surroundings): string {
  if (!/^(\{|~|\w+=~)/.test(source)) return value;
  return value.replace(/^(\w+=)?~([\w.+-]*)(?=\/|$)/, (_, name = '', user: string) => {
    if (user === '') return name + variable('HOME', around);
    if (/^[+-]|^\d/.test(user)) return name + UNKNOWN;
    const isUser = around.userHome.endsWith(`/${user}`);
    return name + (isUser ? around.userHome : `${dirname(around.userHome)}/${user}`);
  });
}

function expandBraces(text: string): string[] {
  const inner = text.slice(1, -1);
  if (/[{}'"\\$`]/.test(inner)) return [UNKNOWN];
  if (inner.includes(',')) return inner.split(',').map(withWildcards);
  // One number stands for a whole range: no other is more dangerous.
  return [/^(\d+)\.\.\d+(\.\.\d+)?$/.exec(inner)?.[1] ?? WILDCARD];
}

export const withWildcards = (text: string): string => text.replace(/[*?]|\[[^[\]]+\]/g, WILDCARD);

function expandPart(part: WordPart, around: Surroundings, splits: boolean): string {
  const expanded = (value: string) => {
    around.spend(value.length);
    if (!splits) return value;
    return around.state.variables.has('IFS') ? UNKNOWN : withWildcards(value).replace(/[ \t\n]+/g, BREAK);
  };
  switch (part.type) {
    case 'Literal':
    case 'SingleQuoted':
      return part.value;
    case 'AnsiCQuoted':
      return MARKERS.some((marker) => part.value.includes(marker)) ? UNKNOWN : part.value;
    case 'DoubleQuoted':
    case 'LocaleString':
      return part.parts.map((child) => expandPart(child, around, false)).join('');
    case 'Glob':
      return splits ? WILDCARD : part.text;
    case 'BraceExpansion':
      return part.parts ? UNKNOWN : part.text;
    case 'SimpleExpansion':
      return expanded(variable(part.text.slice(1), around));
    case 'ParameterExpansion':
      return expanded(parameter(part, around));
    case 'CommandExpansion':
      return expanded(outputOf(part.script, around));
    case 'ArithmeticExpansion':
      return '0';
    case 'ProcessSubstitution':
      return '/dev/fd/63';
    case 'ExtendedGlob':
      return UNKNOWN;
  }
}

function variable(name: string, { state }: Surroundings): string {
  const known = state.variables.get(name);
  if (known !== undefined) return known;
  if (name === 'PWD') return currentDirectory(state);
  return ['$', '?', '#', '!', 'RANDOM'].includes(name) ? '0' : UNKNOWN;
}

const currentDirectory = ({ directories: [first, second] }: State) => (first && !second ? first : UNKNOWN);

function parameter(
  { parameter: name, prefix, index, operation }: ParameterExpansionPart,
  around: Surroundings,
): string {
  if (prefix === '#') return '0';
  if (prefix || index) return UNKNOWN;
  const value = variable(name, around);
  if (!operation) return value;
  if (operation.type === 'Default' && value !== '' && !operation.operator.endsWith('+')) return value;
  if (operation.type !== 'Remove' || operation.operator[0] !== '%') return UNKNOWN;
  // The usual way to swap an extension: "${file%.txt}.md".
  const extension = /\.\w+$/.exec(value)?.[0];
  const removes = operation.operand.text === extension || operation.operator + operation.operand.text === '%.*';
  return extension && removes ? value.slice(0, -extension.length) : UNKNOWN;
}

/** The output of the few commands that scripts use to name files. */
function outputOf(script: ParsedScript | undefined, around: Surroundings): string {
  const [statement, second] = script?.commands ?? [];
  const command = statement?.command;
  if (second || command?.type !== 'Command' || command.prefix.length > 0) return UNKNOWN;
  const text = [command.name, ...command.suffix].map((word) => (word?.type === 'Word' ? word.text : UNKNOWN)).join(' ');
  if (/^pwd( -[LP])?$/.test(text)) return currentDirectory(around.state);
  if (text === 'git rev-parse --show-toplevel') {
    return currentDirectory(around.state) === around.root ? around.root : UNKNOWN;
  }
  if (/^mktemp( -d)?$/.test(text)) return `${variable('TMPDIR', around)}/tmp.0`;
  return /^(nproc|seq( \d+){1,3}|date( -u)? ["']?\+[%\w:-]+["']?)$/.test(text) ? '0' : UNKNOWN;
}
