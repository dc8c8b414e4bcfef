import assert from 'node:assert/strict';
import { chmodSync } from 'node:fs';
import { join } from 'node:path';
import { script, scripted, startMesh, startNode } from '../support/nodes.ts';
import { makeProject } from '../support/project.ts';
import { perFile, test, until } from '../support/suite.ts';
import { card, dashboardOf, inBrowser, press, sees } from './browser.ts';

const bot = { agents: { bot: scripted() } };
const shared = perFile(() => startNode('a', { agents: { bot: scripted(), reviewed: scripted() } }));
const toolCall = (title, status) => ({
  update: { sessionUpdate: 'tool_call', toolCallId: 'one', kind: 'read', title, status },
});
const plan = (content) => ({ update: { sessionUpdate: 'plan', entries: [{ content, status: 'in_progress' }] } });
const state = (page, word) => page.getByRole('status').getByText(word, { exact: true }).waitFor();

test(
  'a task started by keyboard streams from a peer, outlasts a restart of the node, and is continued and cancelled',
  async () => {
    const [a] = await startMesh({ a: {}, b: bot });
    const gate = a.signal('gate');
    const page = await dashboardOf(a);
    await page.keyboard.press('n');
    await page.getByLabel('Permissions').selectOption('ask');
    await page.getByLabel('What should the agent do?').focus();
    await page.keyboard.insertText(
      script(
        ...[plan('Read the notes'), toolCall('notes.txt', 'in_progress'), { say: 'first half,' }, { wait: gate.path }],
        ...[{ say: ' second half' }, toolCall('notes.txt', 'completed')],
        { tool: 'delegate', agent: 'bot', prompt: 'Check the sums', wait_seconds: 40 },
        { update: { sessionUpdate: 'usage_update', used: 1200, cost: { amount: 0.25, currency: 'USD' } } },
      ),
    );
    await page.keyboard.press('Control+Enter');
    const said = card(page, 'Reply').locator('.transcript > .said');
    await sees(said, 'first half,');
    await sees(card(page, 'Plan'), 'Read the notes');
    await state(page, 'Working');

    await a.kill();
    await sees(page, 'This page reconnects by itself');
    gate.raise();
    await a.start();
    await state(page, 'Done');
    // The state and the log reconnect each by itself.
    await sees(card(page, 'Reply').locator('.step'), 'Check the sums');
    assert.equal(await said.first().textContent(), 'first half, second half');
    const steps = await card(page, 'Reply').locator('.step').allTextContents();
    assert.deepEqual(steps, ['readnotes.txt', 'subtaskCheck the sums bot@b']);
    await sees(card(page, 'Details'), '0.25 USD');

    await page.getByLabel('Follow up').fill(script({ say: 'again' }, { wait: a.signal('never').path }));
    await press(page, 'Send');
    await sees(said, 'again');
    await card(page, 'Conversation').getByRole('link').nth(1).waitFor();
    await sees(card(page, 'Details'), /^ask$/);
    await press(page, 'Cancel');
    await state(page, 'Cancelled');
  },
  inBrowser,
);

test(
  'approvals are counted in the title and answered on a phone, which also reads the audit and the budgets',
  async () => {
    const heartbeat = { enabled: true, interval: '20ms', max_turns: 3 };
    const a = await startNode('a', { heartbeat, agents: { bot: scripted({ heartbeat: true }) } });
    const page = await dashboardOf(a, '', { viewport: { width: 360, height: 700 }, isMobile: true });
    const { id } = await a.submit('bot', script({ ask: 'git push' }, { ask: `npm publish --tag ${'x'.repeat(200)}` }));
    await sees(card(page, 'Approval'), 'git push');
    assert.equal(await page.title(), '(1) a · a2a-mesh');
    await press(page, 'Allow');
    await sees(card(page, 'Approval'), 'npm publish');
    assert.equal(await page.evaluate('document.documentElement.scrollWidth'), 360);
    await press(page, 'Deny');
    assert.equal((await a.finished(id)).reply, '[yes][no]');
    await until('the count to go', async () => (await page.title()) === 'a · a2a-mesh');

    await page.getByRole('link', { name: 'Audit' }).click();
    await press(page, 'Denied');
    await until('one row', async () => (await page.getByRole('listitem').count()) === 1);
    await sees(page.getByRole('listitem'), 'npm publish');
    await page.getByRole('link', { name: 'Heartbeats' }).click();
    await sees(card(page, 'bot'), '0 of 3');
    await a.api('/api/messages', { address: 'bot', text: 'Wake up' });
    await sees(card(page, 'bot'), '1 of 3');
  },
  inBrowser,
);

