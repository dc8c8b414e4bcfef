import { chmodSync, realpathSync, statSync } from 'node:fs';
import { makeDirectories } from '../base/directories.ts';
import { MeshError, messageOf } from '../base/errors.ts';
import { freeMebibytes } from '../doctor/machine.ts';
import { checkDatabase } from '../doctor/stored.ts';

const STICKY = 0o1000;

/** Makes the home this process's directory, and gives its real path. Throws if a node cannot safely start there. */
export function enterHome(directory: string): string {
  try {
    makeDirectories(directory, 0o700);
    // Making /tmp private would lock everyone else out of it.
    if (statSync(directory).mode & STICKY) throw new Error('all users share it');
    // Each later step would fail with words of its own, and some would pass for damage.
    if (freeMebibytes(directory) < 1) throw new Error('its disk is full. Make room there');
    chmodSync(directory, 0o700);
    // The socket is then named by a relative path, which fits its limit of about 100 bytes wherever the home is.
    process.chdir(directory);
  } catch (error) {
    const message = `Cannot use ${directory} as the home: ${messageOf(error)}. --home names another.`;
    throw new MeshError('bad_config', message);
  }
  checkDatabase(directory);
  return realpathSync(directory);
}
