import assert from 'node:assert/strict';
import { createHmac, generateKeyPairSync } from 'node:crypto';
import { readdirSync, readFileSync } from 'node:fs';
import { connect } from 'node:net';
import { join } from 'node:path';
import { createLog } from '../../src/base/log.ts';
import { Secrets } from '../../src/base/secrets.ts';
import { pushFormats } from '../../src/doors/a2a/push.ts';
import { Guard } from '../../src/net/guard.ts';
import { Database } from '../../src/store/database.ts';
import { Sealer } from '../../src/store/sealer.ts';
import { Courier } from '../../src/tasks/courier.ts';
import { Journal } from '../../src/tasks/journal.ts';
import { Outbox } from '../../src/tasks/outbox.ts';
import { script, scripted, startMesh, startNode } from '../support/nodes.ts';
import { defer, tempDir, test, until } from '../support/suite.ts';
import { exampleIn } from './doc-example.ts';
import { startReceiver } from './webhook-receiver.ts';

const send = (text, taskPushNotificationConfig, ids = {}) => ({
  message: { messageId: 'm', role: 'ROLE_USER', parts: [{ text }], ...ids },
  configuration: { taskPushNotificationConfig },
});
const allowing = (receiver, more = {}) => ({
  agents: { bot: scripted() },
  security: { allowed_private_targets: [receiver.host] },
  ...more,
});
const isDone = ({ body }) => body.task.status.state === 'TASK_STATE_COMPLETED';

test('a webhook that is down across a crash gets the final state once, and its credentials are nowhere in the home', async () => {
  const receiver = await startReceiver();
  const [a] = await startMesh({ a: allowing(receiver, { agents: {} }), b: { agents: { bot: scripted() } } });
  receiver.down = true;
  const authentication = { scheme: 'Bearer', credentials: 'HUSH-credential' };
  const config = { url: `${receiver.url}/HUSH-path`, token: 'HUSH-token', authentication };
  const { task } = (await a.rpc('SendMessage', send(script({ say: 'long ', times: 50_000 }), config))).result;
  await until('two failed tries', () => receiver.refused >= 2);
  await a.kill();
  await a.start();
  const before = receiver.refused;
  await until('a failed try after the restart', () => receiver.refused > before);
  receiver.down = false;

  const [{ headers, body }] = await receiver.heard(1);
  assert.deepEqual(body, { task });
  assert.deepEqual(
    [headers.authorization, headers['x-a2a-notification-token'], headers['content-type']],
    ['Bearer HUSH-credential', 'HUSH-token', 'application/a2a+json'],
  );
  assert.match(a.log(), /answered 503/);
  for (const name of readdirSync(a.home).filter((each) => /^(tasks\.db|node\.log)/.test(each)))
    assert.ok(!readFileSync(join(a.home, name)).includes('HUSH'), name);

  await a.kill('SIGTERM');
  await a.start();
  const later = (await a.rpc('SendMessage', send('later', { url: receiver.url }))).result.task;
  await receiver.hears((post) => isDone(post) && post.body.task.id === later.id);
  assert.equal(receiver.posts.filter((post) => post.body.task.id === task.id).length, 1);
});

test('a webhook whose name has come to resolve to a private address gets nothing', async () => {
  // The injected dialler notes each address and connects to loopback instead.
  const receiver = await startReceiver();
  const [dialled, lines] = [[], []];
  let address = '93.184.215.14';
  const guard = new Guard({
    allowedPrivateTargets: [],
    resolve: async () => [address],
    connect: (addresses) => dialled.push(...addresses) && connect(receiver.port, '127.0.0.1'),
  });
  const database = new Database(join(tempDir(), 'tasks.db'), assert.fail);
  const journal = new Journal(database, 'me');
  const parts = {
    ...{ database, journal, courier: new Courier(guard), formats: pushFormats, limit: 1 },
    sealer: new Sealer(generateKeyPairSync('ed25519').privateKey),
    log: createLog(new Secrets(), (line) => lines.push(line)),
  };
  const [first, restarted] = [new Outbox(parts), new Outbox(parts)];
  defer(() => [first.stop(), restarted.stop(), database.flush()]);
  const spec = { id: 'task', context: 'context', door: 'a2a', agent: 'bot' };
  const task = journal.create({ spec, origin: 'me', executor: 'me', alias: null, root: null, facts: {} }, 'hi');
  first.set(task, { id: 'hook', format: 'a2a-0.3', settings: { url: 'http://hook.test/' } });
  task.append({ type: 'started', prompt: 'hi', directory: '/' });
  await receiver.heard(1);

  address = '10.0.0.7';
  task.append({ type: 'ended', state: 'completed' });
  const refusals = () => lines.filter((line) => line.includes('in the private range')).length;
  await until('a refusal', () => refusals() === 1);
  first.stop();
  restarted.resume();
  await until('a refusal after the restart', () => refusals() === 2);
  assert.deepEqual([dialled, receiver.posts.map(({ body }) => body.status.state)], [['93.184.215.14'], ['working']]);
});

