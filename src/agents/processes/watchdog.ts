// When the node is killed outright, nothing ends an agent that has no pid namespace, or a bubblewrap that is still
// setting one up. A waiting shell does: the kernel closes its input when the node dies. It is not a second Node
// process, which would cost 40 MB for each agent.
import { spawn } from 'node:child_process';

const SCRIPT = String.raw`
read -r mark || exit
read -r leader
read -r dismissed && exit
processes() {
  if [ -r /proc/self/stat ]; then
    cat /proc/[0-9]*/stat | sed 's/ (.*) . / /'
    grep -laF "$mark" /proc/[0-9]*/environ | sed "s|/proc/\(.*\)/environ|\1 - - $mark|"
  else
    ps -axEww -o pid= -o ppid= -o pgid= -o command=
  fi
}
members() {
  table=$(processes)
  printf '%s\n' "$table" | awk -v mark="$mark" -v leader="$leader" '
    $2 != "-" { parent[$1] = $2 }
    $3 == leader || index($0, mark) { member[$1] }
    END {
      do {
        grew = 0
        for (pid in parent) if (!(pid in member) && parent[pid] in member) { member[pid]; grew = 1 }
      } while (grew)
      for (pid in member) if (pid + 0 > 1) print pid
    }' | sort
}
for round in 1 2 3 4 5 6 7 8 9 10; do
  before=$found
  found=$(members)
  [ "$found" = "$before" ] && break
  kill -STOP $found
done
kill -KILL $found
`;

export interface Watchdog {
  /** Names the agent's process group, once it has started. */
  watch(leader: number): void;
  dismiss(): void;
}

/** Start it before the agent, so that no moment is unwatched. */
export function startWatchdog(mark: string): Watchdog {
  const shell = spawn('/bin/sh', ['-c', SCRIPT], {
    cwd: '/',
    env: { PATH: `/usr/bin:/bin:${process.env.PATH}`, LC_ALL: 'C' },
    stdio: ['pipe', 'ignore', 'ignore'],
    detached: true,
  });
  // A watchdog that someone has ended is no reason to end the node.
  for (const emitter of [shell, shell.stdin]) emitter?.on('error', () => {});
  if (!shell.stdin) throw new Error('too many open files');
  shell.stdin.write(`${mark}\n`);
  return {
    watch: (leader) => void shell.stdin.write(`${leader}\n`),
    dismiss: () => void shell.stdin.end('\n\n'),
  };
}
