import assert from 'node:assert/strict';
import { mkdirSync, readdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { Scratch } from '../../src/agents/sites/scratch.ts';
import { tempDir, test, until } from '../support/suite.ts';

test('directories do not pile up while many are made at once', async () => {
  const root = tempDir();
  const scratch = new Scratch(root);
  for (let round = 0; round < 20; round++) {
    const directories = Array.from({ length: 32 }, (_, index) => join(root, 'bot', `${round}-${index}`));
    await Promise.all(directories.map((directory) => scratch.use(directory, 'task')));
    for (const directory of directories) scratch.release(directory, 'task');
  }
  assert.ok(readdirSync(join(root, 'bot')).length <= 64);
});

test('what a crash left empty goes, but not one with files, nor one that a later task uses', async () => {
  const root = tempDir();
  const [empty, full, used] = ['empty', 'full', 'used'].map((name) => join(root, 'bot', name));
  for (const directory of [empty, full, used]) mkdirSync(directory, { recursive: true });
  writeFileSync(join(full, 'note'), '');
  const scratch = new Scratch(root);
  await scratch.use(used, 'first');
  await scratch.use(used, 'second');
  scratch.release(used, 'first');
  await until('the tidying', () => !readdirSync(join(root, 'bot')).includes('empty'));
  assert.deepEqual(readdirSync(join(root, 'bot')).sort(), ['full', 'used']);
  scratch.release(used, 'second');
  await until('the last to go', () => readdirSync(join(root, 'bot')).join() === 'full');
});

test.run();
