// Two nodes' homes and a project, in one directory that can be packed and then unpacked anywhere.
import { once } from 'node:events';
import { mkdirSync, readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { createServer } from 'node:http';
import { join } from 'node:path';
import { DatabaseSync } from 'node:sqlite';
import { text } from 'node:stream/consumers';
import { AGENT, launch, PROGRAM } from '../support/nodes.ts';
import { defer } from '../support/suite.ts';

export const ARCHIVES = 'test/homes';
/** Stands for the directory inside an archive. */
export const NOWHERE = '/kept-homes';

export const filesUnder = (root) =>
  readdirSync(root, { recursive: true, withFileTypes: true })
    .filter((entry) => entry.isFile())
    .map((entry) => join(entry.parentPath, entry.name));

function relocateDatabase(path, from, to) {
  const database = new DatabaseSync(path, { returnArrays: true });
  const columns = database
    .prepare(
      "SELECT t.name, c.name FROM sqlite_schema t, pragma_table_info(t.name) c WHERE t.type = 'table' AND c.type = 'TEXT'",
    )
    .all();
  for (const [table, column] of columns)
    database.prepare(`UPDATE ${table} SET ${column} = replace(${column}, ?, ?)`).run(from, to);
  // Leaves no old text in free pages, and nothing in the write-ahead log.
  database.exec('VACUUM; PRAGMA journal_mode=DELETE');
  database.close();
}

/** Rewrites each path that starts with `from`. */
export function relocate(root, from, to) {
  for (const path of filesUnder(root).filter((each) => each.endsWith('/tasks.db'))) relocateDatabase(path, from, to);
  for (const path of filesUnder(root)) {
    const bytes = readFileSync(path);
    if (bytes.includes(from) && !bytes.includes(0)) writeFileSync(path, bytes.toString().replaceAll(from, to));
  }
}

/** The command line for the homes under `root`, and what their webhook has heard. */
export async function useHomes(root) {
  const heard = [];
  const receiver = createServer(async (request, response) => {
    heard.push(await text(request));
    response.end();
  }).listen(0, '127.0.0.1');
  await once(receiver, 'listening');
  defer(() => receiver.close());
  const env = {
    ...{ PATH: process.env.PATH, HOME: join(root, 'user'), NODE: process.execPath, AGENT },
    WEBHOOK: `http://127.0.0.1:${receiver.address().port}/`,
  };
  mkdirSync(env.HOME, { recursive: true });
  const on =
    (name) =>
    async (...args) => {
      const command = [process.execPath, PROGRAM, '--json', '--home', join(root, name), ...args];
      const result = JSON.parse((await launch(command, { env, cwd: join(root, 'app') }).done).stdout);
      if (result.error && !result.id) throw new Error(result.error.message);
      return result;
    };
  const [laptop, desktop] = [on('laptop'), on('desktop')];
  defer(() => Promise.all([laptop, desktop].map((cli) => cli('down', '--now'))));
  return { laptop, desktop, heard };
}

/** What a person can see of a node, and must still see after an upgrade. */
export async function factsOf(cli) {
  const [status, mesh, operator, tasks, audit, peers, heartbeats] = await Promise.all(
    ['status', 'token', 'token --operator', 'tasks', 'audit', 'peers', 'heartbeat'].map((line) =>
      cli(...line.split(' ')),
    ),
  );
  return {
    key: status.key,
    tokens: [mesh.token, operator.token],
    tasks: tasks.map(({ id, context_id, agent, node, state, reply, error, changes, created_at }) => ({
      ...{ id, context_id, agent, node, state, reply, created_at },
      error: error?.code ?? null,
      changes: changes && { status: changes.status, paths: changes.files.map(({ path }) => path) },
    })),
    audit: audit.map(({ at, task_id, detail, outcome }) => ({ at, task_id, detail, outcome })),
    peers: peers.map(({ name, skills }) => ({ name, skills })),
    unread: heartbeats.map(({ unread }) => unread),
  };
}
