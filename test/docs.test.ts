import assert from 'node:assert/strict';
import { readFileSync } from 'node:fs';
import { configJsonSchema, documentedKeys, partsOf } from '../.ci/config-schema.ts';
import { createProgram } from '../src/cli/program.ts';
import { test } from './support/suite.ts';

function* namesOf(command, words = []) {
  if (words.length > 0 && command.commands.length === 0) yield words.join(' ');
  for (const option of command.options) yield option.long;
  for (const below of command.commands) yield* namesOf(below, [...words, below.name()]);
}

test('docs/cli.md names every command and option, and no option that is not there', () => {
  const page = readFileSync('docs/cli.md', 'utf8');
  const names = [...namesOf(createProgram()), '--help'];
  assert.deepEqual(
    names.filter((name) => !new RegExp(`\`${name}[ \`]`).test(page)),
    [],
  );
  assert.deepEqual(
    page.match(/--[a-z][a-z-]*/g).filter((option) => !names.includes(option)),
    [],
  );
});

test('docs/config.md has a row for every config key, and for no other', () => {
  const keys = [...partsOf(configJsonSchema())].map(([key]) => key);
  const documented = [...documentedKeys().keys()];
  // Sections have no row, and the row of server.tls gives its two keys.
  const needsRow = (key) => key.includes('.') && !/\.NAME$|^server\.tls\./.test(key);
  assert.deepEqual(documented.sort(), keys.filter(needsRow).sort());
});

test.run();
