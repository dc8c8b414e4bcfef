import { resolve } from 'node:path';
import { failureOf } from '../../base/errors.ts';
import { type Problem, warning } from '../../base/health.ts';
import type { Status } from '../../doors/operator/node-routes.ts';
import { EXIT, type Invocation } from '../command.ts';
import { loadServiceVariables } from '../service/variables.ts';
import { printProblems, withThisVersion } from '../status.ts';
import { print, say } from '../terminal.ts';
import type { UpOptions } from './up.ts';

interface Findings {
  node: 'up' | 'down' | 'not answering';
  problems: Problem[];
}

async function examine({ client, home, options }: Invocation<UpOptions>): Promise<Findings> {
  try {
    return { node: 'up', problems: withThisVersion(await client.post<Status>('/api/doctor')).problems };
  } catch (error) {
    const { code, message } = failureOf(error);
    if (code === 'timeout') return { node: 'not answering', problems: [warning('frozen', message)] };
    if (code !== 'node_down') throw error;
  }
  loadServiceVariables(home);
  const { examineStopped } = await import('../../doctor/stopped.ts');
  const source = { path: resolve(options.config ?? home.config), required: options.config !== undefined };
  return { node: 'down', problems: await examineStopped(home.directory, source) };
}

export async function doctor(invocation: Invocation<UpOptions>): Promise<void> {
  if (!invocation.json)
    say('Checking the config, git, the port, mDNS, peers, agents, the sandbox and the disk.', 'dim');
  const findings = await examine(invocation);
  const { node, problems } = findings;
  invocation.show(findings, () => {
    if (problems.length === 0) print('No problems found.', 'green');
    printProblems(problems);
    if (node === 'down') print('The node is not running. `a2a-mesh up --detach` starts it.');
  });
  if (problems.some(({ severity }) => severity === 'warning')) process.exitCode = EXIT.failed;
}
