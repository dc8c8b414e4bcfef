import assert from 'node:assert/strict';
import { readdirSync, readFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { test } from './support/suite.ts';

const ROWS = [
  ['cli', 'dashboard'],
  ['node'],
  ['doors', 'doctor'],
  ['collab'],
  ['agents', 'mesh'],
  ['tasks'],
  ['workspace'],
  ['net', 'store', 'policy'],
  ['config'],
  ['base'],
];

const sources = readdirSync('src', { recursive: true, encoding: 'utf8' })
  .filter((path) => /\.tsx?$/.test(path))
  .map((path) => ({ path, text: readFileSync(join('src', path), 'utf8') }));
const folderOf = (path) => path.split('/')[0];
const rowOf = (path) => ROWS.findIndex((row) => row.includes(folderOf(path)));
const filesWith = (pattern) =>
  sources
    .filter(({ text }) => pattern.test(text))
    .map(({ path }) => path)
    .sort();

test('a folder imports only from the rows below its own', () => {
  const wrong = sources.flatMap(({ path, text }) => {
    assert.notEqual(rowOf(path), -1, `${path} is in no row`);
    return [...text.matchAll(/(?:from |import\()'(\.[^']*\.tsx?)'/g)]
      .map(([, target]) => join(dirname(path), target))
      .filter((target) => folderOf(target) !== folderOf(path) && rowOf(target) <= rowOf(path))
      .map((target) => `${path} imports ${target}`);
  });
  assert.deepEqual(wrong, []);
});

test('only the guard opens a connection to the network', () => {
  const dials =
    /import \{[^}]*\b(connect|createConnection)\b[^}]*\} from 'node:net'|import (?!type|\{)[^;]*'node:net'|'undici'|globalThis\.fetch/;
  // The CLI's client connects to the Unix socket in the home.
  assert.deepEqual(
    filesWith(dials).filter((path) => !path.startsWith('net/')),
    ['cli/client.ts'],
  );
});

test('only the database wrapper touches SQLite, and only `up` loads the node', () => {
  assert.deepEqual(filesWith(/from 'node:sqlite'/), ['store/database.ts']);
  assert.deepEqual(filesWith(/'[./]*\/node\/\w+\.ts'/), ['cli/commands/up.ts']);
});

test('the dashboard takes no code from the node, and never turns a string into markup', () => {
  const page = sources.filter(({ path }) => folderOf(path) === 'dashboard');
  const borrowed = page
    .flatMap(({ path, text }) =>
      [...text.matchAll(/import (?!type)[^;]* from '(\.[^']*)'/g)].map(([, target]) => join(dirname(path), target)),
    )
    .filter((target) => folderOf(target) !== 'dashboard');
  assert.deepEqual([...new Set(borrowed)].sort(), ['base/errors.ts', 'config/modes.ts']);
  assert.deepEqual(filesWith(/innerHTML|insertAdjacentHTML|DOMParser/i), []);
});

test.run();
