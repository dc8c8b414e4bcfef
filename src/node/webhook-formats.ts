import { join } from 'node:path';
import * as z from 'zod';
import { MeshError } from '../base/errors.ts';
import { newToken, type Secrets } from '../base/secrets.ts';
import type { Config } from '../config/load.ts';
import { pushFormats } from '../doors/a2a/push.ts';
import { jobFormats } from '../doors/bridge/door.ts';
import { openStateFile } from '../store/state-file.ts';
import { operatorFormat } from '../tasks/operator-webhook.ts';
import { type Format, OPERATOR_WEBHOOK } from '../tasks/outbox.ts';

interface FormatParts {
  webhook: Config['webhook'];
  home: string;
  node: string;
  /** The node's own tokens, which no webhook may be given. */
  tokens: string[];
  secrets: Secrets;
}

export function webhookFormats({ webhook, home, node, tokens, secrets }: FormatParts): Record<string, Format> {
  const { url, token } = webhook;
  const callers = { ...pushFormats, ...jobFormats };
  if (!url) return callers;
  const secret =
    webhook.secret ??
    openStateFile(join(home, 'webhook.json'), 1, z.object({ secret: z.string() }), () => ({ secret: newToken() })).data
      .secret;
  if (tokens.some((own) => own === token || own === secret)) {
    throw new MeshError('bad_config', "webhook.token and webhook.secret must differ from this node's own tokens.");
  }
  for (const value of [secret, token ?? '']) secrets.add(value);
  return { ...callers, [OPERATOR_WEBHOOK.format]: operatorFormat({ url, token, secret, node, secrets }) };
}
