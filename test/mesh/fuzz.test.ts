// A member that sends damaged messages to a real node, which must stay up and log no error. FUZZ_RUNS makes it longer.
import assert from 'node:assert/strict';
import { randomUUID } from 'node:crypto';
import { connect } from 'node:net';
import * as fc from 'fast-check';
import { decodeInvite } from '../../src/mesh/joining/invite-code.ts';
import { encodeFrame } from '../../src/mesh/links/frame.ts';
import { Connection } from '../../src/mesh/meeting/connection.ts';
import { loadIdentity } from '../../src/mesh/members/identity.ts';
import { Prover } from '../../src/mesh/members/proof.ts';
import { LINK_VERSION } from '../../src/mesh/members/record.ts';
import { rotate } from '../../src/mesh/members/rotation.ts';
import { signatureOf } from '../../src/mesh/members/signature.ts';
import { MESH_TOKEN, startNode } from '../support/nodes.ts';
import { defer, perFile, tempDir, test } from '../support/suite.ts';
import { check, damaged } from './damage.ts';

const anything = { safeParse: (data) => ({ success: true, data }) };

const world = perFile(async () => {
  const node = await startNode('target', { agents: { say: { mode: 'command', command: 'echo' } } });
  const [identity, prover] = [await loadIdentity(tempDir()), new Prover(MESH_TOKEN)];
  const sign = (purpose, value) => {
    const body = JSON.stringify(value) ?? '';
    return { body, signature: signatureOf(purpose, body, identity.privateKey) };
  };
  // It lists no address, so the node dials nothing.
  const offers = { labels: ['x'], agents: [{ name: 'x', description: '', max_tasks: 1 }], projects: ['x'] };
  const record = { key: identity.key, sequence: 1, name: 'm', addresses: [], ...offers, version: '1', left: false };
  record.link = LINK_VERSION;
  const introduction = { rotations: [], record: sign('record', record) };

  async function dial() {
    const tls = { ...identity.certificate, ALPNProtocols: [`a2a-mesh/${LINK_VERSION}`] };
    const carrier = connect({ port: node.port, host: '127.0.0.1', noDelay: true });
    const connection = await Connection.open(carrier, tls, identity.key, new AbortController().signal);
    defer(() => connection.socket.destroy());
    const headers = { 'a2a-mesh-proof': await prover.prove(connection.session, 'dialler') };
    const post = (path, body, more = {}) => connection.post(path, { ...headers, ...more }, body, anything);
    return { connection, post };
  }

  let [socket, websocket, calls] = [undefined, undefined, 0];
  async function link() {
    const { connection, post } = await dial();
    socket = connection.socket;
    const { generation } = await post('/a2a/announce', { introduction });
    await connection.upgrade(`/a2a/link?generation=${generation + 1}`, (opened) => (websocket = opened));
  }
  /** Sends the messages and then a call, and gives its answer, or nothing if the node closed the link. */
  async function send(messages, method = 'none', params = {}) {
    if (websocket?.readyState !== 1 || socket.destroyed) await link();
    const id = ++calls;
    for (const message of [...messages, JSON.stringify({ jsonrpc: '2.0', id, method, params })])
      websocket.send(message);
    const answered = new Promise((resolve) => {
      websocket.on('close', () => resolve(undefined));
      websocket.on(
        'message',
        (bytes, isBinary) => !isBinary && JSON.parse(bytes).id === id && resolve(JSON.parse(bytes)),
      );
    });
    return answered.finally(() => websocket.removeAllListeners('message').removeAllListeners('close'));
  }
  return { node, identity, record, introduction, sign, dial, send };
});

const call = (method, params) => JSON.stringify({ jsonrpc: '2.0', method, params });
const frame = (kind, stream, payload) => encodeFrame({ kind, stream, payload: Buffer.from(payload) });

test('a damaged announce or join is refused as a bad request, or has its sound parts taken', async () => {
  const { node, introduction, dial } = await world();
  const { post } = await dial();
  const authorization = `Bearer ${decodeInvite((await node.api('/api/invite', {})).code).secret}`;
  const sound = { proof: 'x', sealed: 'x', introduction: { ...introduction, yours: introduction.record } };
  await check(fc.tuple(fc.constantFrom('/a2a/announce', '/a2a/join'), damaged(sound)), async ([path, body]) => {
    const refusal = await post(path, body, { authorization }).catch((error) => error.code);
    if (typeof refusal === 'string') assert.match(refusal, /^(bad_request|bad_invite|conflict)$/);
  });
});

