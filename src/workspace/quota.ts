import { MeshError } from '../base/errors.ts';
import type { Limits } from '../config/schema.ts';

const ADVICE = 'Add what need not travel to .gitignore, or raise the limit.';
/** Headers, trees and commits, which a pack or an archive has besides the files' bytes. */
const FRAMING_PER_FILE = 2048;

export interface Totals {
  files: number;
  bytes: number;
}

export function checkTotals({ files, bytes }: Totals, { workspace_files, workspace_size }: Limits): void {
  if (files > workspace_files) {
    throw new MeshError(
      'too_large',
      `The tree has more than ${workspace_files} files (limits.workspace_files). ${ADVICE}`,
    );
  }
  if (bytes > workspace_size) {
    throw new MeshError(
      'too_large',
      `The tree holds more than ${workspace_size} bytes (limits.workspace_size). ${ADVICE}`,
    );
  }
}

/** Cuts off a transfer that no tree within the limits needs, allowing as much again for history. */
export async function* capped(source: AsyncIterable<Buffer>, limits: Limits): AsyncGenerator<Buffer> {
  let left = 2 * limits.workspace_size + FRAMING_PER_FILE * limits.workspace_files;
  for await (const chunk of source) {
    left -= chunk.length;
    if (left < 0) {
      throw new MeshError(
        'too_large',
        'The tree with its recent commits is over twice limits.workspace_size. Raise the limit.',
      );
    }
    yield chunk;
  }
}
