import { finished } from 'node:stream/promises';
import { MeshError } from '../base/errors.ts';
import { describeExit, Tail } from './exit.ts';
import { orAbort, type Turn } from './turn.ts';

// Linux's limit on one argument, less its closing NUL.
const LONGEST_ARGUMENT = 131_071;

function checkArgument({ agent, prompt }: Turn): void {
  const takes = `${agent.name} takes its prompt as an argument`;
  if (Buffer.byteLength(prompt) > LONGEST_ARGUMENT || prompt.includes('\0')) {
    throw new MeshError('too_large', `${takes}, which holds under 128 KiB and no NUL. Put the text in a file.`);
  }
  if (/^-\S/.test(prompt) && agent.args.at(-1) !== '--') {
    throw new MeshError(
      'bad_request',
      `${takes}, and this one would be read as an option. Reword it, or end the agent's args with "--".`,
    );
  }
}

/** Runs a program with the prompt as its last argument. Its standard output is the reply. */
export async function runCommand(turn: Turn): Promise<void> {
  const { agent, prompt, cwd, output, desk, control } = turn;
  checkArgument(turn);
  if (agent.shell) {
    const action = { kind: 'execute', command: prompt, cwd } as const;
    const choice = await orAbort(
      desk.ask({ action, title: turn.task.spec.title, detail: prompt, choices: ['run'] }),
      control.signal,
    );
    if (choice === undefined) throw new MeshError('denied', `The command was not run: ${desk.lastDenial}.`);
  }
  const child = await turn.spawn([...agent.args, prompt], cwd, control.signal);
  const stderr = new Tail();
  child.stdin.on('error', () => undefined).end();
  child.stdout.setEncoding('utf8').on('data', (text: string) => output.write('text', text));
  child.stderr.setEncoding('utf8').on('data', (text: string) => {
    stderr.add(text);
    output.write('log', text);
  });
  try {
    const [exit] = await orAbort(
      Promise.all([child.exited, finished(child.stdout), finished(child.stderr)]),
      control.signal,
    );
    turn.report.exit_code = exit.code ?? undefined;
    if (exit.code !== 0) throw new MeshError('agent_failed', describeExit(agent.name, exit, stderr));
  } finally {
    await child.kill();
  }
}
