// The maps by which a tar stores a file with holes.
import type { ByteReader } from './byte-reader.ts';

export const BLOCK = 512;
/** Far more than any tar writes before an entry or after the last, and small enough to hold in memory. */
export const MOST_METADATA = 1024 * 1024;
const GNU_NUMBER = 12;

/** A run of zeros that is not stored, then bytes that are. */
export interface Region {
  hole: number;
  size: number;
}

interface SparseMap {
  /** Each stored part's offset, then its size. */
  numbers: number[];
  fullSize: number;
  mapBytes: number;
  dataBytes: number;
}

export const isSize = (value: number): boolean => Number.isSafeInteger(value) && value >= 0;

/** bsdtar stores every file with holes this way, ahead of its content: a count, then the numbers, one a line. */
export async function readPaxMap(bytes: ByteReader, fullSize: number, stored: number): Promise<SparseMap | undefined> {
  const numbers: number[] = [];
  let [mapBytes, unfinished] = [0, ''];
  while (numbers.length <= 2 * (numbers[0] ?? 0)) {
    mapBytes += BLOCK;
    if (mapBytes > Math.min(stored, MOST_METADATA) || unfinished.length > BLOCK) return undefined;
    const lines = `${unfinished}${await bytes.read(BLOCK)}`.split('\n');
    unfinished = lines.pop() ?? '';
    numbers.push(...lines.map(Number));
  }
  return { numbers: numbers.slice(1), fullSize, mapBytes, dataBytes: stored - mapBytes };
}

/**
 * GNU tar puts four pairs in the header, and more in blocks after it. The byte after the pairs says if a block follows.
 */
export async function readGnuMap(bytes: ByteReader, header: Buffer, stored: number): Promise<SparseMap | undefined> {
  const numberAt = (block: Buffer, at: number): number =>
    Number(`0o${block.toString('latin1', at, at + GNU_NUMBER - 1)}`);
  const map = { numbers: [] as number[], fullSize: numberAt(header, 483), mapBytes: 0, dataBytes: stored };
  for (let [block, at, end] = [header, 386, 482]; map.mapBytes <= MOST_METADATA; map.mapBytes += BLOCK) {
    for (; at < end && block[at]; at += GNU_NUMBER) map.numbers.push(numberAt(block, at));
    if (!block[end]) return map;
    [block, at, end] = [await bytes.read(BLOCK), 0, 504];
  }
  return undefined;
}

/** Undefined unless the parts are in order, fit in the file, and use up what is stored. */
export function regionsOf({ numbers, fullSize, dataBytes }: SparseMap): Region[] | undefined {
  const regions: Region[] = [];
  let [end, unused] = [0, dataBytes];
  for (let index = 0; index < numbers.length; index += 2) {
    const [offset = -1, size = -1] = numbers.slice(index, index + 2);
    if (!isSize(offset - end) || !isSize(size)) return undefined;
    regions.push({ hole: offset - end, size });
    [end, unused] = [offset + size, unused - size];
  }
  return unused === 0 && isSize(fullSize - end) ? [...regions, { hole: fullSize - end, size: 0 }] : undefined;
}
