import assert from 'node:assert/strict';
import * as fc from 'fast-check';
import { grantFor } from '../../../src/policy/permissions.ts';
import { test } from '../../support/suite.ts';
import { judge } from '../machine.ts';
import { EDITS, EVERYDAY, READ_ONLY, READS_ELSEWHERE } from './ordinary-commands.ts';
import { ALWAYS_ASKED, NODE_DATA } from './risky-commands.ts';

const RISKY = Object.values(ALWAYS_ASKED).flat();
const BROAD = ['*', 'read:/**', 'edit:/**', 'delete:/**'];
const inEachMode = (command, rest = {}) =>
  ['plan', 'ask', 'accept-edits', 'auto'].map((mode) => judge(command, mode, rest).outcome).join(' ');

function expectAll(commands, wanted, rest = {}) {
  const wrong = commands.filter((command) => !wanted.test(inEachMode(command, rest)));
  const lines = wrong.map((command) => `${command} => ${inEachMode(command, rest)}: ${judge(command, 'auto').reason}`);
  assert.equal(lines.length, 0, lines.join('\n'));
}

test('a read-only command in the tree is asked about only in ask mode', () => {
  expectAll(READ_ONLY, /^allow ask allow allow$/);
});

test('a redirection into the tree counts as an edit', () => {
  expectAll(EDITS, /^deny ask allow allow$/);
});

test('a read outside the tree is asked about below auto', () => {
  expectAll(READS_ELSEWHERE, /^ask ask ask allow$/);
});

test('an everyday command runs unasked in auto, and only there', () => {
  expectAll(EVERYDAY, /^deny ask ask allow$/);
});

test('a risky command is asked about in every mode, whatever broad rules and grants say', () => {
  expectAll(RISKY, /^(deny|ask) ask ask ask$/, { allow: BROAD, granted: BROAD });
});

test('the person is told what the risk is', () => {
  const wrong = Object.entries(ALWAYS_ASKED).flatMap(([reason, commands]) =>
    commands
      .map((command) => [judge(command, 'auto').reason, command])
      .filter(([given]) => !new RegExp(reason).test(given)),
  );
  assert.equal(wrong.length, 0, wrong.join('\n'));
});

test("the grant for a risky command stops that question, but never opens the node's data", () => {
  const granted = (command) => judge(command, 'ask', { granted: [grantFor({ kind: 'execute', command })] }).outcome;
  assert.deepEqual(
    RISKY.filter((command) => granted(command) !== 'allow'),
    [],
  );
  assert.deepEqual(
    NODE_DATA.filter((command) => granted(command) !== 'deny'),
    [],
  );
  expectAll(NODE_DATA, /^deny deny deny deny$/, { allow: BROAD });
});

test('no nesting of wrappers hides a command from a deny rule', async () => {
  const quote = (text) => `'${text.replaceAll("'", "'\\''")}'`;
  const wrap = fc.constantFrom(
    (inner) => `sh -c ${quote(inner)}`,
    (inner) => `env A=1 timeout 5 bash -ec ${quote(inner)}`,
    (inner) => `eval ${quote(inner)}`,
    (inner) => `echo "$( ${inner} )"`,
    (inner) => `ls && { ${inner}; } | cat`,
    (inner) => `if true; then ${inner}; fi`,
    (inner) => `for x in a b; do ${inner}; done`,
    (inner) => `ls | xargs sh -c ${quote(inner)}`,
    (inner) => `cat <( ${inner} )`,
  );
  await fc.assert(
    fc.property(fc.array(wrap, { maxLength: 5 }), (wraps) => {
      const command = wraps.reduce((inner, next) => next(inner), 'git push origin');
      assert.equal(judge(command, 'auto', { deny: ['git push*'] }).outcome, 'deny', command);
    }),
    { seed: 5, numRuns: 80 },
  );
});

test('any jumble of shell syntax gets a decision, and a privileged command before it is still seen', async () => {
  const pieces = [
    ...'"\'`$(){}[]<>|&;#\\\n *=~',
    '$(',
    '${',
    '<<',
    '((',
    'a',
    'if ',
    'do ',
    'cd ',
    'find ',
    'git ',
    'sh -c ',
  ];
  await fc.assert(
    fc.property(fc.array(fc.constantFrom(...pieces), { maxLength: 30, size: 'max' }), (parts) => {
      assert.notEqual(judge(`sudo id\n${parts.join('')}`, 'auto').outcome, 'allow');
    }),
    { seed: 5, numRuns: 300 },
  );
});

test('a huge or deeply nested command is asked about after bounded work', () => {
  const hostile = {
    long: `echo ${'a'.repeat(30_000_000)}`,
    substitutions: `${'echo $('.repeat(10_000)}${')'.repeat(10_000)}`,
    subshells: `${'( '.repeat(30_000)}ls${' )'.repeat(30_000)}`,
    parameters: `echo ${'${a:-'.repeat(15_000)}${'}'.repeat(15_000)}`,
    arithmetic: `echo $((${'1+'.repeat(50_000)}1))`,
    wrappers: `${'env '.repeat(30_000)}ls`,
    evals: `${'eval '.repeat(20_000)}ls`,
    braces: `echo ${'{a,b}'.repeat(60)}`,
    emptyBraces: `echo ${'{,}'.repeat(60)}`,
    doubling: `a=aaaa; ${'a=$a$a; '.repeat(60)}`,
    loops: `${'for a in 1 2 3 4 5 6; do '.repeat(20)}x=1${'; done'.repeat(20)}`,
    files: `rm ${Array.from({ length: 18_000 }, (_, index) => `${index}*`).join(' ')}`,
    flags: `tar -${'a'.repeat(120_000)} "$X`,
    brackets: `echo ${'['.repeat(100_000)} "`,
    openBraces: `echo ${'{'.repeat(100_000)} "`,
    heredocs: `cat ${'<<a '.repeat(30_000)} "`,
    paths: `touch ${`${'a/'.repeat(2000)} `.repeat(30)} "`,
    slots: `xargs -I a echo ${'a'.repeat(60_000)} "`,
    landings: `cp ${'a '.repeat(30_000)} ${'b'.repeat(60_000)}`,
  };
  for (const [name, command] of Object.entries(hostile)) {
    const before = process.cpuUsage();
    assert.equal(judge(command, 'auto', { deny: ['git push*', 'edit:**/*.pem'] }).outcome, 'ask', name);
    const spent = process.cpuUsage(before).user / 1000;
    assert.ok(spent < 5000, `${name} took ${spent} ms of processor time`);
  }
});

test.run();
