// How the node and its problems read to a person.
import { outdated, type Problem } from '../base/health.ts';
import { VERSION } from '../base/version.ts';
import type { Status } from '../doors/operator/node-routes.ts';
import { counted, print } from './terminal.ts';

/** The node sees its own files change, but not a second copy, such as one under a newer Node. */
export function withThisVersion(status: Status): Status {
  if (status.version === VERSION || status.problems.some(({ code }) => code === 'outdated')) return status;
  return { ...status, problems: [...status.problems, outdated(status.version, `${VERSION} is installed`)] };
}

export function printProblems(problems: Problem[]): void {
  for (const { severity, message } of problems)
    print(`${severity}: ${message}`, severity === 'warning' ? 'yellow' : undefined);
}

export function printStatus({ name, url, version, agents, peers, tasks, problems }: Status): void {
  print(`${name} is up at ${url} (a2a-mesh ${version})`, 'green');
  print(`  agents  ${agents.join(', ') || 'none on this machine'}`);
  print(
    `  peers   ${peers.up + peers.down > 0 ? `${peers.up} up, ${peers.down} down` : 'none yet: `a2a-mesh invite` adds one'}`,
  );
  const waiting =
    tasks.approvals > 0 ? `, ${counted(tasks.approvals, 'approval')} waiting: \`a2a-mesh approvals\`` : '';
  print(`  tasks   ${tasks.open} open${waiting}`, waiting ? 'yellow' : undefined);
  printProblems(problems);
}
