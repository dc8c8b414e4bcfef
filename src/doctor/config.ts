import { readFileSync } from 'node:fs';
import { createSecureContext } from 'node:tls';
import { MeshError, messageOf } from '../base/errors.ts';
import { notice, type Problem } from '../base/health.ts';
import { type Config, loadConfig } from '../config/load.ts';
import type { Certificate } from '../net/listener.ts';
import { readPrivateTarget } from '../net/private-targets.ts';
import { checkPattern } from '../policy/rules.ts';

export interface ConfigSource {
  path: string;
  /** It was asked for by name, so it must be there. */
  required: boolean;
}

export function clientCertificate({ tls }: Config['server']): Certificate | undefined {
  try {
    const certificate = tls && { cert: readFileSync(tls.cert, 'utf8'), key: readFileSync(tls.key, 'utf8') };
    if (certificate) createSecureContext(certificate);
    return certificate;
  } catch (error) {
    throw new MeshError('bad_config', `server.tls needs a PEM certificate and its key: ${messageOf(error)}`);
  }
}

/** Loads the config, and checks the values that only higher layers can judge. */
export function checkedConfig({ path, required }: ConfigSource): Config {
  const config = loadConfig(path, required, process.env);
  for (const { name, allow, ask, deny } of config.agents) {
    try {
      for (const pattern of [...allow, ...ask, ...deny]) checkPattern(pattern);
    } catch (error) {
      throw new MeshError('bad_config', `In the rules of agents.${name}, ${messageOf(error)}.`);
    }
  }
  for (const target of config.security.allowed_private_targets) readPrivateTarget(target);
  clientCertificate(config.server);
  return config;
}

export const configNotices = ({ notices }: Config): Problem[] =>
  notices.map((message, index) => notice(`config_notice:${index}`, message));
