import assert from 'node:assert/strict';
import { randomUUID } from 'node:crypto';
import { join } from 'node:path';
import * as fc from 'fast-check';
import { Database } from '../../src/store/database.ts';
import { Journal } from '../../src/tasks/journal.ts';
import { tempDir, test } from '../support/suite.ts';

function open() {
  const database = new Database(join(tempDir(), 'tasks.db'), assert.fail);
  const journal = new Journal(database, 'me');
  const create = (executor = 'me') =>
    journal.create(
      {
        spec: { id: randomUUID(), context: 'c', door: 'operator' },
        origin: 'me',
        executor,
        alias: null,
        root: null,
        facts: {},
      },
      'prompt',
    );
  return { database, journal, create };
}

const approvalId = fc.constantFrom('a', 'b');
const event = fc.oneof(
  fc.record({
    type: fc.constant('text'),
    text: fc.oneof(fc.string({ unit: 'binary' }), fc.constant('x'.repeat(60_000)), fc.constant('\ud83d')),
  }),
  fc.record({ type: fc.constant('approval'), approval: fc.record({ id: approvalId }) }),
  fc.record({
    type: fc.constant('decision'),
    approval: approvalId,
    allowed: fc.boolean(),
    title: fc.constant('t'),
    reason: fc.constant('r'),
  }),
);

test('from any point, a reader gets each event once and in order, and a reopened journal folds to the same state', async () => {
  const { database, create } = open();
  const property = fc.property(
    fc.array(event, { maxLength: 90, size: 'max' }),
    fc.nat(),
    fc.boolean(),
    async (events, start, ends) => {
      const task = create();
      const all = [
        { type: 'started', permissions: 'ask', directory: '/' },
        ...events,
        ...(ends ? [{ type: 'ended', state: 'completed' }] : []),
      ];
      for (const each of all) task.append(each);
      await task.durable();

      const waiting = ['a', 'b'].some(
        (id) => events.findLast((each) => (each.approval?.id ?? each.approval) === id)?.type === 'approval',
      );
      assert.equal(task.state, ends ? 'completed' : waiting ? 'input-required' : 'working');
      const reopened = new Journal(database, 'me').find(task.id);
      assert.equal(JSON.stringify(reopened.progress), JSON.stringify(task.progress));
      for (const copy of [task, reopened]) {
        const read = [];
        const after = start % all.length;
        while (after + read.length < all.length) read.push(...copy.read(after + read.length));
        assert.equal(
          JSON.stringify(read.map(({ at, ...rest }) => rest)),
          JSON.stringify(all.map((each, index) => ({ seq: index + 1, ...each })).slice(after)),
        );
      }
      if (!ends) task.append({ type: 'ended', state: 'failed' });
    },
  );
  await fc.assert(property, { seed: 7, numRuns: 40 });
  database.flush();
});

test("the executor's events show only once they are on disk, and the origin's copy at once", async () => {
  const { create } = open();
  const [own, copy] = [create(), create('peer')];
  for (const task of [own, copy]) task.append({ type: 'text', text: 'hi' });
  assert.deepEqual([own.reply(), copy.reply()], ['', 'hi']);
  await own.durable();
  assert.equal(own.reply(), 'hi');
});

test('a task is found by a unique start of its id, and an ambiguous start is refused', async () => {
  const { journal, create } = open();
  const tasks = Array.from({ length: 17 }, () => create());
  for (const task of tasks) assert.equal(journal.get(task.id.slice(0, 13)), task);
  const twin = tasks.find((task, index) => tasks.findIndex(({ id }) => id[0] === task.id[0]) !== index);
  assert.throws(() => journal.get(twin.id[0]), { message: /Several tasks/ });
  await twin.durable();
});

test('a copy of a forgotten task ends its reader with an error, and cannot write over the task that took its row', async () => {
  const { journal, create } = open();
  const old = create();
  old.append({ type: 'ended', state: 'completed' });
  await old.durable();
  const copy = journal.find(old.id);
  journal.remove(old);
  await assert.rejects(copy.follow(0, new AbortController().signal).next(), { code: 'not_found' });

  const heir = create();
  assert.equal(heir.record.row, old.record.row);
  heir.append({ type: 'ended', state: 'failed' });
  await heir.durable();
  copy.note({ seen: true });
  assert.deepEqual([journal.find(heir.id).state, journal.find(heir.id).facts], ['failed', {}]);
  await heir.durable();
});

test.run();
