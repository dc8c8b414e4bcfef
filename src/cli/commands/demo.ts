import { type ChildProcess, execFileSync, fork, spawn } from 'node:child_process';
import { once } from 'node:events';
import { appendFileSync, mkdirSync, mkdtempSync, realpathSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { dirname, join } from 'node:path';
import { MeshError } from '../../base/errors.ts';
import { findHome } from '../../config/home.ts';
import { Client } from '../client.ts';
import type { Invocation } from '../command.ts';
import { print, say } from '../terminal.ts';
import { untilReady } from './up.ts';

const NEXT = `
That agent has no model. For real work, with Claude Code, Codex, Gemini CLI or opencode on the other machine:

  laptop$  a2a-mesh up --detach && a2a-mesh invite
  desktop$ a2a-mesh join <code>
  laptop$  cd app && a2a-mesh run claude@desktop "make the flaky test pass"`;

/** A git repository with one commit and one uncommitted line. */
function makeProject(directory: string): void {
  mkdirSync(directory);
  writeFileSync(join(directory, 'TODO.md'), '# To do\n\n- [ ] an item that is committed\n');
  const env = { PATH: process.env.PATH, GIT_CONFIG_NOSYSTEM: '1' };
  const identity = ['-c', 'user.name=demo', '-c', 'user.email=demo@example.invalid'];
  for (const args of [['init'], ['add', '.'], [...identity, 'commit', '-m', 'Start a list']]) {
    execFileSync('git', args, { cwd: directory, env, stdio: 'ignore' });
  }
  appendFileSync(join(directory, 'TODO.md'), '- [ ] an item that is not committed\n');
}

export async function demo({ json, show }: Invocation): Promise<void> {
  const program = realpathSync(process.argv[1] ?? '');
  const root = mkdtempSync(join(tmpdir(), 'a2a-mesh-demo-'));
  const project = join(root, 'app');
  const nodes: { node: ChildProcess; exited: Promise<unknown> }[] = [];
  const tell = json ? say : print;
  // Ctrl-C reaches the nodes too, which ends the demo by way of its clean-up.
  process.on('SIGINT', () => undefined);

  const start = async (name: string, agents: object): Promise<Client> => {
    const home = findHome(join(root, name));
    mkdirSync(home.directory);
    writeFileSync(
      home.config,
      JSON.stringify({ server: { host: '127.0.0.1', port: 0 }, mesh: { node_id: name }, agents }),
    );
    const node = fork(program, ['up', '--home', home.directory], { stdio: ['ignore', 'ignore', 'ignore', 'ipc'] });
    nodes.push({ node, exited: once(node, 'exit') });
    await untilReady(node);
    return new Client(home);
  };
  const onLaptop = async (...args: string[]): Promise<void> => {
    tell(`\nlaptop$ a2a-mesh ${args.map((arg) => (arg.includes(' ') ? `"${arg}"` : arg)).join(' ')}`);
    const stdio = ['ignore', json ? 2 : 1, 2] as const;
    const [code] = await once(
      spawn(process.execPath, [program, ...args, '--home', join(root, 'laptop')], { cwd: project, stdio: [...stdio] }),
      'exit',
    );
    if (code !== 0) throw new MeshError('internal', `The demo's \`a2a-mesh ${args[0]}\` failed.`);
  };

  try {
    makeProject(project);
    tell('Starting two nodes on loopback, "laptop" and "desktop", in temporary homes.');
    const agent = {
      command: process.execPath,
      acp_args: [join(dirname(program), 'demo-agent.mjs')],
      description: 'Has no model',
    };
    const [laptop, desktop] = await Promise.all([start('laptop', {}), start('desktop', { demo: agent })]);
    await desktop.post('/api/join', await laptop.post('/api/invite'));
    await onLaptop('agents');
    await onLaptop('run', 'demo@desktop', 'tick off my list');
    await onLaptop('diff', 'last');
    show(await laptop.get('/api/tasks/last'), () => print(NEXT));
  } finally {
    for (const { node } of nodes) node.kill();
    await Promise.all(nodes.map(({ exited }) => exited));
    rmSync(root, { recursive: true, force: true });
  }
}
