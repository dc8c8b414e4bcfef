// What a caller can count on wherever a task runs: each test runs once on the node that is asked, and once over a hop.
import assert from 'node:assert/strict';
import { existsSync, mkdirSync } from 'node:fs';
import { processesIn, script, scripted, startMesh } from '../support/nodes.ts';
import { perFile, test, until } from '../support/suite.ts';

const SHOW_ARGUMENT = 'printf "<%s>" "$1"; echo grumble >&2; test "$1" != bad';
const roomy = perFile(() =>
  startMesh({
    a: {},
    b: {
      agents: {
        bot: scripted({}, '--load'),
        single: scripted({ max_tasks: 1 }),
        tool: { mode: 'command', command: 'sh', args: ['-c', SHOW_ARGUMENT, 'sh'] },
      },
    },
  }),
);
const tight = perFile(() =>
  startMesh({
    a: {},
    b: {
      agents: {
        bot: scripted({ max_tasks: 1 }),
        absent: { command: 'no-such-program-anywhere' },
        anonymous: scripted({}, '--logged-out'),
        mute: scripted({ idle_timeout: 1 }, '--mute'),
        sleepy: scripted({ idle_timeout: 1 }),
        'rare-a': scripted({ requests_per_minute: 1 }),
        'rare-b': scripted({ requests_per_minute: 1 }),
      },
      limits: { agent_frame: '1MiB', task_output: '2MiB', queued_tasks: 1 },
    },
  }),
);

function everywhere(name, mesh, body) {
  test(`${name} (local)`, () => mesh().then(([, b]) => body(b, b)));
  test(`${name} (remote)`, () => mesh().then(([a, b]) => a.sees('b').then(() => body(a, b))));
}
const signalOf = (origin, name) => origin.signal(`${name}-${origin.name}`);
const whoami = async (node, more = {}) => {
  const task = await node.run('bot', script({ whoami: true }), more);
  return { task: task.id, ...JSON.parse(task.reply) };
};

everywhere('replies arrive whole: 3 MB, 20,000 chunks and any script', roomy, async (origin, executor) => {
  const words = 'Grüße, 世界, مرحبا, שלום, नमस्ते, 👩🏽‍💻\u0000\u2028\r\n';
  assert.equal((await origin.run('bot', words)).reply, `echo: ${words}`);
  assert.ok((await origin.run('bot', script({ say: 'a😀', times: 600_000 }))).reply === 'a😀'.repeat(600_000));

  const task = await origin.run('bot', script({ chunks: 20_000 }));
  assert.ok(task.reply === Array.from({ length: 20_000 }, (_, index) => `${index},`).join(''));
  const log = await origin.events(task.id);
  assert.deepEqual(
    log.map(({ seq }) => seq),
    log.map((_, index) => index + 1),
  );
  assert.deepEqual(log, await executor.events(task.id));
});

everywhere('a failure says why, and the next task works', tight, async (origin) => {
  const cases = [
    ['absent', 'hi', 'agent_missing', /no-such-program-anywhere/],
    ['anonymous', 'hi', 'agent_login', /not logged in/],
    ['mute', 'hi', 'timeout', /silent for 1 s \(agents\.mute\.idle_timeout\)/],
    ['sleepy', script({ hang: true }), 'timeout', /silent for 1 s/],
    ['bot', script({ crash: 'out of cheese' }), 'agent_crashed', /exited with code 7: out of cheese/],
    ['bot', script({ fail: 'the model is overloaded' }), 'agent_failed', /the model is overloaded/],
    ['bot', script({ stop: 'max_tokens' }), 'token_limit', /token limit/],
    ['bot', script({ raw: 'x', times: 2_000_000 }, { hang: true }), 'too_large', /limits\.agent_frame/],
    ['bot', script(...Array(3).fill({ say: 'x', times: 900_000 })), 'too_large', /limits\.task_output/],
    ['bot', script({ hang: true }), 'timeout', /--timeout/, { timeout: '300ms' }],
  ];
  for (const [agent, prompt, code, message, more] of cases) {
    const { state, error } = await origin.run(agent, prompt, more);
    assert.deepEqual([state, error?.code], ['failed', code], error?.message);
    assert.match(error.message, message);
    assert.equal((await origin.run('bot', 'next')).reply, 'echo: next');
  }
});

everywhere('lines that are not protocol are skipped', roomy, async (origin) => {
  const noise = [
    'Welcome!',
    '',
    '42',
    'null',
    '{"level":"info"}',
    '[1]',
    '['.repeat(500),
    '{"jsonrpc":"2.0","method":"session/update"}',
  ];
  const task = await origin.run(
    'bot',
    script(
      { say: 'a' },
      { raw: `${noise.join('\n')}\n` },
      { update: { sessionUpdate: 'agent_message_chunk' } },
      { raw: 'a banner with no newline' },
      { say: 'b' },
    ),
  );
  assert.deepEqual([task.state, task.reply], ['completed', 'ab']);
});

