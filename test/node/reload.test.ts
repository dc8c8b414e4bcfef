import assert from 'node:assert/strict';
import { rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { MESH_TOKEN, OPERATOR_TOKEN, script, scripted, startMesh, startNode } from '../support/nodes.ts';
import { succeeds, tempDir, test, until } from '../support/suite.ts';

const problem = async (node, wanted) => (await node.api('/api/status')).problems.find(({ code }) => code === wanted);
const statusWith = async (node, token, path = '/api/status') =>
  (await fetch(node.url + path, { headers: { authorization: `Bearer ${token}` } })).status;
const sayColour = { shell: 'printf %s "$COLOUR"' };

test('SIGHUP changes the agents for new tasks and for peers, and a running task keeps its own', async () => {
  const bot = (COLOUR) => scripted({ env: { COLOUR }, permissions: 'auto', max_permissions: 'auto' });
  const [a, b] = await startMesh({ a: {}, b: { agents: { bot: bot('red'), old: scripted() } } });
  const go = b.signal('go');
  const running = await a.submit('bot', script({ say: '>' }, { wait: go.path }, sayColour));
  await a.task(running.id, ({ reply }) => reply === '>');

  b.configure({ agents: { bot: bot('blue'), old: undefined, fresh: scripted() } });
  process.kill(b.pid, 'SIGHUP');
  await until('the new agents', async () => (await a.sees('b')).skills.join() === 'bot,fresh');
  assert.equal((await a.run('bot', script(sayColour))).reply, 'blue');
  assert.equal((await a.run('fresh', 'hi')).state, 'completed');
  await assert.rejects(a.submit('old', 'hi'), { code: 'unknown_agent' });
  go.raise();
  assert.equal((await a.finished(running.id)).reply, '>red');
});

test('a reload reaches queued tasks: more places start them, and a removed agent fails them', async () => {
  const node = await startNode('a', { agents: { bot: scripted({ max_tasks: 1 }) } });
  const [go, started] = [node.signal('go'), node.signal('started')];
  const tasks = [];
  for (let count = 0; count < 3; count++)
    tasks.push(await node.submit('bot', script({ mark: started.path }, { wait: go.path })));
  await started.raised(1);
  node.configure({ agents: { bot: scripted({ max_tasks: 2 }) } });
  await node.api('/api/reload', {});
  await started.raised(2);
  node.configure({ agents: { bot: undefined } });
  await node.api('/api/reload', {});
  go.raise();
  const ends = await Promise.all(tasks.map(({ id }) => node.finished(id)));
  assert.deepEqual(
    ends.map(({ state, error }) => error?.code ?? state),
    ['completed', 'completed', 'unknown_agent'],
  );
});

test('a reload changes rules, projects, heartbeats and the operator token', async () => {
  const shell = { permissions: 'auto', max_permissions: 'auto' };
  const node = await startNode('a', { agents: { shell } });
  const workspace = tempDir();
  const run = async (prompt) => node.json(['run', 'shell', prompt, '--workspace', workspace]);
  assert.equal((await run('date')).state, 'completed');

  const token = 'a-new-operator-token-for-this-test';
  node.configure({
    agents: { shell: { ...shell, deny: ['date*'] }, bot: scripted({ heartbeat: true }) },
    projects: { [workspace.split('/').at(-1)]: { env: { COLOUR: 'green' } } },
    security: { auth_token: token },
    heartbeat: { enabled: true },
    limits: { subtasks: 5 },
  });
  assert.equal((await node.cli(['reload'])).code, 0);
  assert.equal((await run('date')).error.code, 'denied');
  assert.equal((await run(sayColour.shell)).reply, 'green');
  assert.deepEqual([await statusWith(node, OPERATOR_TOKEN), await statusWith(node, token)], [401, 200]);
  assert.match((await problem(node, 'restart')).message, /limits\.subtasks/);
  await node.cli(['tell', 'bot', 'wake up']);
  await until('a beat', async () => (await node.api('/api/heartbeats'))[0].last_beat?.state === 'completed');
});

test(
  "a reload changes the sandbox, also for an agent's warm process",
  async () => {
    const node = await startNode('a', { agents: { bot: scripted() } });
    const { path, raise } = node.signal('secret');
    const look = async () => (await node.run('bot', script({ shell: `cat ${path} 2>/dev/null` }))).reply;
    raise();
    assert.equal(await look(), 'x');
    node.configure({ sandbox: { blacklist: [path] } });
    await node.api('/api/reload', {});
    assert.equal(await look(), '');
    assert.doesNotMatch((await problem(node, 'restart'))?.message ?? '', /sandbox/);
  },
  { needs: { bubblewrap: succeeds('bwrap', '--ro-bind', '/', '/', '--unshare-user', '--unshare-pid', 'true') } },
);

test('a config that is bad or has gone leaves the old one running, and status says so until it is mended', async () => {
  const node = await startNode('a', { agents: { bot: scripted() } });
  writeFileSync(join(node.home, 'config.yaml'), 'agents:\n  bot: { comand: x }\n');
  process.kill(node.pid, 'SIGHUP');
  const { message } = await until('the problem', () => problem(node, 'config_file'));
  assert.match(message, /line 2.*Did you mean command\?.*keeps its old config/);
  assert.equal((await node.cli(['reload'])).code, 2);
  rmSync(join(node.home, 'config.yaml'));
  await assert.rejects(node.api('/api/reload', {}), /Cannot read .*config\.yaml.*keeps its old config/);
  assert.equal((await node.run('bot', 'hi')).state, 'completed');

  node.configure({ mesh: { token: undefined }, security: { auth_token: MESH_TOKEN } });
  assert.match((await node.cli(['reload'])).stderr, /must differ/);
  assert.equal(await statusWith(node, MESH_TOKEN), 401);
  node.configure({ mesh: { token: MESH_TOKEN }, security: { auth_token: OPERATOR_TOKEN } });
  await node.cli(['reload']);
  assert.equal(await problem(node, 'config_file'), undefined);
});

test.run();
