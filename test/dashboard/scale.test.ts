import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import { statSync } from 'node:fs';
import { join } from 'node:path';
import { script, scripted, startNode } from '../support/nodes.ts';
import { test, until } from '../support/suite.ts';
import { card, dashboardOf, inBrowser, press, sees } from './browser.ts';

const bot = { agents: { bot: scripted() } };

/** Prints the figures of docs/dashboard.md. */
async function timed(what, work) {
  const began = performance.now();
  await work();
  console.log(`${what}: ${Math.round(performance.now() - began)} ms`);
}

test('search takes any case and literal wildcards, pages without gaps, and keeps subtasks under their parent', async () => {
  const a = await startNode('a', bot);
  const parent = await a.run('bot', script({ tool: 'delegate', agent: 'bot', prompt: 'Inner', wait_seconds: 40 }));
  for (const prompt of ['Übersetze 100%', 'Match a*b?', 'Third']) await a.run('bot', prompt);
  await a.run('bot', script({ fail: 'no' }));
  const search = (query) => a.api(`/api/search?${new URLSearchParams(query)}`);
  const titles = async (query) => (await search(query)).tasks.map(({ title }) => title);
  assert.deepEqual(await titles({ q: 'üBER bot@a' }), ['Übersetze 100%']);
  assert.deepEqual([await titles({ q: '\0hird' }), await titles({ q: 'third\0nowhere' })], [['Third'], []]);
  for (const q of ['*', '?']) assert.deepEqual(await titles({ q }), ['Match a*b?']);
  assert.deepEqual(await titles({ q: parent.id.slice(0, 8) }), [parent.title]);
  assert.deepEqual(await titles({ q: 'inner' }), ['Inner', parent.title]);
  assert.deepEqual(await titles({ show: 'failed' }), [script({ fail: 'no' })]);
  const first = await search({ limit: 3 });
  const second = await search({ limit: 2, before: first.next });
  assert.deepEqual([...first.tasks, ...second.tasks], (await search({})).tasks);
  assert.deepEqual([second.next, second.tasks[1].subtasks], [null, 1]);
  assert.equal((await a.api(`/api/tasks/${parent.id}/outline`)).subtasks[0].title, 'Inner');
});

test(
  'with 100,000 tasks, the page lists, pages and finds the oldest, and a search does not stall the node',
  async () => {
    const a = await startNode('a', bot);
    await a.run('bot', 'The needle');
    await a.kill('SIGTERM');
    execFileSync(process.execPath, ['test/dashboard/multiply.mjs', join(a.home, 'tasks.db'), '100000']);
    await a.start();
    const page = await dashboardOf(a, 'audit');
    await timed('the list', () => page.goto(`${a.url}/#/tasks`).then(() => sees(page, 'Chore 99951')));
    await page.getByRole('link', { name: 'Older' }).click();
    await sees(page, 'Chore 99901');
    await page.keyboard.press('/');
    await timed('a search', () => page.keyboard.type('needle').then(() => sees(page.locator('.task'), 'The needle')));

    let [done, answered] = [false, 0];
    const search = a.api('/api/search?q=nowhere').finally(() => (done = true));
    for (; !done; answered++) await a.api('/live');
    assert.deepEqual(await search, { tasks: [], next: null });
    assert.ok(answered > 3, `the node answered ${answered} requests during a search`);
  },
  inBrowser,
);

test(
  'a 10 MB reply streams and reopens, with only its end on the page and all of it in the download',
  async () => {
    const a = await startNode('a', bot);
    const gate = a.signal('gate');
    const pieces = Array(100).fill({ say: `${'word '.repeat(19)}four\n`, times: 1000 });
    const { id } = await a.submit('bot', script({ say: 'Go\n' }, { wait: gate.path }, ...pieces, { say: 'THE END' }));
    const page = await dashboardOf(a, `tasks/${id}`);
    const said = card(page, 'Reply').locator('.transcript > .said');
    await sees(said, 'Go');
    gate.raise();
    await timed('streaming', () => sees(said, 'THE END'));
    await timed('reopening', () => page.reload().then(() => sees(said, 'THE END')));
    const shown = async () => (await said.textContent()).length;
    assert.ok((await shown()) <= 40_000);
    await press(page, 'Show earlier');
    await until('more of it', async () => (await shown()) > 200_000);
    const [download] = await Promise.all([page.waitForEvent('download'), press(page, 'Save the whole reply')]);
    assert.equal(statSync(await download.path()).size, 10_000_010);
  },
  inBrowser,
);

test.run();
