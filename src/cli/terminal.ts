// Everything that the CLI prints passes through here, so that no text from an agent or a peer can drive the terminal.
import { once } from 'node:events';
import type { Readable } from 'node:stream';
import { styleText } from 'node:util';

const CONTROLS = /[^\P{Cc}\n\t]|[\u202a-\u202e\u2066-\u2069]/gu;
// Joiners and the emoji selector are left where scripts and emoji need them, which is never after ASCII.
const SHAPELESS = /(?!(?<=\P{ASCII})(?:\u200c|\u200d|\ufe0f))[\p{Cf}\p{Zl}\p{Zp}\p{DI}]/gu;
// Node's stripVTControlCharacters takes quadratic time on some. Here no two parts can match the same character.
// biome-ignore lint/suspicious/noControlCharactersInRegex: they are its subject
const SEQUENCES = /(?:\x1b\[|\x9b)[0-?]*[ -/]*[@-~]|\x1b\][^\x07\x1b\n]*(?:\x07|\x1b\\)|\x1b[ -/]*[0-~]/g;
const escaped = (character: string): string =>
  character.replace(/[\s\S]/g, (unit) => `\\u${unit.charCodeAt(0).toString(16).padStart(4, '0')}`);

/** For a reply: colours and other escape sequences are dropped. */
export function plain(text: string): string {
  return text.replace(SEQUENCES, '').replace(/[^\P{Cc}\n\t\r]/gu, '');
}

/** Control characters are spelled out. */
export function visible(text: string): string {
  return text.replace(CONTROLS, escaped);
}

/** For what a person must judge: so are the characters that have no shape. */
export function exact(text: string): string {
  return visible(text.replace(SHAPELESS, escaped));
}

export function oneLine(text: string): string {
  return exact(text).replace(/[\n\t]/g, escaped);
}

export type Tone = 'dim' | 'green' | 'yellow' | 'red';

/** Colour never carries meaning alone. `hasColors` honours NO_COLOR and TERM=dumb. */
export function paint(text: string, tone: Tone | undefined, stream: NodeJS.WriteStream): string {
  return tone && stream.isTTY && stream.hasColors() ? styleText(tone, text, { stream }) : text;
}

export function print(text: string, tone?: Tone): void {
  process.stdout.write(`${paint(visible(text), tone, process.stdout)}\n`);
}

/** Progress and advice, which stay out of a pipe. */
export function say(text: string, tone?: Tone): void {
  process.stderr.write(`${paint(visible(text), tone, process.stderr)}\n`);
}

export function printJson(value: unknown): void {
  print(JSON.stringify(value, null, 2));
}

/** Waits while stdout's reader is behind. */
export async function drained(): Promise<void> {
  if (process.stdout.writableNeedDrain) await once(process.stdout, 'drain');
}

export async function printStream(stream: Readable): Promise<void> {
  for await (const text of stream.setEncoding('utf8')) {
    process.stdout.write(visible(text));
    await drained();
  }
  process.stdout.write('\n');
}

export function sized(bytes: number): string {
  const power = Math.min(4, Math.floor(Math.log2(bytes || 1) / 10));
  return `${(bytes / 1024 ** power).toFixed(power > 0 ? 1 : 0)} ${['B', 'KiB', 'MiB', 'GiB', 'TiB'][power]}`;
}

export const shortId = (id: string): string => id.slice(0, 8);

export const counted = (count: number, noun: string): string => `${count} ${noun}${count === 1 ? '' : 's'}`;
