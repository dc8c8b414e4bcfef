import assert from 'node:assert/strict';
import { readdirSync, readFileSync } from 'node:fs';
import { configJsonSchema, documentedKeys, partsOf } from '../.ci/config-schema.ts';
import { createProgram } from '../src/cli/program.ts';
import { configSchema } from '../src/config/schema.ts';
import { test } from './support/suite.ts';

function* commandsOf(parent, words = []) {
  for (const command of parent.commands) {
    const name = [...words, command.name()];
    if (command.commands.length > 0) yield* commandsOf(command, name);
    else yield [name.join(' '), command];
  }
}
const program = createProgram();
const commands = new Map(commandsOf(program));
const common = [...program.options.map(({ long }) => long), '--help'];
const optionsIn = (text) => [...new Set(text.match(/--[a-z][a-z-]*/g))].filter((name) => !common.includes(name)).sort();
const page = readFileSync('docs/cli.md', 'utf8');

/** The rows of each table whose first column has this heading. */
const rowsUnder = (heading) =>
  page
    .split('\n\n')
    .filter((block) => block.startsWith(`| ${heading} `))
    .flatMap((table) => table.split('\n').slice(2));

test('docs/cli.md has a row for every command and for no other, with its arguments and exactly its options', () => {
  const documented = rowsUnder('Command').flatMap((row) =>
    [...row.split('|')[1].matchAll(/`(.*?)`/g)].map(([, usage]) => {
      const options = usage.startsWith('run ') ? rowsUnder('Option').map((option) => option.split('|')[1]) : [row];
      return [usage, optionsIn(options.join())];
    }),
  );
  const real = [...commands].map(([name, { registeredArguments, options }]) => {
    const args = registeredArguments.map((arg) => (arg.required ? arg.name() : `[${arg.name()}]`).toUpperCase());
    return [[name, ...args].join(' '), options.map(({ long }) => long).sort()];
  });
  assert.deepEqual(Object.fromEntries(documented), Object.fromEntries(real));
  for (const option of common) assert.match(page, new RegExp(`\`${option}[ \`]`));
});

test('each a2a-mesh command that a page or a message gives is one that there is, with options that it has', () => {
  const files = ['docs', 'src', 'mesh-config'].flatMap((folder) =>
    readdirSync(folder, { recursive: true, encoding: 'utf8' }).map((path) => `${folder}/${path}`),
  );
  const given = ['README.md', ...files.filter((path) => /\.(md|tsx?|yaml)$/.test(path))].flatMap((path) =>
    [...readFileSync(path, 'utf8').matchAll(/(?<=`)a2a-mesh ([a-z]+(?= |\\?`)[^`"|&\n]*)/g)].map(([, line]) => [
      path,
      line,
    ]),
  );
  const isReal = (line) => {
    const command = [...commands].find(([name]) => new RegExp(`^${name}\\b`).test(line))?.[1];
    return command && optionsIn(line).every((option) => command.options.some(({ long }) => long === option));
  };
  assert.ok(given.length > 50);
  assert.deepEqual(
    given.filter(([, line]) => !isReal(line)),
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

test('docs/config.md gives each default that the schema has', () => {
  const valueAt = (key, typed) => {
    const config = { agents: { NAME: {} }, projects: { NAME: { mounts: { NAME: { path: '/' } } } } };
    const steps = key.split('.');
    if (typed) steps.slice(0, -1).reduce((at, step) => (at[step] ??= {}), config)[steps.at(-1)] = typed;
    return steps.reduce((at, step) => at?.[step], configSchema.parse(config));
  };
  const withDefaults = [...documentedKeys()].filter(
    ([key]) => /number|boolean|string/.test(typeof valueAt(key)) && !key.endsWith('.path'),
  );
  assert.ok(withDefaults.length > 30);
  for (const [key, { usual }] of withDefaults) assert.equal(valueAt(key, usual.replaceAll('`', '')), valueAt(key), key);
});

test.run();
