import assert from 'node:assert/strict';
import { readdirSync, writeFileSync } from 'node:fs';
import { join, resolve } from 'node:path';
import * as fc from 'fast-check';
import { readPipeline } from '../../src/collab/pipeline-file.ts';
import { promptFrom } from '../../src/collab/step-prompt.ts';
import { script, scripted, startMesh } from '../support/nodes.ts';
import { makeProject } from '../support/project.ts';
import { perFile, tempDir, test, until } from '../support/suite.ts';

const shell = { permissions: 'auto', max_permissions: 'auto', allow: ['*'] };
const playing = (...scripts) => scripted({ env: { SCRIPTS: JSON.stringify(scripts) } }, '--load');
// These two play the parts that the shipped pipelines give them.
const claude = playing(
  ['reviewer says[^]*it says draft', [{ shell: 'echo final > work' }, { whoami: true }]],
  ['build it', [{ write: 'work', text: 'draft' }]],
  [
    'win it',
    [
      { write: 'work', text: 'wrong' },
      { write: 'loser', text: '' },
    ],
  ],
);
const codex = playing(
  ['build it', [{ say: 'it says ' }, { shell: 'cat work' }]],
  ['win it', [{ write: 'work', text: 'right' }]],
);
const shellWith = (RESULT) => ({ ...shell, env: { RESULT } });
const three = perFile(() =>
  startMesh({
    a: { agents: { shell: shellWith('0') }, limits: { subtasks: 5 }, projects: { app: { include: ['a.env'] } } },
    b: { agents: { shell: shellWith('1'), bot: scripted(), claude } },
    c: { agents: { shell: shellWith('0'), codex } },
  }),
);

function fileOf(plan) {
  const path = join(tempDir(), 'plan.yaml');
  writeFileSync(path, JSON.stringify(plan));
  return path;
}

