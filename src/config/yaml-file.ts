import { type Document, isMap, isNode, isScalar, isSeq, LineCounter } from 'yaml';
import type { z } from 'zod';
import { type ErrorCode, MeshError, messageOf } from '../base/errors.ts';
import { DEEPEST, readDocument } from './yaml-document.ts';

export type Path = PropertyKey[];

/** Gives a value's replacement, or undefined to leave it out. `shape` is its path, with `*` for each of the user's names. */
export type Rewrite = (value: unknown, path: Path, shape: string) => unknown;

// What the library's words for a syntax error leave a person to guess, by the look of the line.
const HINTS: [RegExp, string][] = [
  [/\u00a0/, 'That line has a no-break space, as text from a web page may. Use a plain one.'],
  [/^```/, 'Take out the ``` lines.'],
  [/\[[\da-f:]+\]:\d/i, 'An IPv6 address in brackets needs quotes around it.'],
  [/: .*: /, 'A value that holds a colon and a space needs quotes around it.'],
];

/** A YAML file that a person wrote, whose mistakes are reported with their line. */
export class YamlFile {
  readonly #lines = new LineCounter();
  readonly #document: Document;

  /** `source` names the file in messages. */
  constructor(
    text: string,
    private readonly source: string,
    private readonly code: ErrorCode,
  ) {
    const unixText = text.replace(/\r\n?/g, '\n');
    this.#document = readDocument(unixText, this.#lines, {
      refuse: (offset, problem) => this.#refuseAt(offset, problem),
      invalid: (offset, problem) => {
        const { line, col } = this.#lines.linePos(offset);
        const typed = unixText.split('\n', line).at(-1) ?? '';
        const hint = HINTS.find(([sign]) => sign.test(typed))?.[1] ?? '';
        return new MeshError(
          code,
          `${source} is not valid YAML: ${problem} at line ${line}, column ${col}. ${hint}`.trim(),
        );
      },
    });
  }

  /** The file's content with its keys in lower case, except the user's own names: those under a shape that `named` matches. */
  read(named: RegExp, rewrite: Rewrite = (value) => value): unknown {
    const tidy = (given: unknown, path: Path, shape: string): unknown => {
      if (path.length > DEEPEST) throw this.refuse(path.slice(0, 2), `nested deeper than ${DEEPEST} levels`);
      const value = rewrite(given, path, shape);
      if (Array.isArray(value)) return value.map((item, index) => tidy(item, [...path, index], `${shape}[]`));
      if (typeof value !== 'object' || value === null) return value;
      const entries = new Map<string, unknown>();
      for (const [typed, child] of Object.entries(value)) {
        const key = named.test(shape) ? typed : typed.toLowerCase();
        if (entries.has(key)) throw this.refuse([...path, key], 'given twice');
        entries.set(key, tidy(child, [...path, key], [shape, named.test(shape) ? '*' : key].filter(Boolean).join('.')));
      }
      return Object.fromEntries([...entries].filter(([, child]) => child !== undefined));
    };
    return tidy(this.#content(), [], '') ?? {};
  }

  /** Checks `value`, which stands at `path` in the file. */
  parse<T>(schema: z.ZodType<T>, value: unknown, path: Path): T {
    const result = schema.safeParse(value);
    if (result.success) return result.data;
    // A mistyped key also leaves the right one missing, which would say less.
    const { issues } = result.error;
    const issue = issues.find(({ code }) => code === 'unrecognized_keys') ?? issues[0];
    const within = [...(issue?.path ?? []), ...(issue?.code === 'unrecognized_keys' ? issue.keys.slice(0, 1) : [])];
    throw this.refuse(
      [...path, ...within],
      (issue?.code === 'invalid_key' ? issue.issues[0] : issue)?.message ?? 'not valid',
    );
  }

  refuse(path: Path, problem: string): MeshError {
    return this.#refuseAt(this.#offsetOf(path), `${path.join('.') || 'the file'}: ${problem}`);
  }

  #refuseAt(offset: number, problem: string): MeshError {
    return new MeshError(this.code, `${this.source} line ${this.#lines.linePos(offset).line}: ${problem}.`);
  }

  #content(): unknown {
    try {
      return this.#document.toJS({ maxAliasCount: -1 });
    } catch (error) {
      throw new MeshError(this.code, `${this.source} is not valid YAML: ${messageOf(error)}.`);
    }
  }

  #offsetOf(path: Path): number {
    let [node, offset]: [unknown, number] = [this.#document.contents, 0];
    for (const step of path) {
      const isStep = (key: unknown): boolean =>
        isScalar(key) && String(key.value).toLowerCase() === String(step).toLowerCase();
      const pair = isMap(node) ? node.items.find(({ key }) => isStep(key)) : undefined;
      const item = isSeq(node) ? node.items[Number(step)] : undefined;
      const start = pair?.key ?? item;
      if (!isNode(start)) break;
      [node, offset] = [pair?.value ?? item, start.range?.[0] ?? offset];
    }
    return offset;
  }
}
