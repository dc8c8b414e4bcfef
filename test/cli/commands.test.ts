import assert from 'node:assert/strict';
import { statSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { createProgram } from '../../src/cli/program.ts';
import { MESH_TOKEN, OPERATOR_TOKEN, script, scripted, startMesh, startNode, TestNode } from '../support/nodes.ts';
import { defer, perFile, test, until } from '../support/suite.ts';

const agents = { bot: scripted() };
const mesh = perFile(() => startMesh({ a: {}, b: { agents, mesh: { labels: ['gpu'] } } }));

test('up --detach, status, token, logs and down, in a home whose path is too long for a socket', async () => {
  const node = new TestNode('a');
  const home = join(node.directory, 'é '.repeat(60));
  const cli = (...args) => node.cli([...args, '--home', home]);
  const config = join(node.directory, 'my.yaml');
  writeFileSync(config, 'server: { host: 127.0.0.1, port: 0 }\nagents:\n');
  assert.match((await cli('status')).stderr, /No node is running.*a2a-mesh up --detach/);

  defer(() => cli('down', '--now'));
  const tokens = [];
  for (let round = 0; round < 2; round++) {
    const up = await cli('up', '--detach', '--config', config, '--json');
    assert.equal((await fetch(`${JSON.parse(up.stdout).url}/ready`)).status, 200);
    tokens.push([(await cli('token')).stdout.trim(), (await cli('token', '--operator')).stdout.trim()]);
    assert.equal((await cli('down')).code, 0);
    assert.equal(JSON.parse((await cli('status', '--json')).stdout).error.code, 'node_down');
  }
  assert.deepEqual(tokens[0], tokens[1]);
  assert.notEqual(...tokens[0]);
  assert.equal(statSync(home).mode & 0o777, 0o700);
  assert.equal(JSON.parse((await cli('logs', '--json')).stdout).filter(({ msg }) => msg === 'ready').length, 2);
});

test('run, tasks, show and attach over a hop, with the documented exit codes', async () => {
  const [node] = await mesh();
  assert.deepEqual(
    (await node.json(['peers'])).map(({ name, healthy, skills }) => [name, healthy, skills]),
    [['b', true, ['bot']]],
  );
  assert.match((await node.cli(['agents'])).stdout, /bot@b +up/);
  const piped = await node.cli(['run', 'bot@gpu'], { input: 'from stdin' });
  assert.deepEqual([piped.code, piped.stdout], [0, 'echo: from stdin\n']);
  assert.equal((await node.cli(['attach', 'last'])).stdout, 'echo: from stdin\n');
  const { id, context_id, agent, node: where, state, reply, error, changes } = await node.json(['show', 'last']);
  assert.deepEqual(
    [typeof context_id, agent, where, state, reply, error, changes],
    ['string', 'bot', 'b', 'completed', 'echo: from stdin', null, null],
  );
  assert.match((await node.cli(['tasks'])).stdout, new RegExp(`^${id.slice(0, 8)} .* completed +from stdin$`, 'm'));

  const outcomes = [
    [['run', 'bot', script({ crash: 'oh' })], 1, 'agent_crashed'],
    [['run', 'nobody', 'hi'], 1, 'unknown_agent'],
    [['show', 'zzz'], 1, 'not_found'],
    [['run', 'bot'], 2, 'bad_request'],
    [['run', 'bot', 'hi', '--timeout', 'soon'], 2, 'bad_request'],
    [['run', '--nonsense'], 2, 'bad_request'],
    [['join', 'wrapped', '-code'], 1, 'bad_invite'],
  ];
  for (const [args, exit, name] of outcomes) {
    const { code, stdout } = await node.cli([...args, '--json']);
    assert.deepEqual([code, JSON.parse(stdout).error.code], [exit, name], args.join(' '));
  }
});

test('Ctrl-C cancels, and a closed terminal only detaches', async () => {
  const [, node] = await mesh();
  const go = node.signal('go');
  for (const [signal, code, state] of [
    ['SIGINT', 130, 'canceled'],
    ['SIGHUP', 'SIGHUP', 'completed'],
  ]) {
    const run = node.launch(['run', 'bot', script({ say: 'working' }, { wait: go.path })]);
    await until('the first chunk', () => run.stdout === 'working');
    run.child.kill(signal);
    assert.equal((await run.done).code, code);
    if (signal === 'SIGHUP') go.raise();
    assert.equal((await node.finished('last')).state, state);
  }
});

test('down waits for running tasks and names them, and keeps the queue', async () => {
  const node = await startNode('a', {
    agents: { bot: scripted({ max_tasks: 1 }) },
    server: { shutdown_timeout: '1m' },
  });
  const [began, go] = [node.signal('began'), node.signal('go')];
  const running = await node.submit('bot', script({ mark: began.path }, { wait: go.path }));
  await began.raised();
  const queued = await node.submit('bot', 'queued');
  const down = node.launch(['down']);
  await until('the task to be named', () => down.stderr.includes(running.id.slice(0, 8)));
  await assert.rejects(node.submit('bot', 'late'), { code: 'node_stopped' });
  go.raise();
  await down.done;
  await node.start();
  assert.deepEqual(
    [(await node.finished(running.id)).state, (await node.finished(queued.id)).reply],
    ['completed', 'echo: queued'],
  );
});

test("an agent's escape sequences never reach the terminal, and no token reaches the log", async () => {
  const [, node] = await mesh();
  const hostile = 'a\u001b]0;title\u0007\u001b[31mb\u009b2J';
  const steps = script(
    { say: hostile },
    { update: { sessionUpdate: 'tool_call', toolCallId: '1', title: hostile } },
    { crash: `${hostile} ${MESH_TOKEN} ${OPERATOR_TOKEN}` },
  );
  for (const args of [['run', 'bot', steps], ['show', 'last'], ['show', 'last', '--json'], ['logs']]) {
    const { stdout, stderr } = await node.cli(args);
    assert.doesNotMatch(stdout + stderr, /[^\P{Cc}\n]/u, args[0]);
  }
  assert.ok((await node.json(['show', 'last'])).reply === hostile);
  assert.match(node.log(), /\[redacted\] \[redacted\]/);
  assert.ok(![MESH_TOKEN, OPERATOR_TOKEN].some((token) => node.log().includes(token)));
});

test('every command has --help, which names --json', async () => {
  for (const command of createProgram().commands) assert.match(command.helpInformation(), /--json/, command.name());
  const { code, stdout } = await new TestNode('a').cli(['run', '--help']);
  assert.equal(code, 0);
  assert.match(stdout, /effects\s+outside\s+the\s+tree\s+may\s+then\s+happen\s+twice/);
});

test('a count that is no whole number is refused by the name of its option', async () => {
  const node = new TestNode('a');
  for (const command of ['tasks', 'audit', 'logs']) {
    const { code, stderr } = await node.cli([command, '-n', 'x']);
    assert.equal(code, 2);
    assert.match(stderr, /--li(mit|nes) .*whole number above zero/);
  }
});

test.run();
