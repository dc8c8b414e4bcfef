// Picks out of an included file the text that would give a secret away, and that ordinary work does not repeat.
import { nameOf } from './paths.ts';

/** Anything shorter turns up by chance. */
export const SHORTEST_VALUE = 8;
/** A word of letters alone may be "postgres" or "development" up to this length. */
const LONGEST_WORD = 11;
/** Under a name, this much is `no`, `off` or a number. */
const LONGEST_SWITCH = 3;
/** This and the bounds in the patterns keep their time from growing with the square of a line. */
const LONGEST_BARE = 200;

const anyOf = (...patterns: RegExp[]): RegExp => new RegExp(patterns.map(({ source }) => source).join('|'), 'i');

const SETTINGS_NAME =
  /config|settings|local|secret|passw|token|auth|cred|env|key|\.(?:ini|conf|cfg|cnf|toml|properties)$|^\.\w+rc$/i;
const CODE = /\.(?:[cm]?[jt]sx?|py|rb|php|go|rs|java|kt|swift|cs|c|cc|cpp|h|lua|exs?)$/i;
const NAMING = /(?<![\w.-])([\w.-]{1,100})(?:["']?[ \t]{0,40}(?:=>|[=:])[ \t]{0,40}|(?<=\bpassword) )/;
/** A quote inside quotes is `\"`, `''` or the shell's `'\''`. A long value counts by its start. */
const VALUE = /(?<quote>["'])((?:\\.|\k<quote>(?:\\')?\k<quote>|(?!\k<quote>).){0,200})|([^\s"']{1,200})/;
/** A shell's `${NAME:-value}`. */
const DEFAULT_VALUE = /^\$\{\w+:?[-=](.+)\}$/;
const ESCAPE = /'\\'(')|\\(.)|(["'])\3/g;
/** `NAME=value`, `"name": "value"`, `'name' => 'value'` and .netrc's `password value`. A value may hold another. */
const ASSIGNMENT = new RegExp(`${NAMING.source}(?=${VALUE.source})`, 'g');
const SECRET_NAME = anyOf(
  /(?:(?<!by|com)pass(?:wo?r?d|phrase|code)?|pwd|secret)(?:_base)?\d*$/,
  /(?:api|access|auth|secret|private)[_-]?(?:key|token)(?:_base)?\d*$/,
);
/** In data, these name all sorts of things. */
const SECRET_SETTING = /(?:key|token|auth|salt|credentials?|pw|psk|mnemonic)(?:_data)?\d*$/i;
/** As in `DB_PASSWORD_PROD`, but also in `PASSWORD_HASHER`. */
const SECRET_WITHIN = /(?:^|[_.-])(?:pass(?:wo?r?d)?|secret|token|(?:api|access|private)[_-]?key|pat)(?:[_.-]|$)/i;
/** As in `TOKEN_MODEL`: the last word says that the value is something else. */
const ABOUT_SECRET = anyOf(
  /[_.-](?:name|type|model|encoding|hasher|algorithm|region|issuer|audience|header|prefix)$/,
  /[_.-](?:host|endpoint|path|file|dir|ttl|timeout|lifetime|expiry|expiration|expires(?:_in)?)$/,
);
/** Settings that name a column, a cookie or a prefix. */
const LOOKUP_KEY = /(?:cache|sort|partition|primary|foreign|routing|storage|session|project|header)[_.-]?key$/i;
const PUBLIC_NAME = anyOf(
  /(?<![a-z])public|publishable|(?:public|site)[_-]?key$/,
  /(?:client|app|application|tenant|project|account|org|organization|subscription)[_-]?id$/,
);
const NOT_PUBLIC = /secret|private|pass|pwd|token|no[nt][_-]?public/i;
/** One word, and so no URL or `id:secret`. Many vendors start a secret key with "sk". */
const ID = /^(?!sk[_-])[\w.+/-]+=*$/;
const WORDS = /^[A-Za-z]+(?:[_.:-][A-Za-z]+)*$/;
/** People leave `@` and `/` unescaped in it. Digits and a slash are a port and a path. */
const URL_PASSWORD = /:\/\/[^\s:/@]{0,200}:(?!\d+\/)([^\s/@]{1,200}(?:[/@][^\s/@"',;?]{1,60}){0,3})@/g;
/** All of a line after `NAME=`, as dotenv and YAML read it. */
const UNQUOTED = /^(?:export )?([\w.-]{1,100})[ \t]{0,40}[=:][ \t]{0,40}(?:`([^`]{1,200})`|([^\s"'#][^#]{0,199}))/;
const COMMENT = /^(?:#|;|\/\/ )/;
/** In a comment, these start a sentence: `key: required for`, and any word after Bearer. */
const PROSE = /(?<=: )[A-Za-z][a-z]{0,14}(?= \w)|(?<=\bBearer )[a-z]{1,15}(?=\.?(?: |$))/g;
/** Any other scheme than Bearer is an everyday word, so it needs the header's name. */
const AUTHORIZATION = /(?:\bBearer|auth[\w-]{0,40}\W{1,40}(?:Basic|Token|Bot|(?:Api-?)?Key)) ([\w.~+/=|:-]{4,200})/gi;
/** A path, a URL, or a reference to a value that is kept elsewhere. */
const POINTER =
  /^(?:[~.]{0,2}\/[\w./-]*\.\w+$|\$[{(]|\$[A-Z_]+$|(?:<[\w -]+>?|[{[][\w ]*|%\w+%)$|\{\{|<%|%\w*\(|\w+:\/\/)/;
const FILE = /^(?:(?:~|\.\.?)\/[\w./-]+|(?:\/[a-z_.-]+){2,}|[\w./-]+\.(?:json|pem|key|crt|p8|p12|txt|ya?ml))$/;
const STAND_IN = anyOf(
  /^(?:x+|\*+|\.+|true|false|null|none|pass(?:word)?|secret|root|admin|guest|test|postgres|mysql)$/,
  /^(?:undefined|todo|(?:en|dis)abled|not.?(?:needed|set|used)|(?:access|refresh|auth|id)_?token)$/,
  /(?:change|replace).?(?:me|this)|example|placeholder|x{8}/,
  /^your(?:[\W_]|api|key|pass|secret|token)/,
);
/** A UUID, or a long word. */
const RUN = /[\da-f]{8}(?:-[\da-f]{4}){3}-[\da-f]{12}|[a-z\d]{16,}/gi;
const TURNS = /[a-z](?=[A-Z\d])|[A-Z](?=\d)|\d(?=[A-Za-z])/g;
/** A line that is one word, or .pgpass's row of fields. It gives the last field. */
const BARE = /^(?![-#;[{<"'/]|[A-Z_][A-Z\d]*_\w*=?$|[A-Z]+=$)(?:[^\s:=]*:)*([^\s:=]*[^\s:=,{[]=*)$/;

/** Unlike a name in camel case, it has digits, and changes often between them and the two kinds of letter. */
const looksRandom = (run: string): boolean => (run.match(TURNS)?.length ?? 0) >= (/\d/.test(run) ? 4 : run.length / 4);

const isDistinctive = (value: string): boolean =>
  value.length >= SHORTEST_VALUE && (value.length > LONGEST_WORD || !/^[A-Z]?[a-z]+$|^\d+$/.test(value));

function isSecretSetting(name: string, value: string): boolean {
  if (SECRET_SETTING.test(name)) return !(LOOKUP_KEY.test(name) && WORDS.test(value));
  if (ABOUT_SECRET.test(name)) return false;
  // People choose passwords, and machines choose tokens.
  const isLikely = /\d/.test(value) || /pass|secret/i.test(name);
  return SECRET_WITHIN.test(name) && isLikely && /[a-z]/i.test(value) && isDistinctive(value);
}

function* secretValue(value: string, context: string): Generator<string> {
  if (POINTER.test(value) || FILE.test(value) || STAND_IN.test(value)) return;
  // A Kubernetes secret holds it in base64, where the last group depends on what follows.
  if (isDistinctive(value)) yield* [value, Buffer.from(value, 'latin1').toString('base64').slice(0, -4)];
  // A weak password counts only beside its name.
  else if (context.length >= SHORTEST_VALUE) yield context;
}

interface Assignment {
  name: string;
  /** All that comes before the value. */
  start: string;
  value: string;
  quote: string | undefined;
}

const assignmentsIn = (line: string): Assignment[] =>
  Array.from(line.matchAll(ASSIGNMENT), ([start, name = '', quote, quoted, bare]) => ({
    name,
    start: start + (quote ?? ''),
    value: quoted ?? bare ?? '',
    quote,
  }));

/** A second reading of the line's first value, which an `ASSIGNMENT` ends at a space or a quote. */
function unquotedIn(line: string): Assignment[] {
  const [found, name = '', ticked, plain] = UNQUOTED.exec(line) ?? [];
  const value = ticked ?? plain;
  if (found === undefined || value === undefined) return [];
  return [{ name, start: found.slice(0, found.lastIndexOf(value)), value: value.trimEnd(), quote: undefined }];
}

const isPublic = ({ name, value }: Assignment): boolean =>
  PUBLIC_NAME.test(name) && !NOT_PUBLIC.test(name) && ID.test(value);

/** The file's format is unknown, and with it where the value ends and what a backslash does. */
function readingsOf({ value, quote }: Assignment): string[] {
  // In a URL or a connection string, the next setting follows without a space.
  const others = quote ? [value.replace(ESCAPE, '$1$2$3'), ...value.split(quote, 1)] : value.split(/[;&,]/, 1);
  const fallback = DEFAULT_VALUE.exec(value)?.slice(1) ?? [];
  return [...new Set([value, ...others, ...fallback])].filter(({ length }) => length > LONGEST_SWITCH);
}

const withoutProse = (line: string): string => (COMMENT.test(line) ? line.replace(PROSE, '-') : line);

function randomRuns(line: string, assignments: Assignment[]): string[] {
  const ids = new Set(assignments.filter(isPublic).flatMap(({ value }) => value.match(RUN) ?? []));
  return (line.match(RUN) ?? []).filter((run) => looksRandom(run) && !ids.has(run));
}

function* urlPasswords(line: string): Generator<string> {
  for (const { 0: found, 1: value = '', index } of line.matchAll(URL_PASSWORD)) {
    const end = index + found.length;
    const context = line.slice(Math.max(0, Math.min(index, end - SHORTEST_VALUE)), end);
    const decoded = value.replace(/%([\da-f]{2})/gi, (_, hex: string) => String.fromCharCode(Number.parseInt(hex, 16)));
    for (const reading of new Set([value, decoded])) yield* secretValue(reading, context);
  }
}

/** `text` has one character for each byte. The more that the file looks like a credential, the more of it counts. */
export function* secretValuesIn(path: string, text: string, isCredential: boolean): Generator<string> {
  const lines = text.split('\n').map((line) => withoutProse(line.trim()));
  const isOneLine = lines.filter((line) => line).length === 1;
  const isSettings = isCredential || SETTINGS_NAME.test(nameOf(path));
  const isCode = CODE.test(path);
  const isSecret = (each: Assignment): boolean =>
    SECRET_NAME.test(each.name) || (isSettings && !isPublic(each) && isSecretSetting(each.name, each.value));
  for (const line of lines) {
    const assignments = [...assignmentsIn(line), ...(isSettings ? unquotedIn(line) : [])];
    if (isSettings || (isOneLine && !/[\s,]/.test(line))) yield* randomRuns(line, assignments);
    yield* urlPasswords(line);
    for (const [context, value = ''] of line.matchAll(AUTHORIZATION))
      if (isSettings || /\d/.test(value)) yield* secretValue(value, context);
    for (const assignment of assignments.filter((each) => isSecret(each) && (each.quote || !isCode)))
      for (const value of readingsOf(assignment)) yield* secretValue(value, assignment.start + value);
    const mayBeBare = line.length <= LONGEST_BARE && (isCredential || (isSettings && isOneLine));
    const [, word = ''] = (mayBeBare ? BARE.exec(line) : null) ?? [];
    if (word.length > LONGEST_SWITCH) yield* secretValue(word, line);
  }
}
