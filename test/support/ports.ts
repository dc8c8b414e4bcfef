import { randomInt } from 'node:crypto';
import { once } from 'node:events';
import { createServer } from 'node:net';

// Below the range that Linux and macOS give to outgoing connections and to `listen(0)`.
const [LOWEST, TRIPLES] = [20_000, 4000];

async function occupy(port) {
  const server = createServer().listen(port, '127.0.0.1').unref();
  return once(server, 'listening').then(
    () => server,
    () => undefined,
  );
}

/** A port that stays free while its node is down, as does the next, for a proxy. Holding the third keeps other tests off. */
export async function reservePort() {
  for (let tries = 0; tries < 100; tries++) {
    const port = LOWEST + 3 * randomInt(TRIPLES);
    const trial = (await occupy(port + 2)) && (await occupy(port));
    if (trial) return once(trial.close(), 'close').then(() => port);
  }
  throw new Error('There is no free port.');
}
