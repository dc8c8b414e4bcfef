// A launcher on a made-up machine: a user's home, a node's home and a slot, all in one temporary directory.
import { mkdirSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { text } from 'node:stream/consumers';
import { Launcher } from '../../src/agents/processes/launcher.ts';
import { Health } from '../../src/base/health.ts';
import { createLog } from '../../src/base/log.ts';
import { Secrets } from '../../src/base/secrets.ts';
import { resolveAgents } from '../../src/config/agents.ts';
import { configSchema } from '../../src/config/schema.ts';
import { defer, succeeds, tempDir } from '../support/suite.ts';

export const TOKEN = 'the-token-of-this-node-0123456789';
export const bubblewrap = succeeds(
  'bwrap',
  '--unshare-user',
  '--unshare-pid',
  '--ro-bind',
  '/',
  '/',
  '--proc',
  '/proc',
  'true',
);
export const confined = { needs: { bubblewrap } };

export function plant(path, content = 'secret\n', mode = 0o644) {
  mkdirSync(dirname(path), { recursive: true });
  writeFileSync(path, content, { mode });
  return path;
}

export function setEnv(variables) {
  for (const [name, value] of Object.entries(variables)) {
    const before = process.env[name];
    defer(() => (before === undefined ? delete process.env[name] : Object.assign(process.env, { [name]: before })));
    process.env[name] = value;
  }
}

export function machine(root = tempDir()) {
  const user = join(root, 'user');
  const nodeHome = join(user, 'state', 'mesh');
  const slot = join(nodeHome, 'slots', 'one');
  mkdirSync(slot, { recursive: true });
  const configFile = plant(join(user, 'etc', 'mesh.yaml'));
  setEnv({ HOME: user });

  async function launcher(section = {}, sandbox = {}) {
    const config = configSchema.parse({ agents: { tester: { command: '/bin/sh', ...section } }, sandbox });
    const { agents } = resolveAgents(config.agents, config.pool, process.env);
    const [agent] = agents;
    const log = createLog(new Secrets(), () => {});
    const health = new Health(log);
    const made = await Launcher.create({ nodeHome, configFile, config, agents, tokens: () => [TOKEN], health, log });
    const spawn = async (options = {}) => {
      const usual = { agent, project: 'app', command: agent.command, args: agent.args, cwd: slot, writable: [slot] };
      const child = await made.spawn({ ...usual, readable: [], mounts: [], env: {}, ...options });
      defer(() => child.kill());
      return child;
    };
    const start = (script, options = {}) => spawn({ command: '/bin/sh', args: ['-c', script], ...options });
    const run = async (script, options = {}) => finish(await start(script, options));
    return { launcher: made, agent, health, home: made.homeOf(agent, 'app'), spawn, start, run };
  }
  return { root, user, nodeHome, slot, configFile, launcher };
}

export async function finish(child) {
  const [out, errors, exit] = await Promise.all([text(child.stdout), text(child.stderr), child.exited]);
  return { out: out.trim(), errors, ...exit };
}
