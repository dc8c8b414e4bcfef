// Deriving the key of a mesh token is slow on purpose, and the nodes of a test file all derive the same one.
// Loaded ahead of the product, this keeps each real result in the directory SCRYPT_RESULTS for the next to ask.
const crypto = require('node:crypto');
const { existsSync, readFileSync, renameSync, writeFileSync } = require('node:fs');
const { syncBuiltinESMExports } = require('node:module');
const { join } = require('node:path');

const derive = crypto.scrypt;
crypto.scrypt = (...args) => {
  const done = args.pop();
  const path = join(process.env.SCRYPT_RESULTS, crypto.createHash('sha256').update(JSON.stringify(args)).digest('hex'));
  if (existsSync(path)) return void setImmediate(done, null, readFileSync(path));
  derive(...args, (error, key) => {
    if (key) {
      writeFileSync(`${path}.${process.pid}`, key);
      renameSync(`${path}.${process.pid}`, path);
    }
    done(error, key);
  });
};
syncBuiltinESMExports();
