import assert from 'node:assert/strict';
import { createHash, randomBytes } from 'node:crypto';
import { once } from 'node:events';
import { PassThrough, Readable } from 'node:stream';
import { buffer, text } from 'node:stream/consumers';
import { finished, pipeline } from 'node:stream/promises';
import { WebSocket, WebSocketServer } from 'ws';
import { z } from 'zod';
import { MeshError } from '../../src/base/errors.ts';
import { Link } from '../../src/mesh/links/link.ts';
import { Services } from '../../src/mesh/links/services.ts';
import { defer, perFile, test, until } from '../support/suite.ts';
import { Network } from './nodes.ts';

const MIB = 2 ** 20;
const nothing = z.object({});
const pair = (wire = undefined) => new Network(wire).mesh(['a', 'b']);
const shared = perFile(pair);
const sha256 = (bytes) => createHash('sha256').update(bytes).digest('hex');

test('thousands of calls at once, in both directions, each get their own answer', async () => {
  const [a, b] = await shared();
  const sent = Array.from({ length: 4000 }, (_, n) => ({ n, text: 'ñ 日本 🦊 \ud800' }));
  const call = (params) =>
    params.n % 2 ? a.mesh.request(b.key, 'echo', params) : b.mesh.request(a.key, 'echo', params);
  assert.deepEqual(await Promise.all(sent.map(call)), sent);
});

test('a 32 MiB prompt of nothing but escapes arrives whole', async () => {
  const [a, b] = await shared();
  b.mesh.handle('measure', z.object({ prompt: z.string() }), ({ prompt }, caller) => [prompt.length, caller]);
  assert.deepEqual(await a.mesh.request(b.key, 'measure', { prompt: '\x01'.repeat(32 * MIB) }), [32 * MIB, a.key]);
});

test('a call that fails keeps its code and message, and leaves the link alone', async () => {
  const [a, b] = await shared();
  b.mesh.handle('full', z.object({ n: z.number() }), async () => {
    throw new MeshError('queue_full', 'The queue is full.');
  });
  b.mesh.handle('unsendable', nothing, () => 1n);
  a.mesh.on('down', () => assert.fail('the link closed'));
  await assert.rejects(a.mesh.request(b.key, 'full', { n: 1 }), { code: 'queue_full', message: 'The queue is full.' });
  await assert.rejects(a.mesh.request(b.key, 'full', { n: 'one' }), { code: 'bad_request', message: /^n: / });
  await assert.rejects(a.mesh.request(b.key, 'missing', {}), { code: 'not_found' });
  await assert.rejects(a.mesh.request(b.key, 'echo', Array(200_000).fill(0)), { code: 'too_large' });
  await assert.rejects(a.mesh.request(b.key, 'unsendable', {}), { code: 'internal' });
  await assert.rejects(a.mesh.request(b.key, 'echo', { n: 1n }), TypeError);
  assert.deepEqual(await a.mesh.request(b.key, 'echo', { n: 2 }), { n: 2 });
  a.mesh.removeAllListeners('down');
});

test('when the link goes, calls and streams fail with peer_down and handlers are told', async () => {
  const [a, b] = await pair();
  let closed;
  b.mesh.handle('wait', nothing, (_, __, signal) => {
    closed = signal;
    return new Promise(() => {});
  });
  b.mesh.handleStream('half', nothing, (_, __, stream) => void stream.write('half'));
  const call = assert.rejects(a.mesh.request(b.key, 'wait', {}), { code: 'peer_down' });
  const reading = assert.rejects(text(await a.mesh.open(b.key, 'half', {})), { code: 'peer_down' });
  await until('the handler', () => closed);
  await b.stop();
  await Promise.all([call, reading]);
  assert.ok(closed.aborted);
  await assert.rejects(a.mesh.request(b.key, 'echo', {}), { code: 'peer_down' });
  await assert.rejects(a.mesh.open(b.key, 'half', {}), { code: 'peer_down' });
});

