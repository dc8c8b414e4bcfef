import assert from 'node:assert/strict';
import { promptFor } from '../support/mock-model.ts';
import { rerunWithOnlyLoopback } from '../support/real-agents.ts';
import { test } from '../support/suite.ts';
import { assertDone, startHop, testEach } from './hop.ts';

rerunWithOnlyLoopback();

testEach(
  "on one node delegates to real opencode on another, whose edit ends up in the user's tree",
  async (name) => {
    const { a, project, question } = await startHop('opencode', { 'notes.txt': 'committed\n' }, name);
    project.write('notes.txt', 'uncommitted\n');
    const risky = 'cat notes.txt parent.txt > seen.txt && chmod u+s seen.txt';
    const prompt = promptFor({ shell: risky }, { write: 'child.txt', text: 'from b\n' });
    const steps = promptFor(
      { write: 'parent.txt', text: 'from a\n' },
      { mcp: 'mesh_delegate', input: { agent: 'opencode@b', prompt } },
      { mcp: 'mesh_wait', input: { seconds: 120 } },
      { read: 'child.txt' },
    );
    const running = a.json(['run', `${name}@a`, steps], { cwd: project.cwd });
    const { id, detail } = await question(running);
    assert.equal(detail, risky);
    assert.equal((await a.cli(['approve', id])).code, 0);

    const task = await running;
    assertDone(task);
    assert.match(task.reply, /merged.*from b/s);
    const files = ['parent.txt', 'child.txt', 'seen.txt'].map(project.read);
    assert.deepEqual(files, ['from a\n', 'from b\n', 'uncommitted\nfrom a\n']);
  },
  ['claude'],
);

test.run();
