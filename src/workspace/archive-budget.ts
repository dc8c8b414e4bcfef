import { MeshError } from '../base/errors.ts';
import type { Limits } from '../config/schema.ts';
import { quoted } from './archive-reader.ts';
import { pacer } from './disk.ts';

/** What packing or unpacking one archive may use: bytes, files, and time on the event loop. */
export class ArchiveBudget {
  #bytes = 0;
  #files = 0;
  readonly #pace = pacer();

  constructor(
    private readonly limits: Limits,
    private readonly signal?: AbortSignal,
  ) {}

  /** Directories and links count as files. */
  spend(path: string, bytes: number, files = 1): void {
    this.#bytes += bytes;
    this.#files += files;
    const { workspace_size: mostBytes, workspace_files: mostFiles } = this.limits;
    if (this.#bytes > mostBytes) throw tooLarge(path, `${mostBytes} bytes (limits.workspace_size)`);
    if (this.#files > mostFiles) throw tooLarge(path, `${mostFiles} files (limits.workspace_files)`);
  }

  /**
   * Synchronous file calls are several times faster for small files. This lets the rest of the node run between them.
   */
  async breathe(): Promise<void> {
    await this.#pace();
    this.signal?.throwIfAborted();
  }
}

function tooLarge(path: string, limit: string): MeshError {
  return new MeshError('too_large', `At ${quoted(path)} the archive holds more than ${limit}.`);
}
