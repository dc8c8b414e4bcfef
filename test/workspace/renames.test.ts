import assert from 'node:assert/strict';
import { statSync } from 'node:fs';
import { join } from 'node:path';
import { test } from '../support/suite.ts';
import { contents, ends, failure, lines, repository, sh, write } from './trip.ts';

const file = (edits = {}) => `file ${lines(30, edits)}`;

/** The agent's script, then the user's, on a tree that holds the file "old". */
async function diverged(agent, user) {
  const root = repository({ old: lines(30), '.gitignore': '' });
  const trip = await ends().run(root, agent);
  sh(root, user);
  const files = () => Object.fromEntries(Object.entries(contents(root)).filter(([path]) => path !== '.gitignore'));
  return { root, trip, files };
}
const edit = (path, line, text) => `sed -i.bak 's/^line ${line}$/${text}/' ${path}; rm ${path}.bak`;

test('an edit follows a file that the agent renamed, with its permissions, and undo follows it back', async () => {
  const { root, trip, files } = await diverged(
    `mv old new; ${edit('new', 2, 'agent')}`,
    `${edit('old', 20, 'user')}; chmod 600 old`,
  );
  await trip.apply();
  assert.deepEqual(files(), { new: file({ 2: 'agent', 20: 'user' }) });
  assert.equal(statSync(join(root, 'new')).mode & 0o777, 0o600);
  write(root, { new: lines(30, { 2: 'agent', 20: 'user', 25: 'later' }) });
  await trip.undo();
  assert.deepEqual(files(), { old: file({ 20: 'user', 25: 'later' }) });
});

test("the agent's edit follows a file that the user renamed", async () => {
  const { trip, files } = await diverged(edit('old', 2, 'agent'), `mv old mine; ${edit('mine', 20, 'user')}`);
  await trip.apply();
  assert.deepEqual(files(), { mine: file({ 2: 'agent', 20: 'user' }) });
  await trip.undo();
  assert.deepEqual(files(), { mine: file({ 20: 'user' }) });
});

test('an edit that would follow a rename into a file that tools run waits for review', async () => {
  const { trip, files } = await diverged(edit('old', 2, 'agent'), 'mv old .envrc');
  await assert.rejects(trip.apply, failure('needs_review', /envrc/));
  assert.deepEqual(files(), { '.envrc': file() });
});

for (const [when, [agent, user]] of Object.entries({
  'both edit one line': [`mv old new; ${edit('new', 20, 'agent')}`, ''],
  'the new name is taken': ['mv old new', 'echo new > .gitignore; echo mine > new'],
  'the new file is only somewhat alike': ['head -18 old > new; rm old', ''],
})) {
  test(`a rename against an edit is a conflict, which markers leave alone, if ${when}`, async () => {
    const { trip, files } = await diverged(agent, `${edit('old', 20, 'user')}; ${user}`);
    await assert.rejects(trip.apply, failure('conflict', /"old"/));
    await trip.apply({ markers: true });
    assert.equal(files().old, file({ 20: 'user' }));
  });
}

test.run();