test('streams of any size, several at once, come back as they were sent', async () => {
  const [a, b] = await shared();
  b.mesh.handleStream('mirror', nothing, (_, __, stream) => void stream.pipe(stream));
  const mirror = async (size) => {
    const bytes = randomBytes(size);
    const stream = (await a.mesh.open(b.key, 'mirror', {})).end(bytes);
    assert.equal(sha256(await buffer(stream)), sha256(bytes));
  };
  await Promise.all([0, 1, 65_535, 65_536, 65_537, 4 * MIB, 13 * MIB + 7].map(mirror));
});

test('1,000 transfers at once all arrive, 32 at a time, though no opener ends its side', async () => {
  const [a, b] = await shared();
  let [serving, most] = [0, 0];
  b.mesh.handleStream('numbered', z.object({ n: z.int() }), async ({ n }, _, stream) => {
    most = Math.max(most, ++serving);
    await pipeline(Readable.from([Buffer.alloc(n % 50 ? 10 : 2 * MIB, ' '), `${n}`]), stream);
    serving--;
  });
  const numbers = Array.from({ length: 1000 }, (_, n) => n);
  // As a task's result is read. A `for await` on the stream itself would close it.
  const read = async (n) => Number(await text((await a.mesh.open(b.key, 'numbered', { n })).pipe(new PassThrough())));
  assert.deepEqual(await Promise.all(numbers.map(read)), numbers);
  assert.equal(most, 32);
});

test('a stream that waits for a place holds up no other name, and fails with peer_down when the link goes', async () => {
  const [a, b] = await pair();
  b.mesh.handleStream('held', nothing, () => {});
  b.mesh.handleStream('other', nothing, (_, __, stream) => void stream.end('passed'));
  const open = () => a.mesh.open(b.key, 'held', {});
  const [first] = await Promise.all(Array.from({ length: 32 }, open));
  const [next, last] = [open(), assert.rejects(open(), { code: 'peer_down' })];
  assert.equal(await text(await a.mesh.open(b.key, 'other', {})), 'passed');
  first.destroy();
  await next;
  await Promise.all([last, b.stop()]);
});

test('a stream that was sent in full can be read after its link has gone', async () => {
  const [a, b] = await pair();
  b.mesh.handleStream('whole', nothing, (_, __, stream) => void stream.end('all of it'));
  const stream = await a.mesh.open(b.key, 'whole', {});
  await a.mesh.request(b.key, 'echo', {});
  await a.mesh.request(b.key, 'echo', {});
  await Promise.all([once(a.mesh, 'down'), b.stop()]);
  assert.equal(await text(stream), 'all of it');
});

test("a stream handler's error reaches the opener, however it was raised", async () => {
  const [a, b] = await shared();
  const error = new MeshError('bad_workspace', 'Not a pack.');
  const handlers = {
    thrown: () => Promise.reject(error),
    destroyed: (stream) => void stream.destroy(error),
    looping: async (stream) => {
      for await (const _ of stream) throw error;
    },
    afterReading: (stream) => text(stream).then(() => Promise.reject(error)),
  };
  for (const [name, handler] of Object.entries(handlers)) {
    b.mesh.handleStream(name, nothing, (_, __, stream) => handler(stream));
    const stream = (await a.mesh.open(b.key, name, {})).end('input');
    await assert.rejects(text(stream), { code: 'bad_workspace', message: 'Not a pack.' }, name);
  }
  await assert.rejects(text(await a.mesh.open(b.key, 'missing', {})), { code: 'not_found' });
});

test('a reader that stalls stops its sender and no one else, and closing it ends the sender', async () => {
  const [a, b] = await shared();
  let produced = 0;
  let sending;
  b.mesh.handleStream('flood', nothing, (_, __, stream) => {
    const source = function* () {
      for (; produced < 256; produced++) yield Buffer.alloc(MIB);
    };
    sending = assert.rejects(pipeline(source, stream), { code: 'peer_down' });
  });
  b.mesh.handleStream('other', nothing, (_, __, stream) => void stream.end(Buffer.alloc(32 * MIB)));
  const stalled = await a.mesh.open(b.key, 'flood', {});
  assert.equal((await buffer(await a.mesh.open(b.key, 'other', {}))).length, 32 * MIB);
  assert.ok(produced <= 6, `${produced} MiB were taken from the source`);
  stalled.destroy();
  await sending;
});

