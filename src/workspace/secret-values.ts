// Picks out of an included file the text that would give a secret away, and that ordinary work does not repeat.
import { nameOf } from './paths.ts';

/** Anything shorter turns up by chance. */
export const SHORTEST_VALUE = 8;
/** A word of letters alone may be "postgres" or "development" up to this length. */
const LONGEST_WORD = 11;
/** This and the bounds in the patterns keep their time from growing with the square of a line. */
const LONGEST_BARE = 200;

const SETTINGS_NAME =
  /config|settings|local|secret|passw|token|auth|cred|env|key|\.(?:ini|conf|cfg|cnf|toml|properties)$|^\.\w+rc$/i;
const CODE = /\.(?:[cm]?[jt]sx?|py|rb|php|go|rs|java|kt|swift|cs|c|cc|cpp|h|lua|exs?)$/i;
/** `NAME=value`, `"name": "value"`, `'name' => 'value'` and .netrc's `password value`. A value may hold another. */
const ASSIGNMENT =
  /(?<![\w.-])([\w.-]{1,100})(?:["']?[ \t]{0,40}(?:=>|[=:])[ \t]{0,40}|(?<=\bpassword) )(?=(["'])(.{0,200}?)\2|([^\s"']{1,200}))/g;
const SECRET_NAME =
  /(?:(?<!by|com)pass(?:wo?r?d|phrase)?|pwd|secret|(?:api|access|auth|secret|private)[_-]?(?:key|token))(?:_base)?\d*$/i;
/** In data, these name all sorts of things. */
const SECRET_SETTING = /(?:key|token|auth|salt|credentials?|_pw)(?:_data)?\d*$/i;
/** As in `DB_PASSWORD_PROD`, but also in `PASSWORD_HASHER`. */
const SECRET_WITHIN = /(?:^|[_.-])(?:pass(?:wo?r?d)?|secret|token|(?:api|access|private)[_-]?key|pat)(?:[_.-]|$)/i;
/** Settings that name a column, a cookie or a prefix. */
const LOOKUP_KEY = /(?:cache|sort|partition|primary|foreign|routing|storage|session|project)[_.-]?key$/i;
const WORDS = /^[A-Za-z]+(?:[_.:-][A-Za-z]+)*$/;
const URL_PASSWORD = /:\/\/[^\s:/@]{0,200}:([^\s/@]{1,200})@/g;
/** A path, a URL, or a reference to a value that is kept elsewhere. */
const POINTER =
  /^(?:[~.]{0,2}\/[\w./-]*\.\w+$|\$[{(]|\$[A-Z_]+$|(?:<[\w -]+>?|[{[][\w ]*|%\w+%)$|\{\{|<%|%\w*\(|\w+:\/\/)/;
const FILE = /^(?:(?:~|\.\.?)\/[\w./-]+|(?:\/[a-z_.-]+){2,}|[\w./-]+\.(?:json|pem|key|crt|p8|p12|txt|ya?ml))$/;
const STAND_IN =
  /^(?:.{0,3}|x+|\*+|true|false|null|none|pass(?:word)?|secret|root|admin|guest|test|postgres|mysql)$|(?:change|replace).?(?:me|this)|example|placeholder|x{8}|^your(?:[\W_]|api|key|pass|secret|token)/i;
const RUN = /[A-Za-z0-9]{16,}/g;
const TURNS = /[a-z](?=[A-Z\d])|[A-Z](?=\d)|\d(?=[A-Za-z])/g;
/** A line that is one word, or .pgpass's row of fields. It gives the last field. */
const BARE = /^(?![-#;[{<"'/]|[A-Z_][A-Z\d]*_\w*=?$|[A-Z]+=$)(?:[^\s:=]*:)*([^\s:=]*[^\s:=,{[]=*)$/;

/** Unlike a name in camel case, it has digits, and changes often between them and the two kinds of letter. */
const looksRandom = (run: string): boolean => (run.match(TURNS)?.length ?? 0) >= (/\d/.test(run) ? 4 : run.length / 4);

const isDistinctive = (value: string): boolean =>
  value.length >= SHORTEST_VALUE && (value.length > LONGEST_WORD || !/^[A-Z]?[a-z]+$|^\d+$/.test(value));

function isSecretSetting(name: string, value: string): boolean {
  if (SECRET_SETTING.test(name)) return !(LOOKUP_KEY.test(name) && WORDS.test(value));
  return SECRET_WITHIN.test(name) && /\d/.test(value) && /[a-z]/i.test(value) && isDistinctive(value);
}

function* secretValue(value: string, context: string): Generator<string> {
  if (POINTER.test(value) || FILE.test(value) || STAND_IN.test(value)) return;
  // A Kubernetes secret holds it in base64, where the last group depends on what follows.
  if (isDistinctive(value)) yield* [value, Buffer.from(value, 'latin1').toString('base64').slice(0, -4)];
  // A weak password counts only beside its name.
  else if (context.length >= SHORTEST_VALUE) yield context;
}

/** `text` has one character for each byte. The more that the file looks like a credential, the more of it counts. */
export function* secretValuesIn(path: string, text: string, isCredential: boolean): Generator<string> {
  const lines = text.split('\n').map((line) => line.trim());
  const isOneLine = lines.filter((line) => line).length === 1;
  const isSettings = isCredential || SETTINGS_NAME.test(nameOf(path));
  const isCode = CODE.test(path);
  for (const line of lines) {
    if (isSettings || (isOneLine && !/[\s,]/.test(line))) yield* (line.match(RUN) ?? []).filter(looksRandom);
    for (const [context, value = ''] of line.matchAll(URL_PASSWORD))
      if (isDistinctive(value)) yield* secretValue(value, context);
    for (const [start, name = '', quote, quoted = '', bare = ''] of line.matchAll(ASSIGNMENT)) {
      if (!SECRET_NAME.test(name) && !(isSettings && isSecretSetting(name, quote ? quoted : bare))) continue;
      if (quote) yield* secretValue(quoted, start + quote + quoted);
      // In a URL or a connection string, the next setting follows without a space.
      else if (!isCode)
        for (const value of [bare, bare.replace(/[;&,].*/, '')]) yield* secretValue(value, start + value);
    }
    const mayBeBare = line.length <= LONGEST_BARE && (isCredential || (isSettings && isOneLine));
    const [, word] = (mayBeBare ? BARE.exec(line) : null) ?? [];
    if (word) yield* secretValue(word, line);
  }
}
