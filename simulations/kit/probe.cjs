// Loaded ahead of a node. On SIGUSR2 it collects garbage, and writes what it still holds to the file PROBE.
const { renameSync, writeFileSync } = require('node:fs');
const { getHeapCodeStatistics, setFlagsFromString } = require('node:v8');
const { runInNewContext } = require('node:vm');

const { PROBE } = process.env;
setFlagsFromString('--expose-gc');
const gc = runInNewContext('gc');
// Only this kind gives back the young generation, some 60 MiB, which V8 otherwise does when it next finds itself idle.
const collect = () => gc({ type: 'major', execution: 'sync', flavor: 'last-resort' });

process.on('SIGUSR2', () => {
  // Buffers and finalised objects are freed by the pass after the one that finds them.
  collect();
  setImmediate(() => {
    collect();
    const handles = process.getActiveResourcesInfo().length;
    writeFileSync(`${PROBE}.new`, JSON.stringify({ ...process.memoryUsage(), ...getHeapCodeStatistics(), handles }));
    renameSync(`${PROBE}.new`, PROBE);
  });
});
