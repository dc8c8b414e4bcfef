import { oneLine, paint, say, type Tone } from './terminal.ts';

const GAP = '  ';
// Enough for a task's id or a short name.
const NARROWEST = 8;
const PROSE = 20;
const STATE_COLUMNS = ['STATE', 'CHANGES', 'OUTCOME'];
const TONES: [RegExp, Tone][] = [
  [/^(up|here|completed)/, 'green'],
  [/^(input-required|waiting|needs upgrade)/, 'yellow'],
  [/^(down|failed|rejected|conflict|denied)/, 'red'],
];
// Each of these takes one column. Loading the tables for all other characters takes as long as the rest of a listing.
const LATIN = /^[ -~\u00c0-\u024f…]*$/;

type Measure = (text: string) => number;

function cut(text: string, width: number, widthOf: Measure): string {
  if (widthOf(text) <= width) return text;
  if (LATIN.test(text)) return `${text.slice(0, Math.max(0, width - 1))}…`;
  let kept = '';
  for (const { segment } of new Intl.Segmenter().segment(text)) {
    if (widthOf(kept + segment) >= width) break;
    kept += segment;
  }
  return `${kept}…`;
}

/** Narrows the last column, which is prose, then the widest ones, and at last drops columns from the right. */
function fitted(natural: number[], window: number): number[] {
  const widths = [...natural];
  const excess = (): number => widths.reduce((sum, width) => sum + width + GAP.length, -GAP.length) - window;
  const last = widths.at(-1) ?? 0;
  widths[widths.length - 1] = Math.min(last, Math.max(PROSE, last - excess()));
  while (excess() > 0) {
    const widest = Math.max(...widths);
    if (widest <= NARROWEST && widths.length > 1) return fitted(natural.slice(0, -1), window);
    widths[widths.lastIndexOf(widest)] = widest - 1;
  }
  return widths;
}

/** The table's lines, none wider than `window`. */
export async function layOut(header: string[], rows: string[][], window: number): Promise<string[]> {
  const table = [header, ...rows].map((row) => row.map(oneLine));
  const isLatin = table.every((row) => row.every((cell) => LATIN.test(cell)));
  const widthOf: Measure = isLatin ? (text) => text.length : (await import('string-width')).default;
  const natural = header.map((_, column) => Math.max(...table.map((row) => widthOf(row[column] ?? ''))));
  const widths = fitted(natural, window);
  return table.map((row, index) => {
    const cells = widths.map((width, column) => {
      const whole = row[column] ?? '';
      const isState = STATE_COLUMNS.includes(header[column] ?? '');
      const tone = index === 0 ? 'dim' : TONES.find(([words]) => isState && words.test(whole))?.[1];
      const text = cut(whole, width, widthOf);
      return paint(text, tone, process.stdout) + ' '.repeat(width - widthOf(text));
    });
    return cells.join(GAP).trimEnd();
  });
}

/** A pipe gets every cell whole. */
export async function printTable(header: string[], rows: string[][], whenEmpty: string): Promise<void> {
  if (rows.length === 0) say(whenEmpty);
  else process.stdout.write(`${(await layOut(header, rows, process.stdout.columns || Infinity)).join('\n')}\n`);
}
