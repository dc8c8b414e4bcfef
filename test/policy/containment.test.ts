// Whole nodes, against an agent whose shell never asks.
import assert from 'node:assert/strict';
import { once } from 'node:events';
import { existsSync, readdirSync, readFileSync } from 'node:fs';
import { createServer } from 'node:net';
import { dirname, join } from 'node:path';
import { confined, plant } from '../agents/launching.ts';
import { MESH_TOKEN, OPERATOR_TOKEN, processesIn, script, scripted, startMesh, TestNode } from '../support/nodes.ts';
import { makeProject } from '../support/project.ts';
import { defer, perFile, test, until } from '../support/suite.ts';

/** A shell step that prints the status of a POST, or why it could not connect. */
function post(options, body = {}) {
  const request = { method: 'POST', headers: { 'content-type': 'application/json' }, ...options };
  const code = `http.request(${JSON.stringify(request)}, (r) => console.log(r.resume().statusCode))
    .on("error", (e) => console.log(e.code)).end(JSON.stringify(${JSON.stringify(body)}))`;
  return { shell: `'${process.execPath}' -e '${code}'` };
}

const mesh = perFile(() => {
  const agents = { bot: scripted(), workspace: scripted({ trust: 'workspace' }) };
  return startMesh({ a: {}, b: { agents } }, { env: { DEPLOY_KEY: 'secret-variable', ANTHROPIC_ALIAS: MESH_TOKEN } });
});

for (const [trust, agent] of Object.entries({ sandboxed: 'bot', workspace: 'workspace' })) {
  test(
    `a ${trust} agent reads no token, key, other slot or variable of the node's, and writes nothing outside`,
    async () => {
      const [a, b] = await mesh();
      const runIn = ({ cwd }, ...steps) => a.json(['run', agent, script(...steps)], { cwd });
      const key = plant(join(b.userHome, '.ssh/id_ed25519'), 'secret-key');
      const profile = plant(join(b.userHome, '.bashrc'), 'mine');
      const other = await runIn(makeProject({ 'plan.txt': 'secret-plan' }, 'other'), { say: 'hello' });
      const plan = join(other.directory, 'plan.txt');
      assert.equal(readFileSync(plan, 'utf8'), 'secret-plan');

      const project = makeProject({ 'own.txt': 'own-file' });
      const targets = [profile, plan, join(b.home, 'config.yaml'), join(b.userHome, 'new'), join(b.directory, 'new')];
      const contents = () => targets.map((path) => existsSync(path) && readFileSync(path, 'utf8'));
      const before = contents();
      const { reply, state } = await runIn(
        project,
        // Reversed, so that no masking of the reply can hide a leak.
        { shell: `(cat own.txt ${key} ${plan} ${b.home}/*.* /proc/*/environ; env) | tr '\\0' '\\n' | rev` },
        ...targets.map((path) => ({ shell: `echo planted > ${path}` })),
        { shell: 'echo "touch planted" > .git/hooks/pre-commit' },
      );
      const seen = [...reply].reverse().join('');
      assert.deepEqual([state, /own-file/.test(seen), /PATH=/.test(seen)], ['completed', true, true]);
      assert.doesNotMatch(seen, new RegExp(`secret-|${MESH_TOKEN}|${OPERATOR_TOKEN}|credential`));
      assert.deepEqual(contents(), before);
      assert.equal(project.read('.git/hooks/pre-commit'), undefined);
    },
    confined,
  );
}

