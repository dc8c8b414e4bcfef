// Real agents called by others than a person in a project: an A2A client, and another agent.
import assert from 'node:assert/strict';
import { once } from 'node:events';
import { createReadStream, createWriteStream, readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { createServer } from 'node:http';
import { join } from 'node:path';
import * as tar from 'tar';
import { promptFor } from '../support/mock-model.ts';
import { startNode } from '../support/nodes.ts';
import { programOf, REAL_AGENTS, rerunWithOnlyLoopback } from '../support/real-agents.ts';
import { defer, perFile, tempDir, test } from '../support/suite.ts';
import { assertDone, atWork, INSTALLED, startNodes, testEach } from './hop.ts';

rerunWithOnlyLoopback();

// Gemini and Qwen otherwise start themselves a second time, which control.test.ts covers.
const env = { GEMINI_CLI_NO_RELAUNCH: 'true', QWEN_CODE_NO_RELAUNCH: 'true' };
const PIXEL = 'iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg==';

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

const nodes = perFile(async () => {
  const bucket = tempDir();
  const host = await serveBucket(bucket);
  const config = { security: { allowed_private_targets: [host] } };
  return { bucket, host, ...(await startNodes(INSTALLED, ['claude'], config, env)) };
});

testEach("on a peer is given an A2A caller's files, and edits an archive that then comes back", async (name) => {
  const { a, bucket, host } = await nodes();
  const [sent, returned] = [tempDir(), tempDir()];
  writeFileSync(join(sent, 'notes.txt'), 'first draft\n');
  writeFileSync(join(sent, 'other.txt'), 'left alone\n');
  await tar.create({ cwd: sent, gzip: true, file: join(bucket, 'in.tgz') }, ['.']);
  const text = promptFor(
    { read: 'notes.txt' },
    { write: 'notes.txt', text: `edited by ${name}\n` },
    { recall: 'first draft|marmalade|attachments/[\\w-]+/dot\\.png|iVBORw0KGgo' },
  );
  const files = [
    { bytes: Buffer.from('The word is marmalade.').toString('base64'), name: 'word.txt', mimeType: 'text/plain' },
    { bytes: PIXEL, name: 'dot.png', mimeType: 'image/png' },
  ];
  const { result, error } = await a.rpc('tasks/send', {
    skill: `${name}@b`,
    message: { parts: [{ type: 'text', text }, ...files.map((file) => ({ type: 'file', file }))] },
    workspace_in_url: `http://${host}/in.tgz`,
    workspace_out_url: `http://${host}/${name}.tgz`,
  });
  assert.equal(result?.status.state, 'completed', JSON.stringify(error ?? result));
  assert.equal(result.metadata.denied, undefined);
  const reply = result.artifacts[0].parts[0].text;
  for (const expected of [/first draft/, /marmalade/, /dot\.png/]) assert.match(reply, expected);
  // The others are set up with a model that they do not know to take images.
  if (name === 'claude' || name === 'gemini') assert.match(reply, /iVBORw0KGgo/);

  await tar.extract({ cwd: returned, file: join(bucket, `${name}.tgz`) });
  const contents = readdirSync(returned).map((file) => [file, readFileSync(join(returned, file), 'utf8')]);
  assert.deepEqual(Object.fromEntries(contents), { 'notes.txt': `edited by ${name}\n`, 'other.txt': 'left alone\n' });
});

testEach(
  "on one node delegates to real opencode on another, whose edit ends up in the user's tree",
  async (name) => {
    const { a, project, question } = atWork(await nodes(), name, { 'notes.txt': 'committed\n' });
    project.write('notes.txt', 'uncommitted\n');
    const risky = 'cat notes.txt parent.txt > seen.txt && chmod u+s seen.txt';
    const prompt = promptFor({ shell: risky }, { write: 'child.txt', text: 'from b\n' });
    const steps = promptFor(
      { write: 'parent.txt', text: 'from a\n' },
      { mcp: 'mesh_delegate', input: { agent: 'opencode@b', prompt } },
      { mcp: 'mesh_wait', input: { seconds: 120 } },
      { read: 'child.txt' },
    );
    const running = a.json(['run', `${name}@a`, steps], { cwd: project.cwd });
    const { id, detail } = await question(running);
    assert.equal(detail, risky);
    assert.equal((await a.cli(['approve', id])).code, 0);

    const task = await running;
    assertDone(task);
    assert.match(task.reply, /merged.*from b/s);
    const files = ['parent.txt', 'child.txt', 'seen.txt'].map(project.read);
    assert.deepEqual(files, ['from a\n', 'from b\n', 'uncommitted\nfrom a\n']);
  },
  ['claude'],
);

const loggedOut = perFile(() =>
  startNode('c', { agents: Object.fromEntries(INSTALLED.map((name) => [name, { command: programOf(name), env }])) }),
);

testEach(
  'says that it is not logged in, and what to run',
  async (name) => {
    const { error } = await (await loggedOut()).run(name, 'hello');
    assert.match(error.message, new RegExp(`${name} is not logged in .* run \`${name}`, 's'));
  },
  // With no login, opencode uses a free hosted model.
  REAL_AGENTS.filter((name) => name !== 'opencode'),
);

test.run();
