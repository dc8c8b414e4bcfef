// A browser names the site that it thinks it reached (Host) and the page that asks (Origin). Both must be this node's.
import type { IncomingMessage } from 'node:http';
import { MeshError } from '../base/errors.ts';

// Any port, so that an SSH tunnel works.
const LOOPBACK_HOST = /^(localhost|127(\.\d+){3}|\[::1\])(:\d+)?$/i;

export function namesPublicOrigin({ headers }: IncomingMessage, publicOrigins: readonly string[]): boolean {
  return publicOrigins.includes(URL.parse(`https://${headers.host}`)?.origin ?? '');
}

/** Refuses a name that was pointed at this node by someone else, and a request from any other site's page. */
export function checkSite(request: IncomingMessage, publicOrigins: readonly string[]): void {
  const { host = 'localhost', origin } = request.headers;
  const isLocalName = LOOPBACK_HOST.test(host);
  if (!isLocalName && !namesPublicOrigin(request, publicOrigins)) {
    throw new MeshError('forbidden', `https://${host} is not in server.public_origins. Add it, or use 127.0.0.1.`);
  }
  const own = `${'encrypted' in request.socket ? 'https' : 'http'}://${host}`;
  if (origin === undefined || publicOrigins.includes(origin) || (isLocalName && origin === own)) return;
  throw new MeshError('forbidden', `A page from ${origin} may not use this node (server.public_origins).`);
}
