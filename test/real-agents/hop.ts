// A user on node a with a git project, and real agents on node b.
import assert from 'node:assert/strict';
import { isFinal } from '../../src/tasks/progress.ts';
import { bubblewrap } from '../agents/launching.ts';
import { promptFor, startMockModel } from '../support/mock-model.ts';
import { TestNode } from '../support/nodes.ts';
import { makeProject } from '../support/project.ts';
import { needsOf, REAL_AGENTS, realAgent } from '../support/real-agents.ts';
import { defer, test, until } from '../support/suite.ts';

export const INSTALLED = REAL_AGENTS.filter((name) => Object.values(needsOf(name)).every(Boolean));

/** Node b has the agents in `remote`, and node a those in `local`. `config` is b's, and `env` every agent's. */
export async function startNodes(remote, local = [], config = {}, env = {}) {
  const model = await startMockModel();
  const start = (node, names) => {
    for (const name of names) {
      const agent = realAgent(name, model, node.userHome);
      Object.assign(agent.env, env);
      node.configure({ agents: { [name]: agent } });
    }
    return node.start();
  };
  const b = await start(new TestNode('b', config), remote);
  const a = await start(new TestNode('a', { mesh: { seeds: [`127.0.0.1:${b.port}`] } }, { shared: b.shared }), local);
  await a.sees('b');
  return { a, b };
}

/** Gives the user a new project, in which they call the agent `name`. */
export function atWork({ a, b }, name, files) {
  const project = makeProject(files);

  /** The agents share the nodes, so a test that fails must not leave its task or its question to the next. */
  async function cancelLeftovers() {
    const open = (await a.api('/api/tasks')).filter(({ state }) => !isFinal(state));
    for (const { id } of open) await a.api(`/api/tasks/${id}/cancel`, {});
    await until('no approval to be left', async () => (await a.api('/api/approvals')).length === 0);
  }
  /** `a2a-mesh run` in the project. It resolves to the task. */
  async function run(steps, flags = [], cwd = project.cwd) {
    defer(cancelLeftovers);
    const { stdout, stderr } = await a.cli(['run', `${name}@b`, promptFor(...steps), '--json', ...flags], { cwd });
    assert.ok(stdout, stderr);
    return JSON.parse(stdout);
  }
  /** Waits for the next question of a `run`. */
  function question(running) {
    defer(cancelLeftovers);
    const asked = until('an approval', async () => (await a.api('/api/approvals'))[0], 60_000);
    return Promise.race([asked, running.then((task) => assert.fail(`nothing was asked: ${JSON.stringify(task)}`))]);
  }
  return { a, b, project, run, question };
}

export function assertDone(task) {
  assert.deepEqual([task.state, task.denied], ['completed', []], JSON.stringify(task));
  assert.match(task.reply, /Done\./);
}

/** One test for each real agent, under the default sandbox. */
export function testEach(behaviour, body, names = REAL_AGENTS) {
  for (const name of names) {
    const needs = { ...needsOf(name), bubblewrap };
    test(`real ${name} ${behaviour}`, () => body(name), { needs });
  }
}
