import assert from 'node:assert/strict';
import { once } from 'node:events';
import { PassThrough } from 'node:stream';
import * as fc from 'fast-check';
import { acpStream } from '../../src/agents/acp/acp-stream.ts';
import { Output } from '../../src/agents/output.ts';
import { Queue } from '../../src/agents/queue.ts';
import { test } from '../support/suite.ts';

test("however an agent's bytes are cut, its messages arrive whole and in order, and its noise is skipped", async () => {
  const line = fc.record({
    noise: fc.boolean(),
    text: fc.string({ unit: 'grapheme' }),
    end: fc.constantFrom('\n', '\r\n'),
  });
  const property = fc.property(fc.array(line), fc.integer({ min: 1, max: 40 }), async (lines, step) => {
    const stdout = new PassThrough();
    const received = [];
    const { readable } = acpStream(
      { stdin: new PassThrough(), stdout },
      { agent_frame: 1e6, nesting: 100 },
      { onReply: ({ result }) => received.push(result), onNoise() {} },
    );
    const bytes = Buffer.from(
      lines
        .map(({ noise, text, end }) => (noise ? text : JSON.stringify({ jsonrpc: '2.0', result: text })) + end)
        .join(''),
    );
    for (let at = 0; at < bytes.length; at += step) stdout.write(bytes.subarray(at, at + step));
    stdout.end();
    assert.ok((await readable.getReader().read()).done);
    assert.deepEqual(
      received,
      lines.filter(({ noise }) => !noise).map(({ text }) => text),
    );
  });
  await fc.assert(property, { seed: 3 });
});

test(
  'an agent that has gone before anything listens to it is seen to have gone',
  async () => {
    const stdout = new PassThrough().end();
    await once(stdout.resume(), 'end');
    const { readable } = acpStream({ stdin: new PassThrough(), stdout }, { agent_frame: 1e6, nesting: 100 }, {});
    assert.ok((await readable.getReader().read()).done);
  },
  { timeout: 10_000 },
);

test('chunks are joined into few events, and none ends in half a character', async () => {
  const property = fc.property(fc.integer({ min: 1, max: 9999 }), fc.constantFrom('😀', 'a😀'), (step, unit) => {
    const [whole, texts] = [unit.repeat(70_000), []];
    const output = new Output({ append: ({ text }) => texts.push(text) }, 1e9, assert.fail);
    for (let at = 0; at < whole.length; at += step) output.write('text', whole.slice(at, at + step));
    output.close();
    assert.ok(texts.join('') === whole && texts.length <= 4 && texts.every((text) => text.isWellFormed()));
  });
  await fc.assert(property, { seed: 4, numRuns: 20 });
});

test('a queue never overfills, keeps each conversation in order, and lets everyone through', async () => {
  const job = fc.record({ conversation: fc.constantFrom('a', 'b', 'c', 'd'), cancelled: fc.boolean() });
  const property = fc.property(
    fc.scheduler(),
    fc.array(job),
    fc.integer({ min: 1, max: 3 }),
    async (scheduler, jobs, places) => {
      const [queue, running, latest] = [new Queue(places), new Set(), {}];
      const outcomes = jobs.map(async ({ conversation, cancelled }, index) => {
        const control = new AbortController();
        if (cancelled) void scheduler.schedule(Promise.resolve()).then(() => control.abort('cancelled'));
        await queue.enter({ conversation }, control.signal);
        assert.ok(running.size < places && !running.has(conversation) && !(latest[conversation] > index));
        running.add(conversation);
        latest[conversation] = index;
        await scheduler.schedule(Promise.resolve());
        running.delete(conversation);
        queue.leave({ conversation });
      });
      for (const { reason } of await scheduler.waitFor(Promise.allSettled(outcomes)))
        assert.equal(reason ?? 'cancelled', 'cancelled');
    },
  );
  await fc.assert(property, { seed: 5 });
});

test.run();
