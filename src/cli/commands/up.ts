import { type ChildProcess, fork } from 'node:child_process';
import { once } from 'node:events';
import { resolve } from 'node:path';
import { isatty } from 'node:tty';
import { type Failure, failureOf, MeshError } from '../../base/errors.ts';
import type { Invocation } from '../command.ts';
import { loadServiceVariables } from '../service/variables.ts';
import { say } from '../terminal.ts';
import { status } from './node.ts';

export interface UpOptions {
  config?: string;
  detach?: boolean;
}

/** Waits to hear from a forked `up` that it is ready, or why it is not. */
export async function untilReady(node: ChildProcess): Promise<void> {
  const died: Failure = { code: 'internal', message: 'The node died while starting. Run `a2a-mesh up` to see why.' };
  const [{ error }] = await Promise.race([
    once(node, 'message'),
    once(node, 'disconnect').then(() => [{ error: died }]),
  ]);
  if (node.connected) node.disconnect();
  if (error) throw new MeshError(error.code, error.message);
}

export async function startDetached({ home, options }: Invocation<UpOptions>): Promise<void> {
  const args = ['up', '--home', home.directory, ...(options.config ? ['--config', options.config] : [])];
  const node = fork(process.argv[1] ?? '', args, { detached: true, stdio: ['ignore', 'ignore', 'ignore', 'ipc'] });
  await untilReady(node).finally(() => node.unref());
}

export async function up(invocation: Invocation<UpOptions>): Promise<void> {
  const { home, options } = invocation;
  if (options.detach) return startDetached(invocation).then(() => status(invocation));

  // The node must outlive whatever reads its output.
  process.stdout.removeAllListeners('error').on('error', () => undefined);
  loadServiceVariables(home);
  const { startNode } = await import('../../node/node.ts');
  const tellParent = (message: object): Promise<unknown> =>
    new Promise((sent) => (process.send ? process.send(message, sent) : sent(undefined)));
  const echo = (line: string): boolean => process.stderr.write(line);
  const node = await startNode({ home, configFile: options.config && resolve(options.config), echo }).catch(
    async (error) => {
      await tellParent({ error: failureOf(error) });
      // Parts that had started would keep the process alive.
      setImmediate(() => process.exit());
      throw error;
    },
  );

  let asked = false;
  const stop = (): void => {
    if (!asked) say('Stopping once running tasks end. Repeat to stop them now.');
    node.stop(asked);
    asked = true;
  };
  // A terminal that closes sends SIGHUP too, perhaps twice, and is then no terminal any more.
  const hadTerminal = isatty(2);
  const hangUp = (): void => {
    if (!hadTerminal || isatty(2)) node.reload().catch(() => undefined);
    else if (!asked) stop();
  };
  process.on('SIGINT', stop).on('SIGTERM', stop).on('SIGHUP', hangUp);
  await tellParent({});
  // It may have been stopped again already.
  await status(invocation).catch(() => undefined);
  await node.stopped;
  process.exit();
}
