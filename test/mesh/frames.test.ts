import assert from 'node:assert/strict';
import { setImmediate as nextTurn } from 'node:timers/promises';
import * as fc from 'fast-check';
import { MeshError } from '../../src/base/errors.ts';
import { decodeFrame, encodeFrame, FRAME_BYTES } from '../../src/mesh/links/frame.ts';
import { Pacer } from '../../src/mesh/links/pacer.ts';
import { Streams } from '../../src/mesh/links/streams.ts';
import { test } from '../support/suite.ts';

const bytes = fc.uint8Array({ maxLength: 40 }).map((array) => Buffer.from(array));
const kind = fc.constantFrom('open', 'data', 'end', 'reset', 'credit', 'ack', 'free');

test('a frame decodes to what was encoded', async () => {
  const frames = fc.record({ kind, stream: fc.integer({ min: 0, max: 2 ** 32 - 1 }), payload: bytes });
  const holds = (frame) => assert.deepEqual(decodeFrame(encodeFrame(frame)), { ...frame });
  await fc.assert(fc.property(frames, holds), { seed: 1 });
});

test('any bytes are either refused or the one encoding of a frame', async () => {
  const holds = (first, rest) => {
    const input = Buffer.concat([Buffer.from(first), rest]);
    try {
      return encodeFrame(decodeFrame(input)).equals(input);
    } catch (error) {
      return error instanceof MeshError;
    }
  };
  await fc.assert(fc.property(fc.array(fc.nat(8), { maxLength: 1 }), bytes, holds), { seed: 2, numRuns: 500 });
});

test('a peer that sends past its credit, or opens a number that is not its own, breaks the protocol', () => {
  const streams = new Streams(
    false,
    () => {},
    async () => {},
  );
  const receive = (kind, stream, payload) => streams.receive(encodeFrame({ kind, stream, payload }));
  const opening = Buffer.from('{"name":"x","params":{}}');
  receive('open', 1, opening);
  for (const number of [1, 2]) assert.throws(() => receive('open', number, opening), /reused/);
  assert.throws(() => {
    for (let sent = 0; sent < 100; sent++) receive('data', 1, Buffer.alloc(FRAME_BYTES));
  }, /more than its credit/);
});

/** The listening end of a link whose handlers never read, and a peer that sends all that it is allowed. */
function stalledEnd() {
  const [held, credit] = [[], new Map()];
  const note = ({ kind, stream, payload }) =>
    kind === 'credit' && credit.set(stream, credit.get(stream) + payload.readUInt32BE());
  const streams = new Streams(
    false,
    (bytes) => note(decodeFrame(bytes)),
    (_, __, stream) => new Promise(() => held.push(stream)),
  );
  const receive = (kind, stream, payload = Buffer.alloc(0)) => streams.receive(encodeFrame({ kind, stream, payload }));
  function open(name) {
    const number = 2 * credit.size + 1;
    credit.set(number, 2 * FRAME_BYTES);
    receive('open', number, Buffer.from(JSON.stringify({ name, params: {} })));
    return number;
  }
  async function fill(number, payload) {
    const cost = Math.max(payload.length, 1024);
    while (credit.get(number) >= cost) {
      credit.set(number, credit.get(number) - cost);
      receive('data', number, payload);
      await nextTurn();
    }
  }
  return { held, receive, open, fill };
}

test('a peer that opens and fills every stream that it may is held to 256 MiB, and one more breaks the protocol', async () => {
  const { held, open, fill } = stalledEnd();
  const places = { 'task.snapshot': 32, 'task.result': 32, 'task.file': 32, 'mesh/relay': 256, 'mesh/relayed': 256 };
  for (const [name, count] of Object.entries(places)) {
    for (let n = 0; n < count; n++) await fill(open(name), Buffer.alloc(FRAME_BYTES));
    assert.throws(() => open(name), /too many streams/);
  }
  assert.equal(held[0].readableLength, 4 * 2 ** 20);
  assert.ok(held.reduce((sum, stream) => sum + stream.readableLength, 0) < 256 * 2 ** 20);
});

test('a reset frees no place while the handler runs, and tiny frames are paid for as 1 KiB', async () => {
  const { held, receive, open, fill } = stalledEnd();
  const number = open('tiny');
  await fill(number, Buffer.alloc(1));
  assert.equal(held[0].readableLength, 4096);
  assert.throws(() => receive('data', number, Buffer.alloc(1)), /more than its credit/);
  assert.throws(() => {
    for (let n = 0; n < 100; n++) receive('reset', open('task.result'));
  }, /too many streams/);
  assert.throws(() => open('x'.repeat(FRAME_BYTES)), /too long a frame/);
});

/** Sends through a simulated line with an endless buffer. Gives the share of it used, and the last frame's wait. */
function simulate(megabytesPerSecond, roundTripMs) {
  const frameMs = FRAME_BYTES / (megabytesPerSecond * 1000);
  const pacer = new Pacer();
  const acks = [];
  let [now, lineFreeAt, frames, queuedMs] = [0, 0, 0, 0];
  while (now < 20_000) {
    while (pacer.hasRoom) {
      pacer.sent(FRAME_BYTES, now);
      queuedMs = Math.max(0, lineFreeAt - now);
      lineFreeAt = now + queuedMs + frameMs;
      acks.push(lineFreeAt + roundTripMs);
    }
    now = acks.shift();
    pacer.acknowledged(1, now);
    frames++;
  }
  return { used: (frames * frameMs) / now, queuedMs };
}

test('the pacer fills slow and fast lines, and keeps their queue short', () => {
  for (const speed of [1.25, 12.5, 125]) {
    for (const roundTrip of [1, 50, 100]) {
      const { used, queuedMs } = simulate(speed, roundTrip);
      assert.ok(used > 0.85 && queuedMs < 120, `${speed} MB/s at ${roundTrip} ms: ${used} used, ${queuedMs} ms queued`);
    }
  }
});

test.run();
