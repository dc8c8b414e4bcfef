#!/usr/bin/env node
// The `a2a-mesh` command: a client of the operator API. Only `up` loads the node itself.
import './node-version.ts';
import { CommanderError } from 'commander';
import { errnoOf, type Failure, failureOf, MeshError } from '../base/errors.ts';
import { cutOff } from './client.ts';
import { EXIT, exitCodeOf } from './command.ts';
import { createProgram } from './program.ts';
import { printJson, say } from './terminal.ts';

process.stdout.on('error', (error) => {
  // A reader that has had enough, such as `head`, is no failure.
  if (errnoOf(error) === 'EPIPE') process.exit();
  say(`a2a-mesh: Cannot write the output: ${error.message}.`, 'red');
  process.exit(EXIT.failed);
});
process.stderr.on('error', () => undefined);

function explained(error: unknown): unknown {
  // From a reply that a command was still reading.
  if (errnoOf(error) === 'ECONNRESET') return cutOff();
  if ((error as NodeJS.ErrnoException).syscall !== 'uv_cwd') return error;
  return new MeshError(
    'bad_request',
    'The directory that you are in no longer exists. `cd` to the project and try again.',
  );
}

function fail(error: unknown): void {
  // Commander has already printed its own complaints, and its help.
  const isUsage = error instanceof CommanderError;
  if (!isUsage || error.exitCode !== 0) {
    const failure: Failure = isUsage ? { code: 'bad_request', message: error.message } : failureOf(explained(error));
    if (process.argv.find((word) => word === '--json' || word === '--') === '--json') printJson({ error: failure });
    else if (!isUsage) say(`a2a-mesh: ${failure.message}`, 'red');
    process.exitCode = exitCodeOf(failure);
  }
}

createProgram().parseAsync().catch(fail);
