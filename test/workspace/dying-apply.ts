// Applies a result, and dies by SIGKILL once it has changed the given number of files in the tree.
import fs from 'node:fs';
import { syncBuiltinESMExports } from 'node:module';
import { ends } from './trip.ts';

const { home, sent, result, changes } = JSON.parse(process.argv[2]);
let left = changes;
for (const name of ['renameSync', 'unlinkSync']) {
  const real = fs[name];
  fs[name] = (...paths) => {
    if (String(paths.at(-1)).startsWith(sent.root) && left-- === 0) process.kill(process.pid, 'SIGKILL');
    return real(...paths);
  };
}
syncBuiltinESMExports();
await ends({ home }).origin.apply(sent, result, {});
