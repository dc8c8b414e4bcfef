// What the built package holds. `.ci/install` tries the installs themselves, which need a registry.
import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { Ajv } from 'ajv';
import YAML from 'yaml';
import { tempDir, test } from './support/suite.ts';

const read = (path) => readFileSync(path, 'utf8');
const { packages } = JSON.parse(read('package-lock.json'));

test('nothing is installed beside the package, and it needs the Node that it is built for', () => {
  assert.deepEqual(
    Object.keys(packages).filter((path) => path && !packages[path].dev),
    [],
  );
  assert.equal(packages[''].engines.node, `>=${/target: 'node(\d+)'/.exec(read('.ci/build.mjs'))[1]}`);
});

test('the bill of materials lists what is bundled but no tool, and each bundled library has its notice', () => {
  const target = join(tempDir(), 'sbom.json');
  execFileSync(process.execPath, ['.ci/sbom.mjs', target]);
  const { bomFormat, components } = JSON.parse(read(target));
  const isListed = (wanted) => components.some(({ name }) => name === wanted);
  assert.deepEqual(
    [bomFormat, ...['ws', 'dns-packet', 'esbuild', 'uvu'].map(isListed)],
    ['CycloneDX', true, true, false, false],
  );
  const notices = read('dist/THIRD-PARTY-NOTICES.txt');
  for (const { name, version } of components) assert.ok(notices.includes(`\n${name} ${version} (`), name);
  assert.ok(notices.includes(read('node_modules/ws/LICENSE').trim()));
});

test("the config's JSON Schema takes the examples and the short forms, and marks mistakes", () => {
  const validate = new Ajv({ strict: false, validateFormats: false }).compile(
    JSON.parse(read('dist/config.schema.json')),
  );
  const examples = readdirSync('mesh-config')
    .filter((name) => name.endsWith('.yaml'))
    .map((name) => read(join('mesh-config', name)));
  const shortForms = [
    'mesh: { labels: gpu }\npool:',
    'server: { port: "${PORT}" }',
    'projects: { a: { mounts: { b: /c } } }',
  ];
  for (const text of [...examples, ...shortForms])
    assert.ok(validate(YAML.parse(text)), JSON.stringify(validate.errors));
  for (const text of ['server: { prot: 1 }', 'agents: { a: { trust: none } }', 'limits: { nesting: [1] }'])
    assert.equal(validate(YAML.parse(text)), false, text);
});

test.run();
