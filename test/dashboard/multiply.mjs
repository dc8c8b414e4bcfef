// Gives a stopped node's database many copies of its first task: multiply.mjs FILE COUNT
// It is a process of its own, since only its end frees the database's lock.
import { DatabaseSync } from 'node:sqlite';

const [file, count] = process.argv.slice(2);
const database = new DatabaseSync(file);
const id = "printf('%08x-0000-4000-8000-000000000000', n)";
const changed = { row: 'NULL', id, context: id, spec: `json_set(spec, '$.id', ${id}, '$.title', 'Chore ' || n)` };
const columns = database
  .prepare('PRAGMA table_info(tasks)')
  .all()
  .map(({ name }) => name);
database.exec(`WITH RECURSIVE numbers(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM numbers WHERE n < ${Number(count)})
  INSERT INTO tasks (${columns}) SELECT ${columns.map((name) => changed[name] ?? name)} FROM tasks, numbers WHERE row = 1`);
