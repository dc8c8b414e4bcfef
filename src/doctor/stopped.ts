import { existsSync } from 'node:fs';
import { Launcher } from '../agents/processes/launcher.ts';
import { messageOf } from '../base/errors.ts';
import { Health, type Problem, warning } from '../base/health.ts';
import { createLog } from '../base/log.ts';
import { Secrets } from '../base/secrets.ts';
import { Guard } from '../net/guard.ts';
import { Checkup } from './checkup.ts';
import { type ConfigSource, checkedConfig, configNotices } from './config.ts';
import { checkDisk, checkGit, checkMdns, checkPort } from './machine.ts';
import { checkStored } from './stored.ts';

/** The checkup of a home whose node is down. It opens no database, so a node may start meanwhile. */
export async function examineStopped(home: string, source: ConfigSource): Promise<Problem[]> {
  const secrets = new Secrets();
  const log = createLog(secrets, () => undefined);
  const health = new Health(log);
  for (const problem of await checkStored(home)) health.report(problem);
  try {
    const config = checkedConfig(source);
    const { agents, security, mesh } = config;
    for (const { env } of [process, ...agents]) secrets.addFrom(env);
    for (const problem of [...configNotices(config), ...(await checkPort(config.server)), ...(await checkMdns(config))])
      health.report(problem);
    const tokens = (): string[] => [mesh.token ?? '', security.auth_token ?? ''];
    const launcher = await Launcher.create({
      nodeHome: home,
      configFile: source.path,
      config,
      agents,
      tokens,
      health,
      log,
    });
    const guard = new Guard({ allowedPrivateTargets: [] });
    const checkup = new Checkup({ home, config, launcher, secrets, health, guard, mesh: undefined });
    await checkup.examine();
    return health.list();
  } catch (error) {
    const stuck = warning('cannot_start', `${messageOf(error)} Then run \`a2a-mesh doctor\` for the other checks.`);
    const disk = existsSync(home) ? checkDisk(home) : [];
    return [stuck, ...health.list(), ...disk, ...(await checkGit())];
  }
}
