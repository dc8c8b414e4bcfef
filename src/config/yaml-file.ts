import { type Document, isMap, isNode, isScalar, isSeq, LineCounter, type Node, parseDocument, visit } from 'yaml';
import type { z } from 'zod';
import { type ErrorCode, MeshError, messageOf } from '../base/errors.ts';

export type Path = PropertyKey[];

/** Gives a value's replacement, or undefined to leave it out. `shape` is its path, with `*` for each of the user's names. */
export type Rewrite = (value: unknown, path: Path, shape: string) => unknown;

const DEEPEST = 100;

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
    // Every scalar stays text until a schema reads it, so a token of digits or a name like 1.10 is not turned into a number.
    this.#document = parseDocument(text.replace(/\r\n?/g, '\n'), {
      lineCounter: this.#lines,
      schema: 'failsafe',
      customTags: ['null'],
      merge: true,
    });
    const [error] = this.#document.errors;
    if (error) throw this.#invalid(error);
    // Valid YAML, but it would drop a part of what the person meant as text.
    const needsQuotes = ({ range }: Node, what: string): never => {
      const { line } = this.#lines.linePos(range?.[0] ?? 0);
      throw new MeshError(code, `${source} line ${line}: a value that ${what} needs quotes around it.`);
    };
    visit(this.#document, {
      Pair: (_, { key }) => {
        if (isMap(key)) needsQuotes(key, 'starts with {{');
      },
      Scalar: (_, scalar) => {
        if (scalar.tag?.startsWith('!')) needsQuotes(scalar, 'starts with !');
        if (scalar.type === 'PLAIN' && /\s/.test(String(scalar.value)) && /^\d/.test(scalar.comment ?? ''))
          needsQuotes(scalar, 'holds # and a number');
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
    const issue = result.error.issues[0];
    const within = [...(issue?.path ?? []), ...(issue?.code === 'unrecognized_keys' ? issue.keys.slice(0, 1) : [])];
    throw this.refuse(
      [...path, ...within],
      (issue?.code === 'invalid_key' ? issue.issues[0] : issue)?.message ?? 'not valid',
    );
  }

  refuse(path: Path, problem: string): MeshError {
    return new MeshError(
      this.code,
      `${this.source} line ${this.#lineOf(path)}: ${path.join('.') || 'the file'}: ${problem}.`,
    );
  }

  #content(): unknown {
    try {
      return this.#document.toJS();
    } catch (error) {
      throw this.#invalid(error);
    }
  }

  /** The library's message goes on to quote the line, which may hold a secret. */
  #invalid(error: unknown): MeshError {
    return new MeshError(this.code, `${this.source} is not valid YAML: ${messageOf(error).split(':\n')[0]}.`);
  }

  #lineOf(path: Path): number {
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
    return this.#lines.linePos(offset).line;
  }
}
