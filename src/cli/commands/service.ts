import { hash } from 'node:crypto';
import { existsSync, realpathSync, rmSync, writeFileSync } from 'node:fs';
import { dirname, resolve } from 'node:path';
import { setTimeout as pause } from 'node:timers/promises';
import { makeDirectories } from '../../base/directories.ts';
import { MeshError } from '../../base/errors.ts';
import { findHome, type Home } from '../../config/home.ts';
import type { Invocation } from '../command.ts';
import type { Service } from '../service/definition.ts';
import { describeLack, serviceEnvironment } from '../service/environment.ts';
import { launchdService } from '../service/launchd.ts';
import { systemdService } from '../service/systemd.ts';
import { variablesFile } from '../service/variables.ts';
import { print, say } from '../terminal.ts';
import type { UpOptions } from './up.ts';

const START_MS = 30_000;
// After server.shutdown_timeout, the edits of the tasks that were cut short must still be saved.
const SAVING_SECONDS = 60;

/** Each home has a service of its own. */
function serviceOf({ directory }: Home): Service {
  const isUsual = directory === findHome('~/.a2a-mesh').directory;
  const name = isUsual ? 'a2a-mesh' : `a2a-mesh-${hash('sha256', directory).slice(0, 8)}`;
  return process.platform === 'darwin' ? launchdService(name) : systemdService(name);
}

export async function install({ home, client, options, show }: Invocation<UpOptions>): Promise<void> {
  const service = serviceOf(home);
  const [envFile, configFile] = [variablesFile(home), options.config && resolve(options.config)];
  makeDirectories(home.directory, 0o700);
  const { config, carried, lacking } = serviceEnvironment(configFile || home.config, Boolean(configFile), envFile);
  const node = [process.execPath, `--env-file=${envFile}`, realpathSync(process.argv[1] ?? '')];
  const command = [...node, 'up', '--home', home.directory, ...(configFile ? ['--config', configFile] : [])];
  const stopSeconds = Math.ceil(config.server.shutdown_timeout / 1000) + SAVING_SECONDS;

  const isNew = !existsSync(service.file);
  makeDirectories(dirname(service.file));
  writeFileSync(service.file, service.render({ command, environment: carried, stopSeconds }));
  const warnings = lacking.length > 0 ? [describeLack(lacking, envFile)] : [];
  try {
    warnings.push(...service.enable());
  } catch (error) {
    if (isNew) rmSync(service.file);
    throw error;
  }
  for (const warning of warnings) say(warning, 'yellow');

  // A running node may have tasks, so it is the user who stops it.
  const started = !(await client.isUp());
  if (started) service.start();
  for (const deadline = performance.now() + START_MS; !(await client.isUp()); await pause(100)) {
    if (performance.now() < deadline) continue;
    const next = `\`a2a-mesh doctor\` or \`${service.diagnosis}\` says why.`;
    throw new MeshError('node_down', `The service is installed, but its node did not start. ${next}`);
  }
  const state = started
    ? 'The node is up.'
    : 'A node was running, and is left alone. To hand over now: `a2a-mesh down`, then this command again.';
  show({ file: service.file, started, lacking, warnings }, () => print(`Installed ${service.file}. ${state}`));
}

export async function uninstall({ home, show }: Invocation): Promise<void> {
  const { file, disable } = serviceOf(home);
  const removed = existsSync(file);
  if (removed) {
    disable();
    rmSync(file);
  }
  const done = `Stopped the service and removed ${file}. The home is as it was.`;
  show({ file, removed }, () => print(removed ? done : 'No service is installed for this home.'));
}