test(
  'a diff is read, applied and undone, and a conflict changes nothing',
  async () => {
    const a = await shared();
    const project = makeProject({ 'a list.txt': 'one\ntwo\n' });
    await a.run('reviewed', script({ write: 'a list.txt', text: 'one\n2\n' }), { workspace: project.cwd });
    await a.run('reviewed', 'Nothing to change');
    const page = await dashboardOf(a, 'tasks?show=review&q=reviewed');
    await until('one row', async () => (await page.locator('.task').count()) === 1);
    await page.locator('.task').click();
    const changes = card(page, 'Changes');
    await sees(changes.locator('summary'), /^a list\.txt$/);
    assert.deepEqual(await changes.locator('.line').allTextContents(), ['11 one', '2-two', '2+2']);
    await press(page, 'Apply');
    await sees(changes, 'applied');
    assert.equal(project.read('a list.txt'), 'one\n2\n');
    await press(page, 'Undo');
    await sees(changes, 'undone');
    assert.equal(project.read('a list.txt'), 'one\ntwo\n');

    project.write('a list.txt', 'one\nmine\n');
    await press(page, 'Apply');
    await sees(changes.getByRole('alert'), 'Conflict');
    assert.equal(project.read('a list.txt'), 'one\nmine\n');
    await press(page, 'Apply with markers');
    await sees(changes, 'Settle these conflicts by hand: a list.txt');
  },
  inBrowser,
);

test(
  'nothing that a person must judge is hidden: line ends, modes, blank characters, long lines or what a choice does',
  async () => {
    const a = await shared();
    const project = makeProject({ ends: 'a\n', dos: 'a\r\nb', tool: 'x' });
    chmodSync(join(project.cwd, 'tool'), 0o755);
    const options = ['Deny', 'Go'].map((name) => ({ optionId: name, name, kind: 'allow_once' }));
    const steps = [
      ...[{ write: 'ends', text: 'a\r\n' }, { write: 'dos', text: 'c\r\nb' }, { shell: 'chmod -x tool' }],
      ...[
        { write: 'log', text: '\x1b'.repeat(5000) },
        { ask: 'rm a\u3164\u2028 ❤️', options },
      ],
    ];
    const { id } = await a.submit('bot', script(...steps), { workspace: project.cwd, permissions: 'ask' });
    const page = await dashboardOf(a, `tasks/${id}`, { viewport: { width: 360, height: 700 } });
    await sees(card(page, 'Approval'), 'rm aU+3164U+2028 ❤️');
    await press(page, 'Allow: Deny');
    await sees(page.locator('.file summary'), 'mode 100644');
    const [dos, ends, log] = [0, 1, 2].map((place) => page.locator('.file').nth(place));
    assert.equal(await dos.locator('mark').count(), 0);
    assert.deepEqual(await ends.locator('.line code').allTextContents(), ['a', 'aU+000D']);
    assert.equal(await log.locator('mark').count(), 20);
    const text = log.locator('.line .exact').first();
    assert.ok((await text.isVisible()) && (await text.boundingBox()).width < 360);
    await press(log, '… 3,000 more characters');
    await until('the whole line', async () => (await log.textContent()).match(/U\+001B/g).length === 5000);
  },
  inBrowser,
);

test(
  'an invited machine appears on the map, linked to the other peer, and is shown when it goes down',
  async () => {
    const [a, b] = await startMesh({ a: {}, b: {} });
    const c = await startNode('c', { mesh: { token: undefined } });
    const page = await dashboardOf(a);
    await press(page, 'Invite a machine');
    const command = await page.locator('.invite code').textContent();
    assert.equal((await c.cli(command.split(' ').slice(1))).code, 0);
    await page.locator('line.between').waitFor({ state: 'attached' });
    await sees(card(page, 'Machines'), /direct · <?\d+ ms/);
    await b.kill();
    await page.getByRole('heading', { name: 'b is down' }).waitFor();
    const lines = await page.locator('.map line').evaluateAll((all) => all.map((line) => line.getAttribute('class')));
    assert.deepEqual(lines, ['broken', 'direct']);
  },
  inBrowser,
);

test(
  "an agent's markup stays text everywhere, hidden characters are spelled out, and nothing is loaded",
  async () => {
    const a = await shared();
    const markup = '<img src=/leak onerror=alert(1)><a href=/leak>x</a>[y](/leak)![z](/leak)';
    const page = await dashboardOf(a);
    const asked = [];
    page.on('request', (request) => asked.push(new URL(request.url()).pathname));
    const { id } = await a.submit(
      'bot',
      script(
        ...[
          { say: `1%\r\x1b[31m${markup}` },
          plan(markup),
          toolCall(markup, 'completed'),
          { write: '<img src=leak>', text: markup },
        ],
        ...[{ ask: `rm \u202e '${markup}'` }, { fail: markup }],
      ),
      { workspace: makeProject({ file: 'x' }).cwd, permissions: 'ask' },
    );
    await sees(card(page, 'Approval'), `rm U+202E '${markup}'`);
    await page.getByRole('link', { name: 'See the task' }).click();
    await press(page, 'Deny');
    await a.finished(id);
    for (const place of ['.transcript > .said', '.plan', '.transcript .step', '.line', '[role=alert]'])
      await sees(page.locator(place), markup);
    assert.equal(await page.locator('.transcript > .said').first().textContent(), markup);
    await sees(page.locator('.file summary'), '<img src=leak>');
    assert.equal(await page.locator('main img, main a[href*=leak]').count(), 0);
    assert.deepEqual(
      asked.filter((path) => !path.startsWith('/api/') && path !== '/icon.svg'),
      [],
    );
  },
  inBrowser,
);

test.run();
