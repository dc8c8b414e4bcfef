// npm run sim -- [names] [--seed N] [--quick] [--minutes N]. Each scenario has a process and a network of its own.
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { loadavg } from 'node:os';
import { text } from 'node:stream/consumers';
import { fileURLToPath } from 'node:url';
import { program } from 'commander';
import { namespaces } from '../test/support/namespaces.ts';
import { SCENARIOS } from './kit/catalogue.ts';

// Most scenarios spend their time waiting for a silence to be noticed.
const AT_ONCE = 3;
const PLAY = fileURLToPath(new URL('kit/play.ts', import.meta.url));
const all = Object.keys(SCENARIOS);

program
  .name('npm run sim --')
  .argument('[names...]', `scenarios, or the starts of their names: ${all.join(', ')}`)
  .option('--seed <n>', 'fixes what each scenario chooses at random', '1')
  .option('--quick', 'leave out the slow scenarios, and allow for a shared machine')
  .option('--minutes <n>', 'how long the soak works', Number, 20)
  .parse();
const { seed, quick, minutes } = program.opts();
if (!(minutes > 0)) program.error('--minutes takes a number above 0.', { exitCode: 2 });
const isMeant = (name, word) => (all.includes(word) || SCENARIOS[name].long ? name === word : name.startsWith(word));
const unknown = program.args.find((start) => !all.some((name) => isMeant(name, start)));
if (unknown) program.error(`There is no scenario ${unknown}. There are: ${all.join(', ')}.`, { exitCode: 2 });
if (!namespaces) program.error('Simulations need Linux, iproute2 and the right to make network namespaces.');

const isUsual = ({ slow, long }) => !long && !(quick && slow);
const chosen = all.filter((name) =>
  program.args.length > 0 ? program.args.some((word) => isMeant(name, word)) : isUsual(SCENARIOS[name]),
);
let failed = 0;

async function play(name) {
  const began = performance.now();
  const child = spawn(process.execPath, ['--import', 'tsx', PLAY, name, JSON.stringify(program.opts())], {
    stdio: ['ignore', 'pipe', 'inherit'],
  });
  const [output, [code]] = await Promise.all([text(child.stdout), once(child, 'exit')]);
  if (code !== 0) failed++;
  const seconds = ((performance.now() - began) / 1000).toFixed(1);
  console.log(`${code === 0 ? 'ok  ' : 'FAIL'} ${name} (seed ${seed}, ${seconds} s, load ${loadavg()[0].toFixed(1)})`);
  process.stdout.write(output.replace(/^(?=.)/gm, '       '));
}

const together = chosen.filter((name) => !SCENARIOS[name].alone).values();
await Promise.all(
  Array.from({ length: AT_ONCE }, async () => {
    for (const name of together) await play(name);
  }),
);
for (const name of chosen) if (SCENARIOS[name].alone) await play(name);
console.log(`${chosen.length - failed} passed, ${failed} failed`);
process.exitCode = failed > 0 ? 1 : 0;
