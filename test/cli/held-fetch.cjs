// Preloaded into `fetch`. After its first write it makes the file HELD, and goes on once GO exists.
const { appendFileSync, existsSync, promises } = require('node:fs');
const { setTimeout: pause } = require('node:timers/promises');

const { HELD, GO } = process.env;

promises.open(__filename).then((handle) => {
  const files = Object.getPrototypeOf(handle);
  const { appendFile } = files;
  files.appendFile = async function (...args) {
    files.appendFile = appendFile;
    await this.appendFile(...args);
    appendFileSync(HELD, 'x');
    while (!existsSync(GO)) await pause(10);
  };
  return handle.close();
});
