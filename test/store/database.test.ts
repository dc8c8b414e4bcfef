import assert from 'node:assert/strict';
import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { Database } from '../../src/store/database.ts';
import { tempDir, test } from '../support/suite.ts';

const PAGE = 4096;

/** Opens a copy of a flushed database's one file, after `change` has had its bytes. */
function openCopy(change = (bytes) => bytes) {
  const [original, copy] = [join(tempDir(), 'tasks.db'), join(tempDir(), 'tasks.db')];
  const database = new Database(original, assert.fail);
  database.write("INSERT INTO heartbeats VALUES ('bot', 'books')");
  database.flush();
  const bytes = readFileSync(original);
  change(bytes);
  writeFileSync(copy, bytes);
  return new Database(copy, assert.fail);
}

test('after a clean stop, the one file holds everything', () => {
  assert.deepEqual(openCopy().all('SELECT * FROM heartbeats'), [{ agent: 'bot', books: 'books' }]);
});

test('damage that only a read meets is named, with the way out', () => {
  const database = openCopy((bytes) => {
    const start = Math.floor(bytes.indexOf('botbooks') / PAGE) * PAGE;
    bytes.fill(0xff, start, start + PAGE);
  });
  const damaged = { code: 'damaged_state', message: /tasks\.db: .*Restore it from a backup/ };
  assert.throws(() => database.get('SELECT * FROM heartbeats'), damaged);
  assert.throws(() => database.all('SELECT * FROM heartbeats'), damaged);
});

test("a later version's database asks for an upgrade, not for its removal", () => {
  const USER_VERSION_AT = 60;
  assert.throws(() => openCopy((bytes) => bytes.writeUInt32BE(99, USER_VERSION_AT)), {
    message: /Upgrade a2a-mesh\.$/,
  });
});

test.run();
