// Plays one scenario: play.ts NAME OPTIONS, which are JSON. The exit code says whether it held.
import { withCleanUp } from '../../test/support/suite.ts';
import { SCENARIOS } from './catalogue.ts';
import { Network } from './network.ts';
import { World } from './world.ts';

const LOG_LINES = 12;
const [name, options] = [process.argv[2], JSON.parse(process.argv[3])];
const { play, long, minutes: spare = 2 } = SCENARIOS[name];
const minutes = spare + (long ? options.minutes : 0);

await withCleanUp(async () => {
  const world = new World(await Network.create(), { ...options, seed: `${name} ${options.seed}` });
  // However the scenario ends, its nodes are stopped.
  const cutShort = new Promise((_, reject) => {
    setTimeout(() => reject(new Error(`not done in ${minutes} minutes`)), minutes * 60_000);
    for (const signal of ['SIGINT', 'SIGTERM']) process.on(signal, () => reject(new Error('interrupted')));
    process.on('uncaughtException', reject);
  });
  await Promise.race([play(world), cutShort]).catch((error) => {
    for (const node of world.machines) node.retired = true;
    for (const node of world.machines) {
      for (const line of node.log().trimEnd().split('\n').slice(-LOG_LINES)) console.log(`${node.name}: ${line}`);
    }
    throw error;
  });
  // Together, since those that were left would keep dialling the rest.
  await Promise.all(world.machines.map((node) => node.kill('SIGTERM')));
}).catch((error) => {
  console.log(error.stack);
  process.exitCode = 1;
});
process.exit();
