// The classifier's reading against bash's own. Bash gets no PATH and a scratch directory, and `mark` only prints.
import assert from 'node:assert/strict';
import { spawnSync } from 'node:child_process';
import { existsSync } from 'node:fs';
import * as fc from 'fast-check';
import { effectsOfCommand } from '../../../src/policy/shell/script.ts';
import { tempDir, test } from '../../support/suite.ts';

const needs = { bash: existsSync('/bin/bash') };
const RUNS = Number(process.env.FUZZ_RUNS ?? 150);

/** The calls of `mark` that bash made and the classifier neither saw nor warned of. */
function unseenCalls(source, cwd) {
  const effects = effectsOfCommand(source, { cwd, root: cwd, userHome: cwd, agentHome: cwd, inspect: () => undefined });
  if (effects.some(({ kind }) => kind === 'risk')) return [];
  const seen = effects.filter(({ kind }) => kind === 'run').map(({ text }) => text);
  const prelude = 'mark() { local IFS=" "; printf "%s\\0" "mark${1+ }$*" >&9; }; exec 9>&3\n';
  const { output } = spawnSync('/bin/bash', ['--norc', '-c', prelude + source], {
    cwd,
    env: { PATH: cwd, HOME: cwd },
    stdio: ['ignore', 'ignore', 'ignore', 'pipe'],
    timeout: 20_000,
  });
  const vague = seen.some((text) => text.startsWith('mark ') && /[\0*]|\/dev\/fd|0/.test(text));
  return String(output[3])
    .split('\0')
    .slice(0, -1)
    .filter((call) => !seen.includes(call) && !vague);
}

const TRICKY = [
  'ma\\\nrk a',
  'echo a#b; mark 1 #; mark 2',
  'echo a # \\\nmark 1',
  "echo $'\\''; mark 1; echo '\\'",
  'echo "\\\\"; mark 1',
  'echo `echo \\`mark 1\\``',
  'echo "`mark \\"a b\\"`"',
  'echo "$(echo ")"; mark 1)"',
  'echo $(case a in a) mark 1;; esac)',
  'echo $(# )\nmark 1)',
  'echo $((mark 1) )',
  '((mark 1) )',
  'echo $[ $(mark 1) + 1 ]',
  'echo "${x:-\'$(mark 1)\'}"',
  'echo ${x:-"}"}; mark 1',
  'x=a; echo ${x/a/$(mark 1)} ${x:$(mark 2)}',
  "echo $(( '$(mark 1)' ))",
  "a['$(mark 1)']=1",
  "echo ${a['$(mark 1)']}",
  "[[ 'a[$(mark 1)]' -eq 1 ]]",
  'a=([$(mark 1)]=$(mark 2))',
  'a=([$(mark 1)]=1)E',
  'x=a; : "${x#<(mark 1)}"',
  '[[ a =~ $(mark 1) ]]',
  'echo {a,$(mark 1)}',
  'echo [$(mark 1)]',
  ": <<E\n'$(mark 1)'\nE",
  ': <<E\nE\\\n\nmark 1\nE',
  ': <<E\n$\\\n(mark 1)\nE',
  ": <<'E'\na\\\nE\nmark 1",
  ': <<-E\n\tE\nmark 1',
  ': <<A <<B\nA\n$(mark 1)\nB',
  ': <<E; mark 1\nE',
  ': <<E"N"D\nEND\nmark 1',
  'echo "$\\\n(mark 1)"',
  'echo a\r#; mark 1',
  '2>&1 x=1 mark a',
  'time ! mark a',
  'x="a  b"; mark $x "$x" \'$x\' ""',
  'mark {a,b}{c,d} ~ "~" a=~',
  'x=a; x=b mark $x',
];

test(
  'on tricky syntax the classifier sees every call that bash makes, or asks',
  () => {
    const cwd = tempDir();
    assert.deepEqual(
      TRICKY.filter((source) => unseenCalls(source, cwd).length > 0),
      [],
    );
  },
  { needs },
);

test(
  'on random syntax the classifier sees every call that bash makes, or asks',
  async () => {
    const cwd = tempDir();
    const noise = fc.constantFrom('', '', '', '', '\\', '\\\n', '\n', '"', "'", '#', ' ', '`', ')', '}', '$', ';', 'E');
    const frames = [
      ['echo $(', ')'],
      ['echo `', '`'],
      ['echo "', '"'],
      ["echo '", "'"],
      ['$(', ')'],
      ['${x:-', '}'],
      ['{ ', '; }'],
      ['(', ')'],
      [': <<E\n', '\nE\n'],
      [": <<'E'\n", '\nE\n'],
      ['case a in a) ', ';; esac'],
      ['$((', '))'],
      ["$'", "'"],
      ['x=', ''],
      ['a[', ']=1'],
      ['a=([', ']=1)'],
      [': ${a[', ']}'],
      ['x=a; : ${x:', '}'],
      ['x=a; : "${x#', '}"'],
      ['((', '))'],
      ['$[', ']'],
      ['[[ ', ' ]]'],
      [': {a,', '}'],
      [': <<< ', ''],
      [': <(', ')'],
      [': #', '\n'],
    ];
    const layer = fc.tuple(fc.constantFrom(...frames), noise, noise, noise);
    await fc.assert(
      fc.property(fc.array(layer, { minLength: 1, maxLength: 4 }), (layers) => {
        const source = layers.reduce((inner, [[open, close], a, b, c]) => open + a + inner + b + close + c, 'mark a');
        assert.deepEqual(unseenCalls(source, cwd), [], JSON.stringify(source));
      }),
      { seed: 5, numRuns: RUNS },
    );
  },
  { needs },
);

test.run();
