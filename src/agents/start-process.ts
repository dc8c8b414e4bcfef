// The three ways to start a process tree: under bubblewrap, under sandbox-exec, and bare.
import { type ChildProcess, type ChildProcessWithoutNullStreams, spawn } from 'node:child_process';
import { randomUUID } from 'node:crypto';
import { once } from 'node:events';
import type { Duplex } from 'node:stream';
import { text } from 'node:stream/consumers';
import { MeshError } from '../base/errors.ts';
import type { Environment } from '../config/presets.ts';
import { bubblewrapArguments, gpuDevices } from '../policy/bubblewrap.ts';
import type { Rule } from '../policy/sandbox-rules.ts';
import { seatbeltArguments } from '../policy/seatbelt.ts';
import { Child } from './child.ts';
import { ProcessTree } from './process-tree.ts';
import { startWatchdog } from './watchdog.ts';

export interface Launch {
  program: string;
  args: string[];
  cwd: string;
  env: Environment;
  /** Runs when the last process has gone. */
  cleanUp: () => void;
}

async function pidOf(leader: ChildProcess): Promise<number> {
  if (leader.pid !== undefined) return leader.pid;
  const [error] = await once(leader, 'error');
  throw error;
}

export async function startBare({ program, args, cwd, env, cleanUp }: Launch): Promise<Child> {
  const id = randomUUID();
  const mark = `A2A_MESH_TREE=${id}`;
  const watchdog = startWatchdog(mark);
  try {
    const leader = spawn(program, args, { cwd, env: { ...env, A2A_MESH_TREE: id }, detached: true });
    const pid = await pidOf(leader);
    watchdog.watch(pid);
    return new Child(leader, new ProcessTree(pid, mark), () => {
      watchdog.dismiss();
      cleanUp();
    });
  } catch (error) {
    watchdog.dismiss();
    throw error;
  }
}

export function startUnderSeatbelt(sandboxExec: string, rules: Rule[], gpu: boolean, launch: Launch): Promise<Child> {
  const args = [...seatbeltArguments(rules, gpu), '--', launch.program, ...launch.args];
  return startBare({ ...launch, program: sandboxExec, args });
}

export async function startUnderBubblewrap(bwrap: string, rules: Rule[], gpu: boolean, launch: Launch): Promise<Child> {
  const options = bubblewrapArguments(rules, gpu ? gpuDevices() : [], launch.cwd, launch.env);
  if (options.some((option) => option.includes('\0'))) {
    throw new MeshError('bad_config', "A variable or path holds a NUL character. Remove it from the agent's config.");
  }
  // The agent's variables go through a pipe: `ps` would show them as arguments, and as bubblewrap's own environment
  // one such as LD_LIBRARY_PATH could load the agent's code outside the sandbox.
  const leader = spawn(bwrap, ['--args', '3', '--info-fd', '4', '--', launch.program, ...launch.args], {
    cwd: '/',
    env: {},
    stdio: ['pipe', 'pipe', 'pipe', 'pipe', 'pipe'],
    detached: true,
  });
  const tree = new ProcessTree(await pidOf(leader));
  const child = new Child(leader as ChildProcessWithoutNullStreams, tree, launch.cleanUp);
  const [optionPipe, infoPipe] = leader.stdio.slice(3) as [Duplex, Duplex];
  // If bubblewrap gives up early, its exit and its stderr say why.
  optionPipe.on('error', () => {}).end(options.map((option) => `${option}\0`).join(''));
  // The namespace's first process outlives bubblewrap for a moment, and is the last in it to go.
  const first = /"child-pid": *(\d+)/.exec(await text(infoPipe))?.[1];
  if (first) tree.adopt(Number(first));
  return child;
}