test('damaged params of any method or stream cost no more than that call', async () => {
  const { identity, send } = await world();
  const [id, key] = [randomUUID(), identity.key];
  const spec = { id, context: 'c', door: 'operator', agent: 'say', title: 't', can_ask: true, keep: false };
  const methods = {
    'mesh/ping': { sent: 1, echo: 1, load: { x: 1 }, reach: ['x'] },
    'task.start': { spec, prompt: 'x', cancelled: false, files: [{ name: 'x', bytes: '' }] },
    'task.events': { id, after: 0 },
    'task.cancel': { spec },
    'task.answer': { id, answer: { approval: 'x', allow: true, choice: 'x', for_task: 'x' } },
    'task.release': { id },
    'task.files': { id, glob: '*' },
    'task.wanted': { ids: [id] },
    'inbox.deliver': { id, agent: 'say', author: 'x', text: 'x' },
  };
  const streams = {
    'mesh/relay': { to: key },
    'mesh/relayed': {},
    'task.result': { id, request: { want: 'result' } },
    'task.snapshot': { id, request: { want: 'included' } },
    'task.file': { id, range: { path: 'x', offset: 0, bytes: 1 } },
  };
  for (const [method, params] of Object.entries(methods)) {
    assert.doesNotMatch((await send([], method, params)).error?.message ?? '', /does not offer/);
  }
  const entries = Object.entries({ ...methods, ...streams });
  const cases = fc.oneof(...entries.map(([name, sound]) => fc.tuple(fc.constant(name), damaged(sound))));
  let stream = 1;
  const holds = async ([name, params]) => {
    stream += 2;
    const opening = frame('open', stream, JSON.stringify({ name, params: params ?? null }));
    const messages =
      name in streams ? [opening, frame('data', stream, 'x'), frame('end', stream, '')] : [call(name, params)];
    assert.equal((await send(messages))?.error.data, 'not_found');
  };
  await check(cases, holds, 4);
});

test('damaged frames and envelopes cost no more than their link', async () => {
  const { send } = await world();
  const payloads = ['', '\0\0\0\x01', '{"name":"mesh/relayed","params":{}}', '{"code":"x","message":"x"}'];
  const payload = fc.oneof(fc.constantFrom(...payloads), fc.uint8Array());
  const kind = fc.constantFrom('open', 'data', 'end', 'reset', 'credit', 'ack', 'free');
  const envelopes = [
    { jsonrpc: '2.0', id: 0, method: 'none', params: {} },
    { jsonrpc: '2.0', id: 1, error: { code: 1, message: 'x', data: 'x' } },
  ];
  const message = fc.oneof(
    { weight: 4, arbitrary: fc.tuple(kind, fc.nat(1), payload).map((parts) => frame(...parts)) },
    ...envelopes.map((sound) => damaged(sound).map((value) => JSON.stringify(value) ?? '')),
    fc.uint8Array(),
  );
  const holds = async (messages) => {
    const opened = [frame('reset', 1, ''), frame('open', 1, payloads[2])];
    assert.equal((await send([...opened, ...messages]))?.error.data ?? 'not_found', 'not_found');
  };
  await check(fc.array(message, { maxLength: 4 }), holds, 0.5);
});

test('well-signed but damaged records and rotations leave the token, and a home that opens again', async () => {
  const { node, identity, record, sign, send } = await world();
  const [{ signed }] = rotate(identity, { token: MESH_TOKEN, history: [] }, ['e'.repeat(64)], [identity.key]).history;
  const { left, link, key, sequence, ...rest } = record;
  let next = sequence;
  const news = (records, rotations) => ({ epoch: key, records, rotations });
  const cases = fc.oneof(
    damaged(rest).map((fields) =>
      news([{ signed: sign('record', { ...fields, left, link, key, sequence: ++next }) }], []),
    ),
    damaged(JSON.parse(signed.body)).map((body) => news([], [{ ...sign('rotation', body), countersignature: '' }])),
    damaged(news([{ signed: sign('record', record), worked: null }], [{ ...signed, signature: '' }])),
  );
  await check(
    cases,
    async (params) => {
      assert.match((await send([], 'mesh/gossip', params ?? null)).error?.data ?? 'taken', /^(bad_request|taken)$/);
    },
    2,
  );
  await node.kill('SIGTERM');
  await node.start();
  assert.equal((await node.json(['token'])).token, MESH_TOKEN);
  assert.equal((await node.run('say', 'still here')).reply.trim(), 'still here');
});

test.run();
