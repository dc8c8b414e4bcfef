import assert from 'node:assert/strict';
import { once } from 'node:events';
import { createReadStream, createWriteStream, readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { createServer } from 'node:http';
import { join } from 'node:path';
import * as tar from 'tar';
import { promptFor, startMockModel } from '../support/mock-model.ts';
import { startNode, TestNode } from '../support/nodes.ts';
import { needsOf, REAL_AGENTS, realAgent, rerunWithOnlyLoopback } from '../support/real-agents.ts';
import { defer, tempDir, test } from '../support/suite.ts';

rerunWithOnlyLoopback();

/** Serves `directory` for GET and PUT, as a bucket would, and gives its host and port. */
async function serveBucket(directory) {
  const server = createServer((request, response) => {
    const file = join(directory, request.url);
    if (request.method === 'GET') createReadStream(file).pipe(response);
    else request.pipe(createWriteStream(file)).on('close', () => response.end());
  });
  defer(() => server.close().closeAllConnections());
  await once(server.listen(0, '127.0.0.1'), 'listening');
  return `127.0.0.1:${server.address().port}`;
}

async function editsAnArchive(name) {
  const [bucket, sent, returned] = [tempDir(), tempDir(), tempDir()];
  writeFileSync(join(sent, 'notes.txt'), 'first draft\n');
  writeFileSync(join(sent, 'other.txt'), 'left alone\n');
  await tar.create({ cwd: sent, gzip: true, file: join(bucket, 'in.tgz') }, ['.']);
  const [host, model] = [await serveBucket(bucket), await startMockModel()];

  const b = new TestNode('b', { security: { allowed_private_targets: [host] } });
  b.configure({ agents: { [name]: realAgent(name, model, b.userHome) } });
  await b.start();
  const a = await startNode('a', { mesh: { seeds: [`127.0.0.1:${b.port}`] } });
  await a.sees('b');

  const text = promptFor({ read: 'notes.txt' }, { write: 'notes.txt', text: `edited by ${name}\n` });
  const { result, error } = await a.rpc('tasks/send', {
    skill: name,
    message: { parts: [{ type: 'text', text }] },
    workspace_in_url: `http://${host}/in.tgz`,
    workspace_out_url: `http://${host}/out.tgz`,
  });
  assert.equal(result?.status.state, 'completed', JSON.stringify(error ?? result));
  assert.equal(result.metadata.denied, undefined);
  assert.match(result.artifacts[0].parts[0].text, /Done\..*first draft/s);

  await tar.extract({ cwd: returned, file: join(bucket, 'out.tgz') });
  const files = readdirSync(returned).sort();
  assert.deepEqual(files, ['notes.txt', 'other.txt']);
  const contents = files.map((file) => readFileSync(join(returned, file), 'utf8'));
  assert.deepEqual(contents, [`edited by ${name}\n`, 'left alone\n']);
}

for (const name of REAL_AGENTS) {
  test(`real ${name} on a peer edits a file in an archive, and the archive comes back`, () => editsAnArchive(name), {
    needs: needsOf(name),
  });
}

test.run();
