// The service managers here are fakes, and are all that PATH has. The fake `start` runs the node as the file says.
import assert from 'node:assert/strict';
import { spawnSync } from 'node:child_process';
import { appendFileSync, existsSync, mkdirSync, readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { TestNode } from '../support/nodes.ts';
import { defer, succeeds, tempDir, test } from '../support/suite.ts';

const FAKE = `#!${process.execPath}
const { appendFileSync, readFileSync, readdirSync } = require('node:fs');
const { HOME, CALLS, REFUSE } = process.env;
const call = [require('node:path').basename(process.argv[1]), ...process.argv.slice(2)];
appendFileSync(CALLS, call.join(' ') + '\\n');
if (call.includes(REFUSE)) console.error('refused'), process.exit(1);
let command, pairs;
if (call.includes('start')) {
  const unit = readFileSync(HOME + '/.config/systemd/user/' + call.at(-1), 'utf8');
  const words = (key) => unit.split('\\n').filter((line) => line.startsWith(key))
    .flatMap((line) => line.match(/"(\\\\.|[^"])*"/g)).map((word) => JSON.parse(word).replaceAll('%%', '%'));
  [command, pairs] = [words('ExecStart='), words('Environment=').map((pair) => pair.split(/=(.*)/))];
} else if (call.includes('bootstrap')) {
  const plist = readFileSync(call.at(-1), 'utf8');
  const words = (pattern) => [...plist.match(pattern)[0].matchAll(/<(?:key|string)>(.*?)</g)]
    .map(([, word]) => word.replace(/&#(\\d+);/g, (_, code) => String.fromCharCode(code)));
  command = words(/<array>.*/);
  pairs = words(/(?<=Variables<.key>).*/).flatMap((word, at, all) => (at % 2 ? [] : [[word, all[at + 1]]]));
}
const env = { HOME, ...Object.fromEntries(pairs ?? []) };
if (command) require('node:child_process').spawn(command[0], command.slice(1), { env, stdio: 'ignore', detached: true }).unref();
`;

function machine(platform, config = {}, variables = {}) {
  const bin = join(tempDir(), 'a "bin" <&> 100%');
  mkdirSync(bin);
  for (const name of ['systemctl', 'loginctl', 'launchctl', 'gemini'])
    writeFileSync(join(bin, name), FAKE, { mode: 0o755 });
  const [calls, pretend] = [join(bin, 'calls'), join(tempDir(), 'platform.cjs')];
  writeFileSync(calls, '');
  writeFileSync(pretend, `Object.defineProperty(process, 'platform', { value: '${platform}' });`);
  const env = { PATH: bin, CALLS: calls, NODE_OPTIONS: `--require=${pretend}`, ...variables };
  const node = new TestNode('a', { ...config, agents: { gemini: {}, ...config.agents } }, { env });
  defer(() => node.cli(['down', '--now']));
  const called = () =>
    readFileSync(calls, 'utf8')
      .replace(/-[0-9a-f]{8}/g, '')
      .replaceAll(node.userHome, '~')
      .trim()
      .split('\n');
  return { node, called };
}

const user = `user/${process.getuid()}`;
const EXPECTED = {
  linux: [
    'systemctl --user daemon-reload',
    'systemctl --user enable a2a-mesh.service',
    'loginctl --no-ask-password enable-linger',
    'systemctl --user start a2a-mesh.service',
    'systemctl --user disable --now a2a-mesh.service',
  ],
  darwin: [
    `launchctl enable ${user}/a2a-mesh`,
    `launchctl bootout ${user}/a2a-mesh`,
    `launchctl bootstrap ${user} ~/Library/LaunchAgents/a2a-mesh.plist`,
    `launchctl bootout ${user}/a2a-mesh`,
  ],
};

for (const [platform, expected] of Object.entries(EXPECTED)) {
  test(`on ${platform} the service finds the shell's agents, holds no secret, and names what it will lack`, async () => {
    const variables = { MY_KEY: 'a-secret-value', GEMINI_API_KEY: 'a-secret-value' };
    const { node, called } = machine(platform, { agents: { gemini: { env: { KEY: '${MY_KEY}' } } } }, variables);
    const { file, started, lacking } = await node.json(['service', 'install']);
    assert.deepEqual([started, lacking], [true, ['MY_KEY', 'GEMINI_API_KEY']]);
    assert.doesNotMatch(readFileSync(file, 'utf8'), /a-secret-value/);
    const { agents, problems } = await node.api('/api/status');
    assert.deepEqual([agents, problems.filter(({ code }) => code.startsWith('agent_'))], [['gemini'], []]);
    assert.equal((await node.json(['service', 'uninstall'])).removed, true);
    assert.equal((await node.json(['service', 'uninstall'])).removed, false);
    assert.deepEqual([called(), existsSync(file)], [expected, false]);
  });
}

test('a service that could not start is not installed, until service.env has the variable', async () => {
  const token = 'an-operator-token-from-the-shell';
  const { node, called } = machine('linux', { security: { auth_token: '${OPERATOR}' } }, { OPERATOR: token });
  const refused = await node.cli(['service', 'install']);
  assert.deepEqual([refused.code, called(), readdirSync(node.userHome)], [2, [''], []]);
  assert.match(refused.stderr, /will lack \$\{OPERATOR\}.*service\.env/);
  appendFileSync(join(node.home, 'service.env'), `OPERATOR=${token}\n`);
  assert.deepEqual((await node.json(['service', 'install'])).lacking, []);
  assert.equal((await node.api('/api/tokens')).operator, token);
});

test('`doctor` and `up` in a shell that lacks a variable find it in service.env', async () => {
  const token = 'an-operator-token-from-the-file';
  const { node } = machine('linux', { security: { auth_token: '${OPERATOR}' } });
  appendFileSync(join(node.home, 'service.env'), `OPERATOR=${token}\n`);
  assert.ok(!(await node.cli(['doctor'])).stdout.includes('OPERATOR'));
  await node.start();
  assert.equal((await node.json(['token', '--operator'])).token, token);
});

test('a running node is left alone, and a refusal to linger comes with its fix', async () => {
  const { node, called } = machine('linux', {}, { REFUSE: 'enable-linger' });
  await node.start();
  const { started, warnings } = await node.json(['service', 'install']);
  assert.deepEqual([started, called().length, (await node.api('/api/status')).pid], [false, 3, node.pid]);
  assert.match(warnings[0], /sudo loginctl enable-linger/);
});

test('with no user systemd, nothing is left behind', async () => {
  const { node } = machine('linux', {}, { REFUSE: 'daemon-reload' });
  const { code, stderr } = await node.cli(['service', 'install']);
  assert.deepEqual([code, readdirSync(join(node.userHome, '.config/systemd/user'))], [1, []]);
  assert.match(stderr, /refused.*up --detach/);
});

test(
  'systemd accepts the unit',
  async () => {
    const { file } = await machine('linux').node.json(['service', 'install']);
    const { status, stderr } = spawnSync('systemd-analyze', ['verify', file], { encoding: 'utf8' });
    assert.deepEqual([status, stderr.split('\n').filter((line) => line.includes('a2a-mesh'))], [0, []]);
  },
  { needs: { systemd: succeeds('systemd-analyze', '--version') } },
);

test.run();
