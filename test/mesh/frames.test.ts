import assert from 'node:assert/strict';
import fc from 'fast-check';
import { MeshError } from '../../src/base/errors.ts';
import { decodeFrame, encodeFrame, FRAME_BYTES } from '../../src/mesh/links/frame.ts';
import { Pacer } from '../../src/mesh/links/pacer.ts';
import { Streams } from '../../src/mesh/links/streams.ts';
import { test } from '../support/suite.ts';

const bytes = fc.uint8Array({ maxLength: 40 }).map((array) => Buffer.from(array));
const kind = fc.constantFrom('open', 'data', 'end', 'reset', 'credit', 'ack');

test('a frame decodes to what was encoded', () => {
  const frames = fc.record({ kind, stream: fc.integer({ min: 0, max: 2 ** 32 - 1 }), payload: bytes });
  const holds = (frame) => assert.deepEqual(decodeFrame(encodeFrame(frame)), { ...frame });
  fc.assert(fc.property(frames, holds), { seed: 1 });
});

test('any bytes are either refused or the one encoding of a frame', () => {
  const holds = (first, rest) => {
    const input = Buffer.concat([Buffer.from(first), rest]);
    try {
      return encodeFrame(decodeFrame(input)).equals(input);
    } catch (error) {
      return error instanceof MeshError;
    }
  };
  fc.assert(fc.property(fc.array(fc.nat(8), { maxLength: 1 }), bytes, holds), { seed: 2, numRuns: 500 });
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