test('each dialect is told in its own words, and a deleted config hears no more', async () => {
  const receiver = await startReceiver();
  const node = await startNode('a', allowing(receiver));
  const asking = script({ ask: 'git push --force' });
  const { task } = (await node.rpc('SendMessage', send(asking, { id: 'gone', url: `${receiver.url}/1.0` }))).result;
  await receiver.hears(({ body }) => body.task.status.state === 'TASK_STATE_INPUT_REQUIRED');
  const old = { url: `${receiver.url}/0.3`, authentication: { schemes: ['Basic'], credentials: 'eDp5' } };
  const set = await node.rpc('tasks/pushNotificationConfig/set', { taskId: task.id, pushNotificationConfig: old });
  assert.deepEqual(set.result.pushNotificationConfig, { ...old, id: task.id, authentication: { schemes: ['Basic'] } });
  assert.deepEqual((await node.rpc('tasks/pushNotificationConfig/get', { id: task.id })).result, set.result);
  for (const _ of [1, 2])
    assert.deepEqual((await node.rpc('DeleteTaskPushNotificationConfig', { task_id: task.id, id: 'gone' })).result, {});
  assert.equal((await node.rpc('GetTaskPushNotificationConfig', { taskId: task.id, id: 'gone' })).error.code, -32001);
  await node.rpc('CancelTask', { id: task.id });
  const { headers } = await receiver.hears(({ body }) => body.kind === 'task' && body.status.state === 'canceled');
  assert.equal(headers.authorization, 'Basic eDp5');

  const pushNotification = { url: `${receiver.url}/0.1` };
  const message = { role: 'user', parts: [{ type: 'text', text: 'hi' }] };
  const { result } = await node.rpc('tasks/send', { id: 'mine', message, pushNotification });
  assert.deepEqual((await receiver.hears(({ body }) => body.status?.state === 'completed')).body, result);
  const config = { id: 'mine', pushNotificationConfig: { ...pushNotification, token: 'new' } };
  assert.deepEqual((await node.rpc('tasks/pushNotification/set', config)).result, config);
  assert.deepEqual((await node.rpc('tasks/pushNotification/get', { id: 'mine' })).result, config);
  await node.rpc('tasks/send', { id: 'mine', message: { ...message, parts: [{ text: 'again' }] } });
  const next = await receiver.hears(({ body }) => body.artifacts?.[0].parts[0].text === 'echo: again');
  assert.equal(next.headers['x-a2a-notification-token'], 'new');
  assert.ok(!receiver.posts.some(({ body }) => body.task?.status.state === 'TASK_STATE_CANCELED'));
});

test('push configs are paged and limited, and an unsafe one is refused before the task starts', async () => {
  const [receiver, unlisted] = [await startReceiver(), await startReceiver()];
  const node = await startNode('a', allowing(receiver, { limits: { webhooks: 2 } }));
  for (const config of [{ url: unlisted.url }, { url: 'ftp://x' }, { url: receiver.url, token: 'a\r\nb: c' }])
    assert.equal((await node.rpc('SendMessage', send('hi', config))).error.code, -32602);
  assert.deepEqual(await node.api('/api/tasks'), []);

  const taskId = (await node.rpc('SendMessage', send('hi'))).result.task.id;
  const create = (id) => node.rpc('CreateTaskPushNotificationConfig', { taskId, id, url: receiver.url });
  for (const id of ['x', 'y', 'x']) assert.equal((await create(id)).result.id, id);
  assert.match((await create('z')).error.message, /limits\.webhooks/);
  const page = async (pageToken) => {
    const { result } = await node.rpc('ListTaskPushNotificationConfigs', { taskId, pageSize: 1, pageToken });
    return [result.configs.map(({ id }) => id), result.nextPageToken];
  };
  assert.deepEqual(
    [await page(''), await page('y')],
    [
      [['x'], 'y'],
      [['y'], ''],
    ],
  );
});

test("the operator's private webhook hears of an approval and an end, and the docs' code checks its signature", async () => {
  const receiver = await startReceiver();
  const [a, b] = await startMesh({
    a: {},
    b: { agents: { bot: scripted() }, webhook: { url: receiver.url, token: 'for-the-phone' } },
  });
  const { id } = await a.submit('bot', script({ ask: 'git push --force' }, { say: 'private reply' }));
  const [asked] = await receiver.heard(1);
  assert.deepEqual([asked.body.event, asked.body.task.id, asked.body.from], ['approval.waiting', id, 'b']);
  assert.match(asked.body.text, /^bot@b needs approval \w{12}: git push --force$/);
  await b.cli(['approve', asked.body.approval.id]);
  const [, { body, raw, headers }] = await receiver.heard(2);
  assert.deepEqual(
    [body.event, body.task.state, headers.authorization],
    ['task.finished', 'completed', 'Bearer for-the-phone'],
  );

  const { secret } = JSON.parse(readFileSync(join(b.home, 'webhook.json'), 'utf8'));
  const { isGenuine } = await import(`data:text/javascript,${encodeURIComponent(exampleIn('webhooks.md', 'js'))}`);
  assert.equal(headers['x-webhook-signature'], createHmac('sha256', secret).update(raw).digest('hex'));
  assert.deepEqual(
    [isGenuine(raw, headers, secret), isGenuine(`${raw} `, headers, secret), isGenuine(raw, {}, secret)],
    [true, false, false],
  );
});

test.run();