test('calls keep passing while a large stream fills a link with delay', async () => {
  const [a, b] = await pair({ delayMs: 25 });
  const chunks = Array(96).fill(Buffer.alloc(MIB));
  b.mesh.handleStream('large', nothing, (_, __, stream) => pipeline(Readable.from(chunks), stream));
  const stream = await a.mesh.open(b.key, 'large', {});
  let received = 0;
  stream.on('data', (chunk) => {
    received += chunk.length;
  });
  const done = finished(stream, { writable: false });
  const overtakenBy = [];
  while (!stream.readableEnded) {
    const before = received;
    await a.mesh.request(b.key, 'echo', {});
    overtakenBy.push((received - before) / MIB);
  }
  await done;
  // Counted in bytes for each round trip, which a busy machine changes far less than it does time.
  assert.ok(Math.max(...overtakenBy) <= 12, `a call waited behind ${Math.max(...overtakenBy)} MiB`);
  assert.ok(Math.max(...overtakenBy) > 0.5, 'the window never opened');
});

/** One end of a link that serves `methods`, and a peer that calls as it likes. */
async function unrulyPeer(methods) {
  const server = new WebSocketServer({ host: '127.0.0.1', port: 0 });
  await once(server, 'listening');
  const peer = new WebSocket(`ws://127.0.0.1:${server.address().port}`, { generateMask: (mask) => mask.fill(0) });
  peer.on('error', () => {});
  const [[websocket, { socket }]] = await Promise.all([once(server, 'connection'), once(peer, 'open')]);
  const services = new Services({ error: assert.fail });
  for (const [name, handler] of Object.entries(methods)) services.handle(name, z.unknown(), handler);
  const link = new Link({ key: 'peer', dialled: false, generation: 1, via: null }, websocket, socket, services);
  defer(() => [link.close('the test ended'), peer.terminate(), server.close()]);
  const replies = [];
  peer.on('message', (bytes) => replies.push(JSON.parse(bytes)));
  const call = (method, id, params = {}) => peer.send(JSON.stringify({ jsonrpc: '2.0', id, method, params }));
  return { peer, link, socket, replies, call };
}

test('calls past 32,768 or 256 MiB in progress are told to come again, and pings still get through', async () => {
  for (const [most, text] of [
    [32_768, ''],
    [8, 'x'.repeat(32 * MIB)],
  ]) {
    const held = [];
    const hold = () => new Promise((resolve) => held.push(resolve));
    const { replies, call } = await unrulyPeer({ hold, 'mesh/ping': () => 'pong' });
    for (let id = 0; id <= most; id++) call('hold', id, { text });
    call('mesh/ping', -1);
    await until('the ping', () => replies.some(({ result }) => result === 'pong'));
    assert.deepEqual([held.length, replies[0].id, replies[0].error?.data], [most, most, 'peer_down']);
    held[0]('done');
    await until('a call to end', () => replies.length === 3);
    call('hold', most, { text });
    await until('the call to be taken', () => held.length > most);
  }
});

test('a peer that calls without reading has 256 MiB of replies held for it, and in the end loses the link', async () => {
  let served = 0;
  const page = 'x'.repeat(8 * MIB);
  const { peer, link, socket, call } = await unrulyPeer({ page: () => ++served && page, small: () => ({}) });
  peer.pause();
  for (let id = 0; id < 40; id++) call('page', id);
  await until('the calls', () => served === 40);
  assert.ok(socket.writableLength < 270 * MIB && !link.closed.aborted, `${socket.writableLength} bytes are held`);
  for (let id = 0; id < 140_000; id++) call('small', id);
  await until('the link to close', () => link.closed.aborted);
  assert.match(link.closed.reason.message, /does not read/);
});

test.run();
