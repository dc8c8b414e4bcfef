// Runs the README's commands as it gives them, with a scripted agent installed as Claude Code's adapter.
import assert from 'node:assert/strict';
import { mkdirSync, readdirSync, readFileSync, symlinkSync, writeFileSync } from 'node:fs';
import { dirname, join, resolve } from 'node:path';
import { AGENT, launch, processesIn } from './support/nodes.ts';
import { makeProject } from './support/project.ts';
import { defer, tempDir, test, until } from './support/suite.ts';

const lines = [...readFileSync('README.md', 'utf8').matchAll(/^```\w*\n(.*?)^```/gms)].flatMap(([, block]) =>
  block.trim().split('\n'),
);
const onMachines = lines.map((line) => /^(\w+)\$ +(.*)/.exec(line)).filter(Boolean);
const inClone = lines.filter((line) => !/^\w+\$ /.test(line)).map((line) => line.replace(/ +#.*/, ''));
// The first two rebuild dist/ under the other tests, and are left to .ci/run and .ci/install. The last is running now.
const NOT_RUN_HERE = ['npm ci', 'npm install -g .', 'npm test'];

test('its commands for a clone show the demo, which leaves nothing behind', async () => {
  const scratch = tempDir();
  const env = { PATH: process.env.PATH, HOME: tempDir(), TMPDIR: scratch, npm_config_update_notifier: 'false' };
  const commands = inClone.filter((line) => !NOT_RUN_HERE.includes(line));
  const { code, stdout, stderr } = await launch(['sh', '-ec', commands.join('\n')], { env }).done;
  assert.equal(code, 0, stderr);
  for (const expected of [/no model/, /^\+- \[x\] an item that is not committed$/m, /a2a-mesh join <code>/])
    assert.match(stdout, expected);
  // npm keeps a cache there.
  assert.deepEqual(
    [readdirSync(scratch).filter((name) => name !== 'node-compile-cache'), processesIn(scratch)],
    [[], []],
  );
});

/** A shell that keeps its directory. Its config only names the node and keeps it on loopback. */
function machine(name, home) {
  const bin = join(home, 'bin');
  for (const directory of [bin, join(home, '.a2a-mesh')]) mkdirSync(directory);
  writeFileSync(
    join(home, '.a2a-mesh/config.yaml'),
    `server: { host: 127.0.0.1, port: 0 }\nmesh: { node_id: ${name} }`,
  );
  for (const [command, file] of Object.entries(JSON.parse(readFileSync('package.json', 'utf8')).bin))
    symlinkSync(resolve(file), join(bin, command));
  const env = { HOME: home, PATH: [bin, dirname(process.execPath), process.env.PATH].join(':') };
  let cwd = home;
  async function type(line) {
    const { code, stdout, stderr } = await launch(['sh', '-c', `${line}\ncode=$?; pwd >&2; exit $code`], { env, cwd })
      .done;
    assert.equal(code, 0, `${name}$ ${line}\n${stderr}`);
    cwd = stderr.trimEnd().split('\n').at(-1);
    return stdout;
  }
  defer(async () => {
    await type('a2a-mesh down --now');
    await until(`${name}'s processes to end`, () => processesIn(home).length === 0);
  });
  return { bin, type };
}

test("its commands for two machines bring an agent's edit home, with no agent in the config", async () => {
  const app = makeProject({ 'flaky.txt': 'fails\n' });
  const machines = { laptop: machine('laptop', dirname(app.cwd)), desktop: machine('desktop', tempDir()) };
  const scripts = JSON.stringify([['.', [{ write: 'flaky.txt', text: 'passes\n' }]]]);
  const adapter = join(machines.desktop.bin, 'adapter.mjs');
  const preamble = `#!/usr/bin/env node\nprocess.env.SCRIPTS = ${JSON.stringify(scripts)};\n`;
  writeFileSync(adapter, preamble + readFileSync(AGENT, 'utf8'), { mode: 0o755 });
  symlinkSync(adapter, join(machines.desktop.bin, 'claude-agent-acp'));

  let shown = '';
  for (const [, name, line] of onMachines)
    shown += await machines[name].type(line.replace('<code>', /a2a-mesh join (\S+)/.exec(shown)?.[1]));
  assert.match(shown, /^-fails\n\+passes$/m);
  assert.equal(app.read('flaky.txt'), 'passes\n');
});

test.run();
