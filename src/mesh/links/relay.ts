// A relay joins two byte streams. The two ends run the ordinary TLS handshake through it, so it reads nothing.
import type { Duplex } from 'node:stream';
import * as z from 'zod';
import { MeshError } from '../../base/errors.ts';
import { keySchema } from '../members/signature.ts';
import type { Link } from './link.ts';
import type { Links } from './links.ts';
import type { Services } from './services.ts';

export function openThrough(relay: Link, key: string): Duplex {
  return relay.open('mesh/relay', { to: key });
}

export function serveRelays(services: Services<Link>, links: Links, accept: (stream: Duplex) => void): void {
  services.handleStream('mesh/relay', z.object({ to: keySchema }), ({ to }, _, inbound) => {
    if (!links.isDirect(to)) throw new MeshError('peer_down', 'The relay has no direct link to that peer.');
    const outbound = links.to(to).open('mesh/relayed', {});
    inbound.pipe(outbound).once('close', () => inbound.destroy());
    outbound.pipe(inbound).once('close', () => outbound.destroy());
  });
  services.handleStream('mesh/relayed', z.object({}), (_, __, stream) => accept(stream));
}
