import { MeshError } from '../../base/errors.ts';
import type { Child } from '../processes/child.ts';
import { describeExit, Tail } from '../processes/exit.ts';
import { readUntilMark } from '../processes/linger.ts';
import { orAbort, type Turn } from '../turn.ts';

/** Runs the project's `setup` in the agent's sandbox, if the slot needs it. */
export async function runSetup(
  { site, output, control }: Turn,
  spawn: (args: string[]) => Promise<Child>,
): Promise<void> {
  await site.setUp?.(async (command) => {
    output.event({ type: 'notice', text: `Setting up: ${command}` });
    const child = await spawn(['-c', command]);
    const tail = new Tail();
    child.stdin.end();
    const reading = [child.stdout, child.stderr].map((stream) =>
      readUntilMark(stream, undefined, (text) => output.write('log', tail.add(text))),
    );
    const [exit] = await orAbort(Promise.all([child.exited, ...reading]), control.signal).finally(() => child.kill());
    if (exit.code !== 0) throw new MeshError('agent_failed', describeExit("The project's setup", exit, tail));
  });
}
