// The three ways to start a process tree: under bubblewrap, under sandbox-exec, and bare.
import { spawn } from 'node:child_process';
import { randomUUID } from 'node:crypto';
import { once } from 'node:events';
import { readdirSync } from 'node:fs';
import { constants } from 'node:os';
import type { Duplex, Writable } from 'node:stream';
import { text } from 'node:stream/consumers';
import { MeshError } from '../../base/errors.ts';
import type { Environment } from '../../config/presets.ts';
import { bubblewrapArguments } from '../../policy/bubblewrap.ts';
import type { Enclosure } from '../../policy/sandbox-rules.ts';
import { seatbeltArguments } from '../../policy/seatbelt.ts';
import { Child, type Exit, type Leader } from './child.ts';
import { withPipes } from './pipes.ts';
import { ProcessTree } from './process-tree.ts';
import { startWatchdog } from './watchdog.ts';

export interface Launch {
  program: string;
  args: string[];
  cwd: string;
  env: Environment;
  nodeHome: string;
  countsInput?: boolean | undefined;
  /** Runs when the last process has gone. */
  cleanUp: () => void;
}

type Started = Leader & { pid: number; extraPipes: Duplex[]; mark: string; cleanUp(): void };

/** Starts the first process, under a watchdog. */
async function startLeader(launch: Launch, extra: 'pipe'[] = []): Promise<Started> {
  const { program, args, cwd, env, cleanUp } = launch;
  const id = randomUUID();
  const mark = `A2A_MESH_TREE=${id}`;
  const watchdog = startWatchdog(mark);
  return withPipes(launch, async (stdio, pipes) => {
    const leader = spawn(program, args, {
      cwd,
      env: { ...env, A2A_MESH_TREE: id },
      stdio: [...stdio, ...extra],
      detached: true,
    });
    const exited = new Promise<Exit>((resolve) => leader.once('exit', (code, signal) => resolve({ code, signal })));
    await once(leader, 'spawn');
    const pid = leader.pid as number;
    watchdog.watch(pid);
    return {
      ...pipes,
      stdin: pipes.input?.stdin ?? (leader.stdin as Writable),
      extraPipes: leader.stdio.slice(3) as Duplex[],
      ...{ exited, pid, mark },
      cleanUp(): void {
        watchdog.dismiss();
        cleanUp();
      },
    };
  }).catch((error) => {
    watchdog.dismiss();
    throw error;
  });
}

/** Bubblewrap reports a death by signal as a shell does, so such a status has both a code and a signal. */
function withSignal(exit: Exit): Exit {
  const [signal] = Object.entries(constants.signals).find(([, number]) => exit.code === 128 + number) ?? [];
  return signal ? { ...exit, signal } : exit;
}

export async function startBare(launch: Launch): Promise<Child> {
  const leader = await startLeader(launch);
  return new Child(leader, new ProcessTree(leader.pid, leader.mark), leader.cleanUp);
}

export function startUnderSeatbelt(sandboxExec: string, enclosure: Enclosure, launch: Launch): Promise<Child> {
  const args = [...seatbeltArguments(enclosure), '--', launch.program, ...launch.args];
  return startBare({ ...launch, program: sandboxExec, args });
}

export async function startUnderBubblewrap(bwrap: string, enclosure: Enclosure, launch: Launch): Promise<Child> {
  const options = bubblewrapArguments(enclosure, readdirSync('/dev'), launch.cwd, launch.env);
  if (options.some((option) => option.includes('\0'))) {
    throw new MeshError('bad_config', "A variable or path holds a NUL character. Remove it from the agent's config.");
  }
  // The agent's variables go through a pipe: `ps` would show them as arguments, and as bubblewrap's own environment
  // one such as LD_LIBRARY_PATH could load the agent's code outside the sandbox.
  const args = ['--args', '3', '--info-fd', '4', '--', launch.program, ...launch.args];
  const leader = await startLeader({ ...launch, program: bwrap, args, cwd: '/', env: {} }, ['pipe', 'pipe']);
  const tree = new ProcessTree(leader.pid);
  const [optionPipe, infoPipe] = leader.extraPipes as [Duplex, Duplex];
  // If bubblewrap gives up early, its exit and its stderr say why.
  optionPipe.on('error', () => {}).end(options.map((option) => `${option}\0`).join(''));
  // The namespace's first process outlives bubblewrap for a moment, and is the last in it to go.
  const first = /"child-pid": *(\d+)/.exec(await text(infoPipe))?.[1];
  if (first) tree.adopt(Number(first));
  return new Child({ ...leader, exited: leader.exited.then(withSignal), supervisor: leader.pid }, tree, leader.cleanUp);
}
