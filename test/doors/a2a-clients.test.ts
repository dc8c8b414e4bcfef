// The official A2A clients, for 1.0 and for 0.3, each starting from an agent's card.
import assert from 'node:assert/strict';
import { randomUUID } from 'node:crypto';
import { SendMessageRequest, TaskState } from '@a2a-js/sdk';
import { ClientFactory, DefaultAgentCardResolver, JsonRpcTransportFactory } from '@a2a-js/sdk/client';
import { MESH_TOKEN } from '../support/nodes.ts';
import { perFile, test } from '../support/suite.ts';
import { ADDRESS, scenarios, startHop } from './scenarios.ts';
import { startReceiver } from './webhook-receiver.ts';

const textOf = (holder) =>
  (holder?.parts ?? []).map(({ content }) => (content.$case === 'text' ? content.value : '')).join('');
const STATES = {
  [TaskState.TASK_STATE_COMPLETED]: 'completed',
  [TaskState.TASK_STATE_FAILED]: 'failed',
  [TaskState.TASK_STATE_CANCELED]: 'canceled',
};
const request = (text, ids = {}, configuration = undefined) =>
  SendMessageRequest.fromJSON({
    message: { messageId: randomUUID(), role: 'ROLE_USER', parts: [{ text }], ...ids },
    configuration,
  });

const sharedReceiver = perFile(startReceiver);
const hop = perFile(async () =>
  startHop({}, { security: { allowed_private_targets: [(await sharedReceiver()).host] } }),
);

async function clientOf(version, url) {
  const fetchImpl = (target, init = {}) => {
    const headers = new Headers(init.headers);
    headers.set('authorization', `Bearer ${MESH_TOKEN}`);
    // A 0.3 client names no version when it fetches a card.
    if (version === '0.3' && !init.body) headers.delete('a2a-version');
    return fetch(target, { ...init, headers });
  };
  const options = { fetchImpl, legacyCompat: { enabled: version === '0.3' } };
  const cardResolver = new DefaultAgentCardResolver(options);
  const card = await cardResolver.resolve(url);
  card.supportedInterfaces = card.supportedInterfaces.filter(({ protocolVersion }) =>
    protocolVersion.startsWith(version),
  );
  const client = await new ClientFactory({
    cardResolver,
    transports: [new JsonRpcTransportFactory(options)],
  }).createFromAgentCard(card);
  assert.equal(client.protocolVersion.slice(0, 3), version);
  return client;
}

/** Plays a stream to its end, and gives the task as it then stands. */
async function streamed(client, message, { onText, signal }) {
  let [task, text] = [undefined, ''];
  for await (const { payload } of client.sendMessageStream(message)) {
    if (payload.$case === 'task') task = payload.value;
    else if (payload.$case === 'statusUpdate') task.status = payload.value.status;
    else {
      const piece = textOf(payload.value.artifact);
      text = payload.value.append ? text + piece : piece;
      if (piece) onText(piece);
      if (piece && signal?.aborted) await client.cancelTask({ id: task.id });
    }
  }
  return { task, text };
}

for (const version of ['1.0', '0.3']) {
  scenarios(`the A2A ${version} client`, hop, async (node, address) => {
    const client = await clientOf(version, `${node.url}/agents/${address}/`);
    return async (turn) => {
      for (let message = request(turn.prompt, { contextId: turn.after?.conversation }); ;) {
        const { task, text = task.artifacts.map(textOf).join('') } = turn.onText
          ? await streamed(client, message, turn)
          : { task: await client.sendMessage(message) };
        const { state, message: said } = task.status;
        if (state in STATES) return { state: STATES[state], text, error: textOf(said), conversation: task.contextId };
        const { approval } = said.parts.find(({ content }) => content.$case === 'data').content.value;
        message = request(`${turn.decide(textOf(said)) ? 'approve' : 'deny'} ${approval}`, { taskId: task.id });
      }
    };
  });

  test(`the A2A ${version} client reads a task, keeps its push configs and gets the extended card`, async () => {
    const [[laptop], receiver] = [await hop(), await sharedReceiver()];
    const url = `${receiver.url}/${version}`;
    const client = await clientOf(version, laptop.url);
    const { id: taskId } = await client.sendMessage(request('hello'));
    assert.equal(textOf((await client.getTask({ id: taskId, historyLength: 5 })).history[0]), 'hello');

    const names = { tenant: '', taskId, id: 'mine' };
    const authentication = { scheme: 'Bearer', credentials: 'open-sesame' };
    await client.createTaskPushNotificationConfig({ ...names, url, token: '', authentication });
    assert.equal((await receiver.hears(({ path }) => url.endsWith(path))).headers.authorization, 'Bearer open-sesame');
    assert.equal((await client.getTaskPushNotificationConfig(names)).url, url);
    const listed = async () => (await client.listTaskPushNotificationConfig({ taskId })).configs.map(({ id }) => id);
    assert.deepEqual(await listed(), ['mine']);
    await client.deleteTaskPushNotificationConfig(names);
    assert.deepEqual(await listed(), []);

    assert.deepEqual(
      (await client.getAgentCard()).skills.map(({ id }) => id),
      [ADDRESS],
    );
    await assert.rejects(client.getTask({ id: 'nothing' }), { name: /TaskNotFound/ });
  });
}

test.run();
