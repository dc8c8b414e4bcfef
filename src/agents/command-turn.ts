import { randomUUID } from 'node:crypto';
import { MeshError } from '../base/errors.ts';
import { shellWord } from '../base/text.ts';
import { describeExit, Tail } from './processes/exit.ts';
import { begin, endWithJobs, readUntilMark } from './processes/linger.ts';
import { orAbort, type Turn } from './turn.ts';

// Linux's limit on one argument, less its closing NUL.
const LONGEST_ARGUMENT = 131_071;

function checkRequest({ task, agent, prompt }: Turn): void {
  if (task.spec.model !== undefined) {
    throw new MeshError('bad_request', `${agent.name} is a command, and has no model to set. Leave the model out.`);
  }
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
  const { task, agent, prompt, cwd, output, desk, warm } = turn;
  const { signal } = turn.control;
  checkRequest(turn);
  // A command that an agent delegates to is judged as if the agent had run it.
  if (agent.shell || task.spec.lineage?.rights) {
    const command = agent.shell ? prompt : [agent.command, ...agent.args, prompt].map(shellWord).join(' ');
    const question = { action: { kind: 'execute', command, cwd } as const, title: task.spec.title, detail: command };
    const choice = await orAbort(desk.ask({ ...question, choices: ['run'] }), signal);
    if (choice === undefined) throw new MeshError('denied', `The command was not run: ${desk.lastDenial}.`);
  }
  const linger = task.spec.keep ? randomUUID() : undefined;
  const child = await turn.spawn({ command: agent.command, args: [...agent.args, prompt], cwd, linger }, signal);
  const stderr = new Tail();
  let lingers = false;
  try {
    const hasJobs = linger === undefined ? void child.stdin.end() : await orAbort(begin(child), signal);
    const reading = Promise.all([
      readUntilMark(child.stdout, linger, (text) => output.write('text', text)),
      readUntilMark(child.stderr, linger, (text) => output.write('log', stderr.add(text))),
    ]);
    const [code] = await orAbort(reading, signal);
    if (code !== undefined && hasJobs && (await hasJobs())) {
      lingers = true;
      endWithJobs(child, hasJobs);
    }
    const exit = code === undefined ? await orAbort(child.exited, signal) : { code, signal: null };
    turn.report.exit_code = exit.code ?? undefined;
    if (exit.code !== 0) throw new MeshError('agent_failed', describeExit(agent.name, exit, stderr));
  } finally {
    if (lingers) warm.adopt(child);
    else await child.terminate();
  }
}
