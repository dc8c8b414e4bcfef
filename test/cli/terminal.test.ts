import assert from 'node:assert/strict';
import * as fc from 'fast-check';
import widthOf from 'string-width';
import { Secrets } from '../../src/base/secrets.ts';
import { didYouMean } from '../../src/base/suggest.ts';
import { shellWord } from '../../src/base/text.ts';
import { layOut } from '../../src/cli/table.ts';
import { plain } from '../../src/cli/terminal.ts';
import { launch, PROGRAM, script, scripted, startNode, TestNode } from '../support/nodes.ts';
import { makeProject } from '../support/project.ts';
import { perFile, succeeds, test, until } from '../support/suite.ts';

const needs = { 'util-linux script': succeeds('script', '--version') };

const description = 'long '.repeat(30).trim();
const shared = perFile(() =>
  startNode('a', { agents: { bot: scripted({ description }) }, mesh: { labels: ['cuda'] } }),
);

function atTerminal(node, args, env = {}) {
  const command = `stty cols 50; exec ${[process.execPath, PROGRAM, ...args].map(shellWord).join(' ')}`;
  const options = { env: { ...node.env, TERM: 'xterm', ...env }, cwd: node.userHome, input: null };
  return launch(['script', '-qec', command, '/dev/null'], options);
}

test('columns line up under wide characters, and prose is cut before names', async () => {
  const rows = [
    ['日本語', 'up', 'a description that is far too long to fit'],
    ['e\u0301👩‍💻', 'down', '説明'.repeat(20)],
  ];
  assert.deepEqual(await layOut(['NAME', 'LINK', 'TEXT'], rows, 36), [
    'NAME    LINK  TEXT',
    '日本語  up    a description that is…',
    'e\u0301👩‍💻     down  説明説明説明説明説明…',
  ]);
});

test('no line of a table is wider than the window', async () => {
  const row = fc.array(fc.oneof(fc.string({ unit: 'grapheme', maxLength: 30 }), fc.string()), {
    minLength: 4,
    maxLength: 4,
  });
  const fits = async (rows, window) =>
    (await layOut(['A', 'B', 'C', 'D'], rows, window)).every((line) => widthOf(line) <= window);
  await fc.assert(fc.property(fc.array(row, { maxLength: 4 }), fc.integer({ min: 1, max: 120 }), fits), {
    seed: 1,
  });
});

test('escape sequences are taken out of a reply whole, however long they are', () => {
  assert.equal(plain('a\x1b[1;31mb\x1b]8;;http://x/ y\x1b\\c\x1b(B\x9b2Jd\x1b]0;t\x07\te\r\n'), 'abcd\te\r\n');
  assert.equal(plain(`a\x1b[${';#'.repeat(1e6)}`).length, 2e6 + 1);
  assert.equal(plain(`a\x1b[${'1;'.repeat(1e7)}mb`), 'ab');
});

test('a secret that holds another is masked whole', () => {
  const secrets = new Secrets();
  for (const value of ['password', 'password-of-the-database']) secrets.add(value);
  assert.equal(secrets.mask('a password-of-the-database b'), 'a [redacted] b');
});

test('a suggestion is the closest word, and only a close one', () => {
  const known = ['claude', 'codex', 'claude@desktop', 'bot'];
  assert.deepEqual(
    ['cluade', 'CODEX', 'claude@desktp', 'bto', 'foo', 'gemini', 'x', ''].map(
      (typed) => didYouMean(typed, known) ?? '',
    ),
    [
      'Did you mean claude?',
      'Did you mean codex?',
      'Did you mean claude@desktop?',
      'Did you mean bot?',
      '',
      '',
      '',
      '',
    ],
  );
});

test('a mistyped command, agent or label gets a suggestion', async () => {
  const node = await shared();
  const cases = { 'stauts x': 'status', 'run bto hi': 'bot', 'run bot@cuad hi': 'bot@cuda' };
  for (const [typed, meant] of Object.entries(cases))
    assert.ok((await node.cli(typed.split(' '))).stderr.includes(`Did you mean ${meant}?`), typed);
});

test(
  'a terminal gets colour and a table that fits, unless NO_COLOR is set, and a pipe gets neither',
  async () => {
    const node = await shared();
    const coloured = (await atTerminal(node, ['agents']).done).stdout;
    assert.ok(coloured.includes('\x1b[32mhere\x1b[39m'));
    assert.equal(Math.max(...coloured.split('\r\n').map((line) => widthOf(line))), 50);
    assert.ok(!(await atTerminal(node, ['agents'], { NO_COLOR: '1' }).done).stdout.includes('\x1b'));
    assert.equal((await node.cli(['agents'])).stdout, `ADDRESS  STATE  DESCRIPTION\nbot@a    here   ${description}\n`);
  },
  { needs },
);

test(
  'a "y" typed before a request is shown allows nothing, and the request hides no character and forges no line',
  async () => {
    const node = await shared();
    const call = { sessionUpdate: 'tool_call', toolCallId: '1', kind: 'read', title: 'x\nApplied: t' };
    const gate = node.signal('gate');
    const prompt = script({ update: call }, { wait: gate.path }, { ask: 'sudo rm a\u200bb\u{e0041}' });
    const terminal = atTerminal(node, ['run', 'bot', prompt]);
    await until('the tool call', () => terminal.stdout.includes('x\\u000aApplied: t'));
    terminal.child.stdin.write('y\n');
    await until('its echo', () => terminal.stdout.endsWith('y\r\n'));
    gate.raise();
    await until('the question', () => terminal.stdout.includes('Allow?'));
    terminal.child.stdin.write('n\n');
    assert.match((await terminal.done).stdout, /sudo rm a\\u200bb\\udb40\\udc41.*\[no\]/s);
  },
  { needs },
);

test(
  'a diff at a terminal shows a carriage return on the lines that change, and only there',
  async () => {
    const [node, app] = [await shared(), makeProject({ file: 'same\r\nline\n' })];
    const { id } = await node.json(['run', 'bot', script({ write: 'file', text: 'same\r\nline\r\n' })], app);
    assert.match((await atTerminal(node, ['diff', id]).done).stdout, / same\r\n-line\r\n\+line\\u000d\r\n/);
  },
  { needs },
);

test(
  'a node in a terminal reloads on SIGHUP, and stops when the terminal closes',
  async () => {
    const node = new TestNode('a');
    const terminal = atTerminal(node, ['up']);
    await until('the node', () => terminal.stdout.includes('is up at'));
    process.kill((await node.api('/api/status')).pid, 'SIGHUP');
    await until('the reload', () => node.log().includes('"reloaded"'));
    terminal.child.kill('SIGKILL');
    await until('a clean stop', () => node.log().includes('"stopped"'));
  },
  { needs },
);

test.run();
