import assert from 'node:assert/strict';
import { readdirSync } from 'node:fs';
import { homedir } from 'node:os';
import fc from 'fast-check';
import { loadConfig, parseConfig } from '../../src/config/load.ts';
import { test } from '../support/suite.ts';

const TOKEN = '012345678901234567890123456789';
const read = (text, environment = {}) => parseConfig(text, 'config.yaml', environment);

test('a config as people save or type it reads the same as a clean one', () => {
  const clean = `server:\n  port: 8080\nmesh:\n  mdns: false\n  token: ${TOKEN}\n  labels: [gpu]\napprovals:\n  timeout: 90\n`;
  const forms = [
    `\ufeff${clean}`,
    clean.replaceAll('\n', '\r\n'),
    clean.replace('8080', '"8080"').replace('false', "'No'"),
    clean.replace('server', 'Server').replace('mdns', 'MDNS'),
    clean.replace(TOKEN, `" ${TOKEN}\\n"`),
    clean.replace(TOKEN, '${T}'),
    clean.replace('[gpu]', 'gpu').replace('timeout: 90', 'timeout: 1.5m'),
    `${clean}pool:\nsecurity: {}\n`,
  ];
  assert.equal(read(clean).mesh.token, TOKEN);
  for (const form of forms)
    assert.deepEqual({ ...read(form, { T: TOKEN }), variables: [] }, read(clean), JSON.stringify(form));
});

test('a seed may be a name, host:port, a URL or an IPv6 address', () => {
  const seeds = {
    VM: 'vm:18010',
    'vm:80': 'vm:80',
    'http://vm:8080/': 'vm:8080',
    'https://vm:443': 'vm:443',
    'fd00::1': '[fd00::1]:18010',
    '[fd00::1]:9': '[fd00::1]:9',
  };
  assert.deepEqual(read(JSON.stringify({ mesh: { seeds: Object.keys(seeds) } })).mesh.seeds, Object.values(seeds));
});

test('a mistake is named with its line and key', () => {
  const cases = [
    ['server:\n  prot: 1', /line 2: server\.prot: unknown key\. Did you mean port\? The keys here are host, port/],
    ['agents:\n  claude:\n    trust: full', /line 3: agents\.claude\.trust: expected one of sandboxed/],
    ['agents:\n  a@b:\n', /line 2: agents\.a@b: expected a name/],
    ['agents: [claude]', /line 1: agents: expected `name: value` lines/],
    ['mesh:\n  token:', /line 2: mesh\.token: expected at least 24/],
    ['mesh:\n  token: ${NOPE}', /line 2: mesh\.token: \$\{NOPE\} is not set/],
    [`mesh: { token: ${TOKEN} }\nsecurity: { auth_token: ${TOKEN} }`, /must differ from mesh\.token/],
    ['mesh:\n  seeds: ["ftp://x"]', /mesh\.seeds\.0: expected a host name/],
    ['server:\n\tport: 1', /not valid YAML: Tabs.*line 2/],
    ['pool: {}\nPool: {}', /pool: given twice/],
    ['just words', /expected `key: value` lines/],
    [`a: ${'['.repeat(200)}${']'.repeat(200)}`, /deeper than 100 levels/],
  ];
  for (const [text, message] of cases) assert.throws(() => read(text), { code: 'bad_config', message });
});

test("acp-bridge's other keys are ignored with one notice, and an unset variable in env is left out", () => {
  const text =
    'litellm: { key: "${UNSET}" }\nserver: { ui: true }\nagents:\n  x:\n    command: x\n    working_dir: ~/w\n    profile: a\n    env: { Kept: "$${A}", GONE: "${B}" }';
  const { agents, notices } = read(text);
  assert.deepEqual([agents[0].env, agents[0].working_dir], [{ Kept: '${A}' }, `${homedir()}/w`]);
  assert.deepEqual(
    notices.map((notice) => notice.split(': ')[1]),
    ['litellm, server.ui, agents.x.profile.', 'B.'],
  );
});

test('any value under any section gives a config or a config error', () => {
  const section = fc.constantFrom('server', 'security', 'mesh', 'agents', 'projects', 'limits');
  const key = fc.constantFrom('port', 'tls', 'seeds', 'allowed_ips', 'claude', 'retention', '__proto__');
  fc.assert(
    fc.property(section, key, fc.jsonValue(), (outer, inner, value) => {
      try {
        assert.equal(typeof read(JSON.stringify({ [outer]: { [inner]: value } })).server.port, 'number');
      } catch (error) {
        assert.equal(error.code, 'bad_config', error.stack);
      }
    }),
    { seed: 1, numRuns: 500 },
  );
});

test('every example config loads', () => {
  const examples = readdirSync('mesh-config').filter((name) => name.endsWith('.yaml'));
  assert.ok(examples.length > 0);
  for (const name of examples)
    assert.deepEqual(loadConfig(`mesh-config/${name}`, true, { MESH_TOKEN: TOKEN, MY_KEY: 'k' }).notices, [], name);
});

test.run();
