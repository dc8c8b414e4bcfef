import { hash } from 'node:crypto';
import type { Plane } from '../../net/gate.ts';
import type { Call, Route } from '../../net/router.ts';
import type { Offer } from '../../tasks/runner.ts';
import type { TaskService } from '../../tasks/service.ts';
import { agentCard, agentProfile, baseUrlOf, nodeProfile, type Profile } from './card.ts';
import type { Version } from './dialect.ts';
import { versionOf } from './request.ts';

type Describe = (base: string, call: Call) => Profile;

function routesUnder(prefix: string, plane: Plane, describe: Describe): Route[] {
  const serve = (call: Call, version: Version): object | undefined => {
    const { request, response } = call;
    const card = agentCard(version, describe(baseUrlOf(request), call));
    const etag = `"${hash('sha256', JSON.stringify(card), 'base64url')}"`;
    response
      .setHeader('etag', etag)
      .setHeader('vary', 'A2A-Version, X-Forwarded-Proto')
      .setHeader('cache-control', plane === 'public' ? 'max-age=60' : 'private, max-age=60');
    if (!request.headers['if-none-match']?.includes(etag)) return card;
    return void response.writeHead(304).end();
  };
  const path = `${prefix}/.well-known/agent`;
  return [
    {
      method: 'GET',
      path: `${path}-card.json`,
      plane,
      handle: (call) => serve(call, /^[1-9]/.test(versionOf(call) ?? '') ? '1.0' : '0.3'),
    },
    { method: 'GET', path: `${path}.json`, plane, handle: (call) => serve(call, '0.1') },
  ];
}

/** Only this node's own agents have public routes. Any other name, real or not, meets the gate first. */
export function cardRoutes(service: TaskService, name: string): Route[] {
  const own = (): Offer[] => service.offers().filter((offer) => offer.local);
  return [
    ...routesUnder('', 'public', (base) => nodeProfile(name, base, own())),
    ...routesUnder('/agents/:address', 'public', (base, { param }) => agentProfile(param, base, own())).map(
      (route) => ({ ...route, only: (address: string) => own().some(({ agent }) => agent === address) }),
    ),
    ...routesUnder('/agents/:address', 'mesh', (base, { param }) => agentProfile(param, base, service.offers())),
  ];
}
