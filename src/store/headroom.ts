import { statfsSync } from 'node:fs';

export const HEADROOM_MIB = 256;
// Looking for each task would slow them all.
const [LOOK_AFTER_BYTES, LOOK_AFTER_MS] = [4 * 2 ** 20, 1000];

/** The end of the disk, which is kept for the tasks that the node already has: it exits when it cannot write. */
export class Headroom {
  #bytesSince = 0;
  #sawRoomAt = -Infinity;

  constructor(private readonly path: string) {}

  allows(bytes: number): boolean {
    this.#bytesSince += bytes;
    if (this.#bytesSince < LOOK_AFTER_BYTES && performance.now() - this.#sawRoomAt < LOOK_AFTER_MS) return true;
    const { blocks, bavail, bsize } = statfsSync(this.path);
    // Some network file systems give no figures.
    if (blocks > 0 && bavail * bsize - bytes < HEADROOM_MIB * 2 ** 20) return false;
    [this.#bytesSince, this.#sawRoomAt] = [0, performance.now()];
    return true;
  }
}
