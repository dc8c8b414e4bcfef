import { randomUUID } from 'node:crypto';

const MARK = randomUUID();
let met: LongText[] = [];

/** Stands for a string in a JSON reply that is too long to hold whole. It is read piece by piece as it is sent. */
export class LongText {
  constructor(readonly pieces: () => Iterable<string>) {}

  toJSON(): string {
    met.push(this);
    return MARK;
  }
}

/** The JSON of `value`: one string, or pieces if it holds a `LongText`. */
export function jsonOf(value: unknown): string | Iterable<string> {
  met = [];
  const json = JSON.stringify(value);
  return met.length === 0 ? json : weave(json.split(MARK), met.splice(0));
}

function* weave(between: string[], texts: LongText[]): Generator<string> {
  for (const [index, json] of between.entries()) {
    yield json;
    for (const piece of texts[index]?.pieces() ?? []) yield JSON.stringify(piece).slice(1, -1);
  }
}
