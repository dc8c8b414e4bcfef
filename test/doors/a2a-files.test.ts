import assert from 'node:assert/strict';
import { randomBytes } from 'node:crypto';
import { existsSync } from 'node:fs';
import { basename, dirname } from 'node:path';
import { fileURLToPath } from 'node:url';
import { script, scripted, startMesh, startNode } from '../support/nodes.ts';
import { perFile, test, until } from '../support/suite.ts';
import { startReceiver } from './webhook-receiver.ts';

const agent = (...flags) => ({
  command: process.execPath,
  acp_args: [fileURLToPath(new URL('parts-agent.mjs', import.meta.url)), ...flags],
});
const base64 = (text) => Buffer.from(text).toString('base64');
const send = (tenant, ...parts) => ({ tenant, message: { messageId: 'm', role: 'ROLE_USER', parts } });
const PICTURE = randomBytes(100_000).toString('base64');

async function reply(node, params, method = 'SendMessage') {
  const { result, error } = await node.rpc(method, params);
  const task = result?.task ?? result;
  assert.ok(task?.artifacts, JSON.stringify(error ?? task.status));
  return { task, text: task.artifacts[0].parts[0].text };
}

const shared = perFile(async () => {
  const server = await startReceiver();
  const agents = {
    plain: agent(),
    rich: agent('--rich'),
    shell: { permissions: 'auto', max_permissions: 'auto' },
    echo: { mode: 'command', command: 'echo' },
  };
  const [a] = await startMesh({
    a: { agents: { bot: scripted() }, security: { allowed_private_targets: [server.host] } },
    b: { agents },
  });
  return { a, server };
});

test("a caller's files reach any agent over a hop, outside its directory, with the A2A ids", async () => {
  const { a, server } = await shared();
  server.files['/notes.txt'] = 'fetched';
  const parts = [
    { text: 'look', data: null, url: null },
    { text: null, data: { n: 1 } },
    { raw: PICTURE, filename: '../../shot.png', media_type: 'image/png' },
    { url: `http://${server.host}/notes.txt?signature=x`, data: null },
    { raw: Buffer.from([255, 254]).toString('base64url'), filename: 'notes.txt' },
  ];
  const plain = await reply(a, send('plain', ...parts));
  const { prompt, _meta, files, cwd } = JSON.parse(plain.text);
  assert.deepEqual([prompt.map(({ type }) => type), prompt[0].text, cwd], [['text', 'text'], 'look\n{"n":1}', []]);
  assert.deepEqual(_meta.a2a, { taskId: plain.task.id, contextId: plain.task.contextId, messageId: 'm' });
  assert.deepEqual(
    Object.entries(files).map(([path, bytes]) => [basename(dirname(path)), basename(path), bytes]),
    [
      [plain.task.id, 'shot.png', PICTURE],
      [plain.task.id, 'notes.txt', base64('fetched')],
      [plain.task.id, '3-notes.txt', '//4='],
    ],
  );
  const [asked] = (await a.rpc('GetTask', { id: plain.task.id, historyLength: 1 })).result.history;
  assert.deepEqual(asked.parts[1], { raw: PICTURE, filename: '../../shot.png', mediaType: 'image/png' });

  const [, , image, resource, ...more] = JSON.parse((await reply(a, send('rich', ...parts))).text).prompt;
  assert.deepEqual(
    [image, resource.text.split('\n')[1], more],
    [{ type: 'image', data: PICTURE, mimeType: 'image/png' }, 'fetched', []],
  );
  assert.equal(JSON.parse((await reply(a, send('rich', parts[3]))).text).prompt[2].resource.text, 'fetched');
  assert.equal((await reply(a, send('shell', { text: 'cat "$A2A_MESH_FILES"/notes.txt' }, parts[3]))).text, 'fetched');
  assert.match((await reply(a, send('echo', parts[3]))).text, /^See the attached files\.\n.*\n.*\n.*\/notes\.txt\n$/);

  const file = { type: 'file', file: { name: 'old.txt', bytes: base64('old'), uri: null } };
  const old = JSON.parse(
    (await reply(a, { id: 'mine', skill: 'plain', message: { role: 'user', parts: [file] } }, 'tasks/send')).text,
  );
  assert.deepEqual([Object.values(old.files), old._meta.a2a.taskId], [[base64('old')], 'mine']);
});

