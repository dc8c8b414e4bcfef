import assert from 'node:assert/strict';
import { join } from 'node:path';
import { processesIn, startNode } from '../support/nodes.ts';
import { programOf, REAL_AGENTS, rerunWithOnlyLoopback } from '../support/real-agents.ts';
import { test } from '../support/suite.ts';
import { assertDone, startHop, testEach } from './hop.ts';

rerunWithOnlyLoopback();

testEach(
  'takes --model, leaves nothing running after a cancel, and loads the conversation after a restart',
  async (name) => {
    const { a, b, run } = await startHop(name, { 'notes.txt': 'remember-7\n' });
    const unknown = await run([], ['--model', 'no-such-model']);
    const model = /Choose from (.*)\.$/.exec(unknown.error.message)[1].split(', ').at(-1);
    const first = await run([{ read: 'notes.txt' }], ['--model', model]);
    assertDone(first);
    const shown = (await a.cli(['show', first.id])).stdout;
    assert.ok(shown.includes(`model        ${model}\n`), shown);
    assert.match(shown, /^usage +\d+ tokens/m);

    const began = b.signal('began');
    const slow = { shell: `setsid sleep 600 >/dev/null 2>&1 & echo x > ${began.path}; sleep 600` };
    const cancelled = run([slow], ['--continue', first.id, '--permissions', 'auto']);
    await began.raised();
    await a.cli(['cancel', (await a.json(['tasks']))[0].id]);
    const { id, state } = await cancelled;
    assert.deepEqual([state, processesIn(join(b.home, 'slots'))], ['canceled', []]);

    await b.kill('SIGTERM');
    await b.start();
    const again = await run([{ recall: 'remember-\\d' }], ['--continue', id]);
    assertDone(again);
    assert.match(again.reply, /^Done\.\nremember-7/);
  },
);

testEach(
  'says that it is not logged in, and what to run',
  async (name) => {
    const node = await startNode('a', { agents: { [name]: { command: programOf(name) } } });
    const { code, stderr } = await node.cli(['run', name, 'hello']);
    assert.equal(code, 1);
    assert.match(stderr, new RegExp(`${name} is not logged in .* run \`${name}`, 's'));
  },
  // With no login, opencode uses a free hosted model.
  REAL_AGENTS.filter((name) => name !== 'opencode'),
);

test.run();