const SHIPPED = {
  async 'implement-review-fix.yaml'(run) {
    const { task, app } = await run('task=build it');
    assert.match(task.reply, /## review \(codex@c, completed\)\nit says draft.*"history":\["build it","A reviewer/s);
    assert.equal(app.read('work'), 'final\n');
  },
  async 'race.yaml'(run) {
    const { task, app } = await run('task=win it', 'check=grep right work');
    assert.deepEqual([task.state, app.read('work'), app.read('loser')], ['completed', 'right', undefined]);
  },
  async 'test-everywhere.yaml'(run) {
    const { task } = await run('command=cat file; test "$RESULT" = 0');
    assert.deepEqual([...task.reply.matchAll(/\((.*)\)\nmine/g)].map(([, outcome]) => outcome).sort(), [
      'shell@a, completed',
      'shell@b, failed',
      'shell@c, completed',
    ]);
    assert.match(task.error.message, /tests on shell@b failed/);
  },
};

for (const name of readdirSync('mesh-config/pipelines')) {
  test(`${name} runs across three nodes`, () =>
    SHIPPED[name](async (...variables) => {
      const [node] = await three();
      const app = makeProject({ file: 'mine' });
      const args = [
        'pipeline',
        'run',
        resolve('mesh-config/pipelines', name),
        ...variables.flatMap((pair) => ['--var', pair]),
      ];
      return { task: await node.json(args, app), app };
    }));
}

test("parallel results are merged, an agent's output stays text in a command, and the result is a task's like any other", async () => {
  const [node] = await three();
  const said = `';  * touch owned; $(touch owned) "\`touch owned\`"`;
  const plan = {
    sequence: [
      {
        parallel: [
          { id: 'said', agent: 'bot', prompt: script({ say: said }) },
          { agent: 'shell@b', prompt: 'echo 1 > one' },
          { agent: 'shell@c', prompt: 'echo 2 > two' },
        ],
      },
      { agent: 'shell@c', prompt: 'exit 9', optional: true },
      {
        agent: 'shell@b',
        prompt:
          'cat one two > both; printf "[%s]" {{said}} "{{ said }}" "$(printf %s {{said}})" > said; cat >> said <<E\n{{said}}\nE',
      },
    ],
  };
  const app = makeProject({ file: '' });
  const { id } = await node.json(['pipeline', 'run', fileOf(plan), '--detach'], app);
  assert.equal((await node.cli(['attach', id])).code, 0);
  assert.match((await node.cli(['diff', 'last'], app)).stdout, /b\/both/);
  await node.cli(['apply', 'last'], app);
  assert.deepEqual(
    [app.read('both'), app.read('said'), app.read('owned')],
    ['1\n2\n', `[${said}][${said}][${said}]${said}\n`, undefined],
  );
});

test('parallel steps that change the same line fail the pipeline, and both edits are kept', async () => {
  const [node] = await three();
  const app = makeProject({ file: '0\n' });
  const task = await node.json(
    [
      'pipeline',
      'run',
      fileOf({ parallel: ['b', 'c'].map((at) => ({ agent: `shell@${at}`, prompt: `echo ${at} > file` })) }),
    ],
    app,
  );
  assert.deepEqual([task.error.code, app.read('file')], ['conflict', '0\n']);
  assert.match((await node.cli(['diff', task.id])).stdout, /^\+b$/m);
  await node.api(`/api/tasks/${task.id}/apply`, {});
  await node.cli(['apply', /apply (\w+)/.exec(task.error.message)[1], '--markers']);
  assert.match(app.read('file'), /^<{7}.*\nb\n.*\nc\n>{7}/s);
});

test('from a subdirectory, the edits of a step that failed or was cancelled are in the result', async () => {
  const [node] = await three();
  const began = node.signal('began');
  for (const [ending, state] of [
    ['exit 1', 'failed'],
    [`printf x >> ${began.path}; sleep 60`, 'canceled'],
  ]) {
    const app = makeProject({ 'sub/file': '' });
    const plan = {
      sequence: ['echo 1 >> file', `echo 2 >> file; ${ending}`].map((prompt) => ({ agent: 'shell', prompt })),
    };
    const { id } = await node.json(['pipeline', 'run', fileOf(plan), '--detach'], { cwd: join(app.cwd, 'sub') });
    if (state === 'canceled') await began.raised().then(() => node.api(`/api/tasks/${id}/cancel`, {}));
    assert.equal((await node.finished(id)).state, state);
    await node.api(`/api/tasks/${id}/apply`, {});
    assert.equal(app.read('sub/file'), '1\n2\n');
  }
});

test('a restart neither cancels what follows a race nor sends a finished agent@* step to a node that came later', async () => {
  const [node, late] = await startMesh({
    a: { agents: { shell } },
    c: { agents: { shell } },
    b: { agents: { bot: scripted() } },
  });
  const [ran, began, go] = ['ran', 'began', 'go'].map((name) => node.signal(name));
  await late.kill();
  await node.sees('c', false);
  const sequence = [
    { agent: 'shell@*', prompt: `printf x >> ${ran.path}` },
    { race: [{ agent: 'shell@a', prompt: 'true' }] },
    { agent: 'bot', prompt: script({ mark: began.path }, { wait: go.path }) },
  ];
  const { id } = await node.api('/api/pipelines', { text: JSON.stringify({ sequence }) });
  await began.raised();
  await node.kill();
  await late.start();
  await node.start();
  await Promise.all([node.sees('b'), node.sees('c')]);
  go.raise();
  const { state, notices } = await node.finished(id);
  assert.deepEqual([state, ran.count(), began.count()], ['completed', 1, 1]);
  assert.match(notices[0], /leaves out what is away: shell@c/);
});

test("files named by --include or by the project reach every step, and are in no step's result", async () => {
  const app = makeProject({ '.gitignore': '*.env' });
  for (const name of ['a', 'b', 'c']) app.write(`${name}.env`, name);
  const [node] = await three();
  const step = { agent: 'shell@b', prompt: 'cat *.env >> seen; echo changed > a.env' };
  const plan = { sequence: [step, { parallel: [{ sequence: [step, step] }] }] };
  const { error } = await node.json(['pipeline', 'run', fileOf(plan), '--include', 'b.env'], app);
  assert.deepEqual([error, app.read('seen'), app.read('a.env')], [null, 'ababab', 'a']);
});

test('as many steps as a file may hold can run side by side', async () => {
  const [node] = await three();
  const parallel = Array(5).fill({ agent: 'shell', prompt: 'true' });
  const { id } = await node.api('/api/pipelines', { text: JSON.stringify({ parallel }) });
  assert.equal((await node.finished(id)).error, null);
});

for (const signal of ['SIGKILL', 'SIGTERM']) {
  test(`after ${signal} it resumes, repeating no finished step and only the one that the stop cut short`, async () => {
    const [node] = await three();
    const [first, far, near, go] = ['first', 'far', 'near', 'go'].map((name) => node.signal(name + signal));
    const step = (at, { path }, name) => ({
      agent: `shell@${at}`,
      prompt: `printf x >> ${path}; until test -e ${name === 'first' ? '/' : go.path}; do sleep 0.05; done; echo done >> ${name}`,
    });
    const plan = {
      sequence: [step('b', first, 'first'), { parallel: [step('c', far, 'far'), step('a', near, 'near')] }],
    };
    const app = makeProject({ file: '' });
    const run = node.launch(['pipeline', 'run', fileOf(plan)], app);
    await Promise.all([far.raised(), near.raised()]);
    await node.kill(signal);
    await node.start();
    go.raise();
    assert.equal((await run.done).code, 0, run.stderr);
    await Promise.all([node.sees('b'), node.sees('c')]);
    assert.deepEqual([first.count(), far.count(), near.count()], [1, 1, 2]);
    assert.deepEqual(
      [...['first', 'far', 'near'].map(app.read), run.stdout.match(/^## /gm).length],
      ['done\n', 'done\n', 'done\n', 3],
    );
  });
}

test("a step's approval is asked of the pipeline's person, and a cancel reaches the step", async () => {
  const [node, executor] = await three();
  const plan = {
    sequence: [
      { agent: 'bot', prompt: script({ ask: 'make' }, { ask: 'make install' }) },
      { agent: 'bot', prompt: 'never' },
    ],
  };
  const { id } = await node.api('/api/pipelines', { text: JSON.stringify(plan) });
  const approvals = (detail) =>
    until(detail, async () =>
      [await node.api('/api/approvals')].find((open) => open[0]?.detail === detail && open[0].task_id === id),
    );
  const open = await approvals('make');
  assert.equal(open.length, 1);
  await node.cli(['approve', open[0].id]);
  await approvals('make install');
  assert.equal((await node.json(['cancel', id])).state, 'canceled');
  assert.deepEqual(
    (await executor.api('/api/tasks?limit=1')).map(({ state, title }) => [state, title]),
    [['canceled', plan.sequence[0].prompt]],
  );
});

const read = (text, variables = {}) =>
  readPipeline(
    { text, source: 'p.yaml', variables },
    {
      mostSteps: 3,
      isShell: (address) => assert.match(address, /^(bot|shell)$/, 'no such agent') ?? address === 'shell',
    },
  );

test('a bad file is refused whole, with its line', () => {
  const ok = '  - { id: a, agent: bot, prompt: hi }\n';
  const cases = [
    ['name: x', /line 1: the file: expected sequence, parallel or race/],
    [
      `sequence:\n${ok}  - agent: bot\n    promt: hi`,
      /line 3: sequence\.1\.prompt: expected text|line 4: sequence\.1\.promt: unknown key/,
    ],
    [`sequence:\n${ok}${ok}`, /line 3: sequence\.1\.id: a is used twice/],
    [`sequence:\n${ok}  - { agent: nobody, prompt: hi }`, /line 3: sequence\.1\.agent: no such agent/],
    [
      `parallel:\n${ok}  - { agent: bot, prompt: "{{a}}" }`,
      /line 3: parallel\.1\.prompt: \{\{a\}\} is not a variable, or the id/,
    ],
    [`sequence:\n  - race:\n  ${ok}  - { agent: bot, prompt: "{{a}}" }`, /line 4: .*\{\{a\}\} is not/],
    [`race:\n  - parallel:\n  ${ok}`, /line 2: race\.0\.parallel: parallel and race hold only steps/],
    [
      `sequence:\n  - { agent: bot, prompt: hi, continue: b }`,
      /line 2: sequence\.0\.continue: expected the id of an earlier step/,
    ],
    [`variables:\n  task:\nsequence:\n${ok}`, /line 2: variables\.task: has no value/],
    [`sequence:\n${'  - { agent: bot, prompt: hi }\n'.repeat(4)}`, /limits\.subtasks/],
    ['sequence:\n  - agent: bot\n    prompt: {{task}}', /line 3: .*quotes/],
    [`sequence:\n${ok}  - { agent: bot, prompt: "{{a.output}}" }`, /line 3: .*would not be filled in/],
    ['sequence:\n  - agent: bot\n    prompt: ! grep TODO file', /line 3: .*starts with ! needs quotes/],
    ['sequence:\n  - agent: bot\n    prompt: fix bug #12 first', /line 3: .*holds # .*quotes/],
    [`sequence:\n${ok}  - { agent: shell, prompt: "sh -c 'echo {{a}}'" }`, /line 3: .*inside single quotes/],
    [`sequence:\n${ok}  - { agent: shell, prompt: "cat <<'E'\\n{{a}}\\nE" }`, /line 3: .*quoted here-document/],
    ['race:\n  - { id: constructor, agent: bot, prompt: hi }', /line 2: race\.0\.id: is a reserved name/],
    ['sequence:\n  - { agent: bot, prompt: hi, modle: }', /line 2: sequence\.0\.modle: unknown key/],
    ['sequence: [', /not valid YAML/],
  ];
  for (const [text, message] of cases) assert.throws(() => read(text), { code: 'bad_request', message });
  assert.throws(() => read(`sequence:\n${ok}`, { typo: '' }), /has no variable typo/);
  assert.deepEqual(read(`\ufeffname:\r\nSequence:\r\n${ok.replace('agent', 'Agent')}`), read(`sequence:\n${ok}`));
});

test('keys that are empty or quoted read as the clean form', () => {
  const step = (more) => read(`variables:\nsequence:\n  - agent: bot\n    prompt: hi\n    ${more.join('\n    ')}`);
  assert.deepEqual(step(['id:', 'model:', 'timeout:', 'optional:', 'continue:', 'permissions:']), step([]));
  const [{ optional, timeout_ms, permissions }] = step([
    'Optional: "True"',
    "timeout:\t'90'",
    'permissions: PLAN',
  ]).stages;
  assert.deepEqual([optional, timeout_ms, permissions], [true, 90_000, 'plan']);
});

test('a prompt that would repeat a reply past the size of a request is refused before it is built', () => {
  const values = { variables: {}, outputs: new Map([['a', 'x'.repeat(1 << 20)]]) };
  assert.equal(promptFrom('{{a}}{{a}}', values, false, 2 << 20).length, 2 << 20);
  assert.throws(() => promptFrom('{{a}}'.repeat(9999), values, false, 2 << 20), /limits\.request_body/);
});

test('any nesting of groups and steps gives a plan or a refusal', async () => {
  const step = fc.record(
    {
      id: fc.constantFrom('a', 'b'),
      agent: fc.constantFrom('bot', 'bot@*', 1),
      prompt: fc.constantFrom('x', '{{a}}', null),
    },
    { requiredKeys: ['agent', 'prompt'] },
  );
  const { item } = fc.letrec((tie) => ({
    item: fc.oneof(
      { maxDepth: 3 },
      step,
      fc.jsonValue({ maxDepth: 1 }),
      fc.dictionary(fc.constantFrom('sequence', 'parallel', 'race'), fc.array(tie('item'), { maxLength: 2 })),
    ),
  }));
  const property = fc.property(item, (only) => {
    try {
      assert.ok(read(JSON.stringify({ sequence: [only] })).stages.length > 0);
    } catch (error) {
      assert.equal(error.code, 'bad_request', error.stack);
    }
  });
  await fc.assert(property, { seed: 2, numRuns: 500 });
});

test.run();