test("a file's URL goes through the guard and the limits, and files go when their task is forgotten", async () => {
  const [server, unlisted] = [await startReceiver(), await startReceiver()];
  server.files['/large'] = 'x'.repeat(40_000);
  const node = await startNode('a', {
    agents: { plain: agent() },
    security: { allowed_private_targets: [server.host] },
    limits: { request_body: '64KiB', attachments: 2, retention: '1s' },
  });
  const large = { url: `http://${server.host}/large` };
  for (const [parts, words] of [
    [[{ url: unlisted.url }], /allowed_private_targets/],
    [[{ url: `http://${server.host}/missing` }], /404/],
    [[large, large], /limits\.request_body/],
    [[large, large, large], /limits\.attachments/],
  ])
    assert.match((await node.rpc('SendMessage', send('plain', ...parts))).error.message, words);
  assert.deepEqual(await node.api('/api/tasks'), []);

  const [path] = Object.keys(JSON.parse((await reply(node, send('plain', large))).text).files);
  await until('the file to go', () => !existsSync(dirname(path)));
});

test('two sends of one 0.1 id start one task, though a file is still downloading when the second comes', async () => {
  const { a, server } = await shared();
  server.files['/hook'] = 'content';
  const before = (await a.api('/api/tasks')).length;
  const parts = [{ text: script({ ask: 'git push --force' }) }, { file: { uri: server.url } }];
  await Promise.all([1, 2].map(() => a.rpc('tasks/send', { id: 'twice', skill: 'bot', message: { parts } })));
  assert.equal((await a.api('/api/tasks')).length, before + 1);
});

test("an agent's images, resources and links come back as file and data parts in each dialect", async () => {
  const { a } = await shared();
  const text = `send ${JSON.stringify([
    { type: 'text', text: 'See ' },
    { type: 'image', data: PICTURE, mimeType: 'image/png' },
    { type: 'resource', resource: { uri: 'file:///w/out.txt', mimeType: 'text/plain', text: 'héllo' } },
    { type: 'resource', resource: { uri: 'file:///w/out.json', mimeType: 'application/json', text: '{"n":1}' } },
    { type: 'resource_link', uri: 'https://files.test/r.pdf', name: 'r.pdf' },
  ])}`;
  const { task } = await reply(a, send('plain', { text }));
  assert.deepEqual(
    task.artifacts.flatMap(({ parts }) => parts),
    [
      { text: 'See https://files.test/r.pdf' },
      { raw: PICTURE, mediaType: 'image/png' },
      { raw: base64('héllo'), filename: 'out.txt', mediaType: 'text/plain' },
      { data: { n: 1 } },
      { url: 'https://files.test/r.pdf', filename: 'r.pdf' },
    ],
  );
  const streamed = [];
  for await (const { artifactUpdate } of a.stream('SendStreamingMessage', send('plain', { text })))
    if (artifactUpdate && artifactUpdate.artifact.artifactId !== 'reply') streamed.push(artifactUpdate.artifact);
  assert.deepEqual(streamed, task.artifacts.slice(1));

  for (const [method, tag] of [
    ['message/send', 'kind'],
    ['tasks/send', 'type'],
  ]) {
    const params = {
      id: 'parts',
      skill: 'plain',
      message: { messageId: 'm', role: 'user', parts: [{ [tag]: 'text', text }] },
    };
    assert.deepEqual(
      (await reply(a, params, method)).task.artifacts.slice(2).flatMap(({ parts }) => parts),
      [
        { [tag]: 'file', file: { name: 'out.txt', mimeType: 'text/plain', bytes: base64('héllo') } },
        { [tag]: 'data', data: { n: 1 } },
        { [tag]: 'file', file: { name: 'r.pdf', uri: 'https://files.test/r.pdf' } },
      ],
    );
  }
});

test.run();
