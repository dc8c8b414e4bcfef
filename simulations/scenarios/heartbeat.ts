// Agents that nobody watches: a team at work, a team with nothing to do, and a beat that never ends.
import assert from 'node:assert/strict';
import { scripted } from '../../test/support/nodes.ts';
import { makeProject } from '../../test/support/project.ts';
import { until } from '../../test/support/suite.ts';
import { allLinked } from '../kit/machine.ts';

const DAY_MS = 86_400_000;
const SPEED = 5000;
const heartbeat = { enabled: true, interval: '20ms' };
const beating = (settings, ...scripts) =>
  scripted({ heartbeat: settings, env: { SCRIPTS: JSON.stringify(scripts) } }, '--load');
const tell = (node, address, text) => node.api('/api/messages', { address, text });
const viewOn = async (node) => (await node.api('/api/heartbeats'))[0];
const rests = (node, turns) =>
  until(`${node.name} to rest after ${turns} turns`, async () => {
    const { budget, last_beat, unread } = await viewOn(node);
    return budget.turns === turns && last_beat.state === 'completed' && unread === 0;
  });

async function team(world) {
  const app = makeProject({ work: '' });
  const [home, away] = await world.seeded({ home: { heartbeat }, away: { heartbeat } });
  const [reviewing, go, done] = ['reviewing', 'go', 'done'].map((name) => home.signal(name));
  const submit = { tool: 'tell', agent: 'reviewer', text: 'Please review:\n', quote: 'work' };
  const answer = (text) => ({ tool: 'tell', agent: 'builder', text });
  const builder = beating(
    { workspace: app.cwd },
    ['from the person at home>>>\nbuild it', [{ shell: 'echo code >> work' }, submit]],
    ['from reviewer@away>>>\nit needs tests', [{ shell: 'echo tests >> work' }, submit]],
    ['from reviewer@away>>>\napproved', [{ mark: done.path }]],
  );
  const reviewer = beating(
    true,
    ['review:\ncode\ntests\n', [answer('approved')]],
    ['review:\ncode\n', [{ mark: reviewing.path }, { wait: go.path }, answer('it needs tests')]],
  );
  home.configure({ agents: { builder } });
  away.configure({ agents: { reviewer } });
  await Promise.all([home.start(), away.start()]);
  await allLinked([home, away]);

  await tell(home, 'builder', 'build it');
  await Promise.all([reviewing.raised(), rests(home, 1)]);
  // Both the builder's waiting edits and the review, written while it is down, must cross the restart.
  await home.kill();
  go.raise();
  await rests(away, 1);
  await home.start();
  await world.timed('from the restart to the approval', done.raised());
  await Promise.all([rests(home, 3), rests(away, 2)]);
  assert.deepEqual([app.read('work'), done.count()], ['', 1]);
  await home.api(`/api/tasks/${(await viewOn(home)).waiting_result}/apply`, {});
  assert.equal(app.read('work'), 'code\ntests\n');
}

async function idleDay(world) {
  const [home, away] = await world.seeded({ home: { heartbeat, clock: `+0 x${SPEED}` }, away: { heartbeat } });
  const calls = home.signal('calls');
  const counting = (settings) => beating(settings, ['', [{ mark: calls.path }]]);
  home.configure({ agents: { builder: counting({ workspace: makeProject({ work: '' }).cwd }) } });
  away.configure({ agents: { reviewer: counting(true) } });
  await Promise.all([home.start(), away.start()]);
  await allLinked([home, away]);

  // None of this is news: other agents' tasks, a teammate that comes and goes, and midnight.
  const clock = async () => Date.parse((await home.run('sh@home', 'sleep 0.5')).created_at);
  const dawn = await clock();
  await away.kill();
  await home.sees('away', false);
  await away.start();
  await allLinked([home, away]);
  await world.timed(
    "the rest of a day on home's clock",
    until('a day', async () => (await clock()) > dawn + DAY_MS, 60_000),
  );
  assert.deepEqual([calls.count(), (await viewOn(home)).last_beat, (await viewOn(away)).last_beat], [0, null, null]);

  await tell(away, 'builder', 'news');
  await tell(home, 'reviewer', 'news');
  await calls.raised(2);
  world.note(`model calls: 0 in the idle day, then ${calls.count()} for 2 messages`);
}

async function endlessBeat(world) {
  const node = await world.machine('home', { heartbeat, clock: '+0' });
  // Timers follow the monotonic clock, so here that jumps too.
  node.env.FAKETIME_DONT_FAKE_MONOTONIC = '0';
  const began = node.signal('began');
  const busy = { update: { sessionUpdate: 'tool_call', toolCallId: 'a', status: 'in_progress' } };
  node.configure({ agents: { builder: beating(true, ['', [busy, { mark: began.path }, { hang: true }]]) } });
  await node.start();
  await tell(node, 'builder', 'go');
  await began.raised();
  const { task } = (await viewOn(node)).last_beat;
  node.setClock('+50m');
  assert.equal((await node.api(`/api/tasks/${task}`)).state, 'working');
  node.setClock('+61m');
  assert.match((await node.task(task, ({ error }) => error)).error.message, /the most that a beat may take/);
}

export const scenarios = {
  'heartbeat-team': { play: team },
  'heartbeat-idle-day': { play: idleDay },
  'heartbeat-endless': { play: endlessBeat },
};
