import assert from 'node:assert/strict';
import { once } from 'node:events';
import { readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { createServer } from 'node:http';
import { join } from 'node:path';
import { buffer } from 'node:stream/consumers';
import * as tar from 'tar';
import { script, scripted, startMesh } from '../support/nodes.ts';
import { defer, perFile, tempDir, test } from '../support/suite.ts';

function archiveOf(files) {
  const cwd = tempDir();
  for (const [name, text] of Object.entries(files)) writeFileSync(join(cwd, name), text);
  return Buffer.concat([...tar.createSync({ cwd, gzip: true }, ['.'])]);
}

function filesIn(archive) {
  const cwd = tempDir();
  tar.extractSync({ cwd, input: archive });
  return Object.fromEntries(readdirSync(cwd).map((name) => [name, readFileSync(join(cwd, name), 'utf8')]));
}

/** A hop, and a store on loopback that only the executor may reach. A PUT to /full fails. */
async function setUp(allowed = true) {
  const [objects, requests] = [new Map(), []];
  const server = createServer(async (request, response) => {
    requests.push(request.url);
    if (request.method === 'PUT') objects.set(request.url, await buffer(request));
    response
      .writeHead(request.url.startsWith('/full') ? 507 : 200)
      .end(request.method === 'GET' ? objects.get(request.url) : '');
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  defer(() => server.close().closeAllConnections());
  const host = `127.0.0.1:${server.address().port}`;
  const [a, b] = await startMesh({
    a: {},
    b: { agents: { bot: scripted() }, security: { allowed_private_targets: allowed ? [host] : [] } },
  });
  const send = (text, out = '/out', method = 'SendMessage') =>
    a.rpc(method, {
      id: 'mine',
      message: { messageId: 'm', role: method.includes('/') ? 'user' : 'ROLE_USER', parts: [{ text }] },
      workspace_in_url: `http://${host}/in`,
      workspace_out_url: `http://${host}${out}`,
    });
  return { a, b, objects, requests, send };
}
const shared = perFile(setUp);

test('the edited archive is uploaded before the task completes, and holds nothing of an earlier one', async () => {
  const { objects, send } = await shared();
  objects.set('/in', archiveOf({ keep: '1', drop: '2' }));
  const { result } = await send(script({ shell: 'rm drop' }, { write: 'new', text: '3' }));
  assert.equal(result.task.status.state, 'TASK_STATE_COMPLETED');
  assert.deepEqual(filesIn(objects.get('/out')), { keep: '1', new: '3' });

  objects.set('/in', archiveOf({ second: '4' }));
  await send('change nothing');
  assert.deepEqual(filesIn(objects.get('/out')), { second: '4' });
});

test('a refused URL is -32014 in every dialect, before any download, and no send waits for an absent judge', async () => {
  const { a, b, requests, send } = await setUp(false);
  for (const method of [
    'SendMessage',
    'SendStreamingMessage',
    'message/send',
    'message/stream',
    'tasks/send',
    'tasks/sendSubscribe',
  ]) {
    assert.equal((await send('hi', '/out', method)).error.code, -32014, method);
  }
  await b.kill('SIGTERM');
  await a.sees('b', false);
  const { result } = await a.rpc(
    'message/send',
    {
      message: { messageId: 'm', role: 'user', parts: [{ text: 'hi' }] },
      configuration: { blocking: false },
      workspace_in_url: b.url,
    },
    { signal: AbortSignal.timeout(20_000) },
  );
  assert.deepEqual([result.status.state, requests], ['submitted', []]);
});

test('an archive that is cut short fails the task, and the agent never starts', async () => {
  const { a, objects, send } = await shared();
  objects.set('/in', archiveOf({ file: 'text' }).subarray(0, -9));
  const began = a.signal('began');
  const { task } = (await send(script({ mark: began.path }))).result;
  assert.deepEqual(
    [task.status.state, task.metadata.error_code, began.count()],
    ['TASK_STATE_FAILED', 'bad_archive', 0],
  );
});

test('a failed upload fails the task and says where the result is kept, without the signed part of the URL', async () => {
  const { b, objects, send } = await shared();
  objects.set('/in', archiveOf({ file: 'text' }));
  const { task } = (await send(script({ write: 'file', text: 'edited' }), '/full?signature=hush')).result;
  const [{ text }] = task.status.message.parts;
  assert.equal(task.metadata.error_code, 'upload_failed');
  assert.deepEqual(filesIn(readFileSync(/kept on b in (.*)$/.exec(text)[1])), { file: 'edited' });
  assert.doesNotMatch(text + b.log(), /hush/);
});

test.run();
