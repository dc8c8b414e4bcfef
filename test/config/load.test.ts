import assert from 'node:assert/strict';
import { readdirSync } from 'node:fs';
import { homedir } from 'node:os';
import * as fc from 'fast-check';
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
    clean.replace(TOKEN, `${TOKEN.slice(0, 9)}\n    ${TOKEN.slice(9)}\u200b`),
    clean.replace('timeout: 90', 'timeout: 90 Seconds').replace('port: 8080', 'port:\t8080\n  tls:'),
    `${clean}pool:\nsecurity: {}\nlimits:\n  workspace_files: 500,000\n`,
    `---\n${clean}---\n`,
  ];
  assert.equal(read(clean).mesh.token, TOKEN);
  for (const form of forms)
    assert.equal(JSON.stringify({ ...read(form, { T: TOKEN }), variables: [] }), JSON.stringify(read(clean)), form);
});

test('a seed may be a name, host:port, a URL or an IPv6 address', () => {
  const seeds = {
    VM: 'vm:18010',
    'vm:80': 'vm:80',
    'http://vm:8080/': 'vm:8080',
    'https://vm:443': 'vm:443',
    'Büro.example': 'xn--bro-hoa.example:18010',
    'fd00::1': '[fd00::1]:18010',
    '[fd00::1]:9': '[fd00::1]:9',
  };
  assert.deepEqual(read(JSON.stringify({ mesh: { seeds: Object.keys(seeds) } })).mesh.seeds, Object.values(seeds));
});

test('names, hosts and mounts take their usual spellings', () => {
  const { mesh, server, projects } = read(
    'mesh: { node_id: cafe\u0301 }\nserver: { host: "[::1]" }\nprojects: { a: { mounts: { ./data/: ~/née x } } }',
  );
  assert.deepEqual(
    [mesh.node_id, server.host, projects.a.mounts],
    ['caf\u00e9', '::1', { data: { path: `${homedir()}/née x`, rw: false } }],
  );
});

test('nesting, aliases and length are read up to their limits, and refused at once far beyond', () => {
  const nested = (levels) => `litellm: ${'['.repeat(levels)}${']'.repeat(levels)}`;
  const doubling = (levels, item) =>
    `litellm:\n- &a0 {}\n${Array.from({ length: levels }, (_, at) => `- &a${at + 1} ${item(`*a${at}`)}\n`).join('')}`;
  const [listed, merged] = [(alias) => `[${alias}, ${alias}]`, (alias) => `{ <<: [${alias}, ${alias}] }`];
  const sharing = Array.from({ length: 200 }, (_, at) => `  b${at}: { <<: *a, model: m${at} }\n`).join('');
  assert.equal(read(`agents:\n  a: &a { command: x }\n${sharing}`).agents[200].command, 'x');
  for (const text of [nested(99), doubling(10, listed), doubling(10, merged)])
    assert.equal(read(text).notices.length, 1);
  for (const [text, message] of [
    [nested(102), /line 1: nested deeper than 100 levels/],
    [nested(2e6), /line 1: nested deeper than 100 levels/],
    ['- '.repeat(1e6), /line 1: nested deeper than 100 levels/],
    [doubling(60, listed), /line \d\d: aliases repeat more than 8 MiB/],
    [doubling(60, merged), /line \d\d: aliases repeat more than 8 MiB/],
    ['litellm: &a [*a]', /line 1: aliases repeat/],
    [`litellm: [&a x${', *a'.repeat(5001)}]`, /more than 5000 aliases/],
    ['\n'.repeat(1e6), /over 100000 YAML tokens/],
    ['x'.repeat(9 << 20), /over 8 MiB/],
  ])
    assert.throws(() => read(text), { code: 'bad_config', message });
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
    ['pool: {}\n---\nmesh: {}', /line 2: --- starts a second document/],
    ['server:\n\u00a0\u00a0port: 1', /line 2: it is indented with no-break spaces/],
    ['mesh:\n  seeds:\n  - [fd00::1]:9', /line 3, .*IPv6 address in brackets needs quotes/],
    ['mesh: { seeds: "a:0" }', /mesh\.seeds\.0: expected a host name/],
    ['server: { host: "" }', /server\.host: expected an IP address or a host name/],
    ['server: { tls: { cert: /a, kye: /b } }', /server\.tls\.kye: expected only cert and key/],
    ['security: { allowed_ips: 192.168.1/24 }', /allowed_ips\.0: expected an IP address/],
    ['limits: { retention: 1M }', /limits\.retention: expected a time/],
    ['mesh:\n  token: ${T:-a-default-that-is-long-enough}', /line 2: mesh\.token: only \$\{T\} is filled in/],
    ['agents:\n  a:\n    deny: [*.pem]', /line 3: a value that starts with \*.* needs quotes/],
    ['agents:\n  a: { command: x, args: -a b }', /line 2: agents\.a\.args: expected a list/],
    ['agents:\n  a: { command: npx agent }', /line 2: agents\.a\.command: .*arguments go in acp_args/],
    ['agents:\n  a: { preset: cluade }', /line 2: agents\.a\.preset: unknown preset\. Did you mean claude\?/],
    ['agents:\n  constructor:', /line 2: agents\.constructor: set command or preset/],
  ];
  for (const [text, message] of cases) assert.throws(() => read(text), { code: 'bad_config', message });
});

test("acp-bridge's other keys are ignored with one notice, and an unset variable in env is left out", () => {
  const text =
    'litellm: { key: "${UNSET}" }\nserver: { ui: true }\n' +
    'agents:\n  x:\n    command: x\n    working_dir: ~/w\n    profile: a\n    env: { Kept: "$${A}", GONE: "${B}" }';
  const { agents, notices } = read(text);
  assert.deepEqual([agents[0].env, agents[0].working_dir], [{ Kept: '${A}' }, `${homedir()}/w`]);
  assert.deepEqual(
    notices.map((notice) => notice.split(': ')[1]),
    ['litellm, server.ui, agents.x.profile.', 'B.'],
  );
});

test('any value under any section gives a config or a config error', async () => {
  const section = fc.constantFrom('server', 'security', 'mesh', 'agents', 'projects', 'limits');
  const key = fc.constantFrom('port', 'tls', 'seeds', 'allowed_ips', 'claude', 'retention', '__proto__');
  await fc.assert(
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
