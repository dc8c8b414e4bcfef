import assert from 'node:assert/strict';
import * as fc from 'fast-check';
import { shareFor, spentBy } from '../../src/tasks/allowance.ts';
import { test } from '../support/suite.ts';

const limits = { delegation_depth: 3, subtasks: 32 };

test('however tasks delegate and end, a root never has more than its allowance under it, nor any too deep', async () => {
  const property = fc.property(
    fc.array(fc.tuple(fc.nat(), fc.integer({ min: 0, max: 4 })), { maxLength: 300, size: 'max' }),
    (moves) => {
      const tasks = [{ depth: 0, allowance: 32, children: [] }];
      const end = (task) => {
        for (const child of task.children) end(child);
        task.used ??= spentBy(task.children);
      };
      for (const [pick, move] of moves) {
        const open = tasks.filter(({ used }) => used === undefined);
        const task = open[pick % open.length];
        if (move === 0 && task.depth > 0) end(task);
        else {
          try {
            task.children.push({
              depth: task.depth + 1,
              allowance: shareFor(task, task.children, limits),
              children: [],
            });
            tasks.push(task.children.at(-1));
          } catch (error) {
            assert.equal(error.code, 'forbidden');
          }
        }
      }
      assert.ok(tasks.length - 1 <= 32 && tasks.every(({ depth }) => depth <= 3));
    },
  );
  await fc.assert(property, { seed: 11, numRuns: 200 });
});

test('a root can run 19 subtasks at once, and all 32 one after another', () => {
  for (const [used, expected] of [
    [undefined, 19],
    [0, 32],
  ]) {
    const children = [];
    while (spentBy(children) < 32)
      children.push({ allowance: shareFor({ depth: 0, allowance: 32 }, children, limits), used });
    assert.equal(children.length, expected);
  }
});

test.run();
