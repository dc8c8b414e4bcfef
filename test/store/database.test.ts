import assert from 'node:assert/strict';
import {
  appendFileSync,
  cpSync,
  existsSync,
  readFileSync,
  rmSync,
  statSync,
  truncateSync,
  writeFileSync,
} from 'node:fs';
import { dirname, join } from 'node:path';
import { DatabaseSync } from 'node:sqlite';
import { setImmediate as nextTurn } from 'node:timers/promises';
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
  assert.deepEqual(structuredClone(openCopy().all('SELECT * FROM heartbeats')), [{ agent: 'bot', books: 'books' }]);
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

test('a lock that another program holds is not put down to a node alone', () => {
  const path = join(tempDir(), 'tasks.db');
  using other = new DatabaseSync(path);
  other.exec('BEGIN EXCLUSIVE');
  assert.throws(() => new Database(path, assert.fail), { message: /close the program that has .*tasks\.db open/ });
});

/** A database that has acknowledged `count` rows. `crash` gives the path of a copy of its files as they are then. */
async function running(count, books = 'books') {
  const path = join(tempDir(), 'tasks.db');
  const database = new Database(path, assert.fail);
  for (let n = 0; n < count; n++) {
    database.write('INSERT INTO heartbeats VALUES (?, ?)', `${n}`, books);
    await database.durable();
  }
  function crash() {
    const copy = tempDir();
    cpSync(dirname(path), copy, { recursive: true });
    return join(copy, 'tasks.db');
  }
  return { database, crash };
}
const rowsIn = (path) => new Database(path, assert.fail).all('SELECT agent FROM heartbeats').length;

test('a log that is deleted or cut short after a crash is refused, until it is put back or given up', async () => {
  const { crash } = await running(3);
  for (const spoil of [rmSync, truncateSync, (wal) => truncateSync(wal, statSync(wal).size - 1)]) {
    const path = crash();
    const wal = `${path}-wal`;
    const whole = readFileSync(wal);
    spoil(wal);
    const left = () => existsSync(wal) && readFileSync(wal);
    const spoilt = left();
    const message = /tasks\.db-wal (is missing|has been cut short).*delete .*tasks\.db-synced/;
    assert.throws(() => rowsIn(path), { code: 'damaged_state', message });
    assert.deepEqual(left(), spoilt);
    writeFileSync(wal, whole);
    assert.equal(rowsIn(path), 3);
  }
  const path = crash();
  truncateSync(`${path}-wal`, statSync(`${path}-wal`).size - 1);
  rmSync(`${path}-synced`);
  assert.equal(rowsIn(path), 2);
});

test('what a crash, a power cut or a stop leaves is not taken for a log that was cut', async () => {
  // Enough for SQLite to start the log over.
  const { database, crash } = await running(6, 'x'.repeat(2 ** 20));
  for (const leave of [
    () => undefined,
    (path) => appendFileSync(`${path}-wal`, 'a torn frame'),
    (path) => truncateSync(`${path}-synced`),
    (path) => writeFileSync(`${path}-synced`, Buffer.alloc(16)),
  ]) {
    const path = crash();
    leave(path);
    assert.equal(rowsIn(path), 6);
  }

  database.write("INSERT INTO heartbeats VALUES ('last', ?)", 'x'.repeat(8 << 20));
  const syncing = database.durable();
  // The stop comes while that sync is under way.
  await Promise.resolve().then(nextTurn);
  database.flush();
  await syncing;
  assert.equal(rowsIn(crash()), 7);
});

test('with the database and its log moved away, a node starts with no tasks, and again after that', async () => {
  const path = (await running(30)).crash();
  for (const file of [path, `${path}-wal`]) rmSync(file);
  assert.equal(rowsIn(path), 0);
  const copy = tempDir();
  cpSync(dirname(path), copy, { recursive: true });
  assert.equal(rowsIn(join(copy, 'tasks.db')), 0);
});

test.run();