everywhere('a context keeps its session, by loading it if the process has gone', roomy, async (origin) => {
  const [first, other] = [await whoami(origin), await whoami(origin)];
  assert.equal(other.instance, first.instance);
  assert.notEqual(other.id, first.id);
  assert.notEqual(other.cwd, first.cwd);
  const second = await whoami(origin, { continue: first.task });
  assert.deepEqual([second.id, second.history.length], [first.id, 2]);

  await origin.run('bot', script({ crash: 'gone' }));
  const third = await whoami(origin, { continue: first.task });
  assert.notEqual(third.instance, first.instance);
  assert.deepEqual([third.id, third.cwd, third.history.length], [first.id, first.cwd, 3]);
});

everywhere(
  'a cancel ends a running task and all that it started, and a queued one never starts',
  roomy,
  async (origin, executor) => {
    const [began, never] = [signalOf(origin, 'began'), signalOf(origin, 'never')];
    const running = await origin.submit(
      'single',
      script({ daemon: 'sleep 600' }, { say: 'so far' }, { mark: began.path }, { hang: true }),
    );
    await began.raised();
    const queued = await origin.submit('single', script({ mark: never.path }));
    assert.equal((await origin.api(`/api/tasks/${queued.id}/cancel`, {})).state, 'canceled');

    await origin.api(`/api/tasks/${running.id}/cancel`, {});
    const { state, reply, error } = await origin.finished(running.id);
    assert.deepEqual([state, reply, error], ['canceled', 'so far', null]);
    assert.deepEqual(processesIn(`${executor.home}/scratch/single`), []);
    const next = await origin.run('single', 'next');
    assert.deepEqual([next.reply, never.count()], ['echo: next', 0]);
    await assert.rejects(origin.api(`/api/tasks/${next.id}/cancel`, {}), { code: 'task_ended' });
  },
);

everywhere(
  'a crash fails the running task, keeps the queue and runs nothing twice',
  roomy,
  async (origin, executor) => {
    const done = await origin.run('single', 'before');
    const starts = signalOf(origin, 'starts');
    const running = await origin.submit('single', script({ say: 'so far' }, { mark: starts.path }, { hang: true }));
    await origin.task(running.id, (task) => task.reply === 'so far');
    const queued = await origin.submit('single', 'queued');

    await executor.kill();
    await until('the agent to die with its node', () => processesIn(executor.home).length === 0);
    const stray = `${executor.home}/scratch/single/of-no-task`;
    mkdirSync(stray);
    await executor.start();
    await until('the empty scratch directory to go', () => !existsSync(stray));
    const failed = await origin.finished(running.id);
    assert.deepEqual([failed.state, failed.error.code, failed.reply], ['failed', 'node_stopped', 'so far']);
    assert.equal((await origin.finished(queued.id)).reply, 'echo: queued');
    assert.deepEqual(await origin.finished(done.id), done);
    assert.equal(starts.count(), 1);
  },
);

everywhere('a full queue and a rate limit refuse at once, naming their keys', tight, async (origin) => {
  const go = signalOf(origin, 'go');
  await origin.submit('bot', script({ wait: go.path }));
  const queued = await origin.submit('bot', 'queued');
  const refused = await origin.run('bot', 'one too many');
  assert.deepEqual([refused.state, refused.error.code], ['rejected', 'queue_full']);
  assert.match(refused.error.message, /limits\.queued_tasks/);
  go.raise();
  assert.equal((await origin.finished(queued.id)).state, 'completed');

  assert.equal((await origin.run(`rare-${origin.name}`, 'one')).state, 'completed');
  assert.match((await origin.run(`rare-${origin.name}`, 'two')).error.message, /agents\.rare-.\.requests_per_minute/);
});

everywhere('a command gets the prompt as one argument, and its exit code decides', roomy, async (origin) => {
  const good = await origin.run('tool', 'a "b" $(c); d');
  assert.deepEqual([good.state, good.reply, good.exit_code], ['completed', '<a "b" $(c); d>', 0]);
  const bad = await origin.run('tool', 'bad');
  assert.deepEqual([bad.state, bad.exit_code, bad.error.message], ['failed', 1, 'tool exited with code 1: grumble']);
  assert.match((await origin.run('tool', '--output=/etc/x')).error.message, /read as an option/);
  assert.equal((await origin.run('tool', 'x'.repeat(200_000))).error.code, 'too_large');
});

test.run();
