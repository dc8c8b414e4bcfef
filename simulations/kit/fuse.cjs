// Loaded ahead of a node. Once the file FUSE holds a number, the node dies by kill -9 at that step from then on, and
// leaves the step's name in FUSE.blown. A step is each side of a commit or of a rename, and the start of a process.
const { ChildProcess } = require('node:child_process');
const fs = require('node:fs');
const { syncBuiltinESMExports } = require('node:module');
const { basename } = require('node:path');
const { DatabaseSync } = require('node:sqlite');

const { FUSE } = process.env;

function step(name) {
  if (!fs.existsSync(FUSE)) return;
  const left = Number(fs.readFileSync(FUSE, 'utf8')) - 1;
  if (left > 0) return fs.writeFileSync(FUSE, String(left));
  fs.rmSync(FUSE);
  fs.writeFileSync(`${FUSE}.blown`, name);
  process.kill(process.pid, 'SIGKILL');
}

const { exec } = DatabaseSync.prototype;
DatabaseSync.prototype.exec = function (sql) {
  if (sql === 'COMMIT') step('before a commit');
  const result = exec.call(this, sql);
  if (sql === 'COMMIT') step('after a commit');
  return result;
};

const { spawn } = ChildProcess.prototype;
ChildProcess.prototype.spawn = function (options) {
  const result = spawn.call(this, options);
  step(
    `after starting ${basename(options.file)} ${options.args.find((word, at) => at && /^[a-z][a-z-]+$/.test(word))}`,
  );
  return result;
};

const { rename } = fs.promises;
fs.promises.rename = async (from, to) => {
  step(`before renaming ${from}`);
  await rename(from, to);
  step(`after renaming ${from}`);
};
syncBuiltinESMExports();
