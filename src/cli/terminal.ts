// Everything that the CLI prints passes through here, so that no text from an agent or a peer can drive the terminal.
import { once } from 'node:events';
import type { Readable } from 'node:stream';
import { stripVTControlCharacters } from 'node:util';

const CONTROLS = /[^\P{Cc}\n\t]|[\u202a-\u202e\u2066-\u2069]/gu;
const escaped = (character: string): string => `\\u${character.charCodeAt(0).toString(16).padStart(4, '0')}`;

/** For a reply: colours and other escape sequences are dropped. */
export function plain(text: string): string {
  return stripVTControlCharacters(text).replace(/[^\P{Cc}\n\t\r]/gu, '');
}

/** For what a person must judge: nothing is hidden, and control characters are spelled out. */
export function visible(text: string): string {
  return text.replace(CONTROLS, escaped);
}

export function oneLine(text: string): string {
  return visible(text).replace(/[\n\t]/g, escaped);
}

export function print(text: string): void {
  process.stdout.write(`${visible(text)}\n`);
}

/** Progress and advice, which stay out of a pipe. */
export function say(text: string): void {
  process.stderr.write(`${visible(text)}\n`);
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

/** On a terminal the last column is cut to fit the window. */
export function printTable(header: string[], rows: string[][], whenEmpty: string): void {
  if (rows.length === 0) {
    say(whenEmpty);
    return;
  }
  const table = [header, ...rows].map((row) => row.map(oneLine));
  const widths = header.map((_, column) => Math.max(...table.map((row) => row[column]?.length ?? 0)));
  const window = process.stdout.columns || Infinity;
  const lines = table.map((row) =>
    row
      .map((cell, column) => cell.padEnd(widths[column] ?? 0))
      .join('  ')
      .trimEnd(),
  );
  print(lines.map((line) => (line.length > window ? `${line.slice(0, window - 1)}…` : line)).join('\n'));
}

export function sized(bytes: number): string {
  const power = Math.min(4, Math.floor(Math.log2(bytes || 1) / 10));
  return `${(bytes / 1024 ** power).toFixed(power > 0 ? 1 : 0)} ${['B', 'KiB', 'MiB', 'GiB', 'TiB'][power]}`;
}

export const shortId = (id: string): string => id.slice(0, 8);

export const counted = (count: number, noun: string): string => `${count} ${noun}${count === 1 ? '' : 's'}`;