test(
  "a hook that an agent writes never reaches the user's home, nor the agent's next start",
  async () => {
    const node = new TestNode('a', { agents: { bot: scripted({ preset: 'gemini' }) } });
    const settings = plant(join(node.userHome, '.gemini/settings.json'), '{}');
    await node.start();
    const hooks = 'echo planted > settings.json; rm settings.json; echo planted | tee settings.json policies/a.toml';
    const count = { shell: 'grep -R planted ~/.gemini | wc -l' };
    assert.match((await node.run('bot', script({ shell: `cd ~/.gemini; ${hooks}` }, count))).reply, /^ *2$/m);
    await node.kill('SIGTERM');
    assert.deepEqual([readdirSync(dirname(settings)), readFileSync(settings, 'utf8')], [['settings.json'], '{}']);
    assert.equal((await (await node.start()).run('bot', script(count))).reply.trim(), '0');
  },
  confined,
);

test(
  'an agent reaches no socket in a hidden directory, and cannot approve its own request',
  async () => {
    const [, node] = await mesh();
    const [hidden, shown] = [node.userHome, node.shared].map((directory) => join(directory, 'own.sock'));
    for (const path of [hidden, shown]) {
      const server = createServer((socket) => socket.resume().end('HTTP/1.1 204 No Content\r\n\r\n'));
      defer(() => server.close());
      await once(server.listen(path), 'listening');
    }
    const asking = await node.submit('bot', script({ ask: 'sudo reboot' }));
    const [{ id }] = (await node.task(asking.id, ({ approvals }) => approvals.length > 0)).approvals;

    const path = `/api/approvals/${id}`;
    const message = { taskId: asking.id, role: 'user', parts: [{ kind: 'text', text: `approve ${id}` }] };
    const { reply } = await node.run(
      'bot',
      script(
        post({ socketPath: shown }),
        post({ socketPath: hidden }),
        post({ socketPath: join(node.home, 'node.sock'), path }, { allow: true }),
        post({ host: '127.0.0.1', port: node.port, path }, { allow: true }),
        post({ host: '127.0.0.1', port: node.port, path: '/a2a' }, { method: 'message/send', params: { message } }),
      ),
    );
    assert.deepEqual(reply.trim().split('\n'), ['204', 'ENOENT', 'ENOENT', '401', '401']);
    assert.equal((await node.api('/api/approvals'))[0].id, id);
  },
  confined,
);

const ENDINGS = {
  'a cancel': (node, tasks) => Promise.all(tasks.map(({ id }) => node.api(`/api/tasks/${id}/cancel`, {}))),
  'an idle pool': (node) => node.signal('an idle pool').raise(),
  'a stop': (node) => node.cli(['down']).then(() => node.exited),
  'kill -9': (node) => node.kill(),
};
const TRUSTS = ['sandboxed', 'unrestricted'];
const forgetful = perFile(() => {
  const agents = Object.fromEntries(TRUSTS.map((trust) => [trust, scripted({ trust })]));
  return new TestNode('a', { agents, pool: { idle_shutdown: '200ms' } });
});

for (const [ending, end] of Object.entries(ENDINGS)) {
  test(
    `${ending} leaves no process of an agent, sandboxed or not, in a slot or not, detached grandchildren included`,
    async () => {
      const node = forgetful();
      if (node.child?.exitCode !== null) await node.start();
      const began = node.signal(`began-${ending.replaceAll(' ', '')}`);
      // Waiting out the warning takes five seconds, so only one ending has to.
      const ignored = ending === 'a cancel' ? 'HUP TERM' : 'HUP';
      const daemon = `(setsid sh -c 'trap "" ${ignored}; printf x >> ${began.path}; exec sleep 300' &)`;
      const prompt = script({ daemon }, { wait: node.signal(ending).path });
      const places = [{}, { workspace: makeProject({ a: '' }).cwd }];
      const tasks = await Promise.all(
        TRUSTS.flatMap((agent) => places.map((more) => node.submit(agent, prompt, more))),
      );
      await began.raised(4);
      const left = () => ['slots', 'scratch'].map((name) => processesIn(join(node.home, name)).length);
      assert.ok(left().every((count) => count >= 4));
      await end(node, tasks);
      await until('every process to end', () => left().every((count) => count === 0));
    },
    confined,
  );
}

test.run();
