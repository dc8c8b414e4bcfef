import * as z from 'zod';
import { VERSION } from '../../base/version.ts';
import { peerKeyOf } from '../../mesh/members/proof.ts';
import { type BodyLimits, readJson, sendJson } from '../../net/http.ts';
import type { Call, Route } from '../../net/router.ts';
import type { TaskService } from '../../tasks/service.ts';
import { baseUrlOf } from '../a2a/card.ts';

export interface AnnounceParts {
  service: TaskService;
  name: string;
  limits: BodyLimits;
}

const announcement = z.object({ agent_card: z.object({ url: z.string().min(1) }) });
const PRICING = { model: 'free', rate: 0, currency: 'USD' };

/** Nothing that a bridge says is kept or dialled, and it is told of no peer, which it would send the token in the clear. */
async function answer({ request, response }: Call, { service, name, limits }: AnnounceParts): Promise<void> {
  if (!announcement.safeParse(await readJson(request, limits)).success) {
    return sendJson(response, { error: 'agent_card.url is required' }, 400);
  }
  // It picks an agent by its bare name. A local one comes first among the offers, and so gives the description.
  const offers = service.offers().filter(({ healthy }) => healthy);
  const skills = offers
    .filter((offer) => offer === offers.find(({ agent }) => agent === offer.agent))
    .map(({ agent, description }) => ({ id: agent, name: agent, description, tags: ['coding'], pricing: PRICING }));
  const agent_card = {
    name: `a2a-mesh@${name}`,
    url: baseUrlOf(request),
    version: VERSION,
    capabilities: { streaming: true },
    skills,
  };
  sendJson(response, { agent_card, peers: [] });
}

/** Nodes and acp-bridge announce on one path. Only a node comes with a certificate of its own. */
export function withBridgeAnnounce(meshRoutes: Route[], parts: AnnounceParts): Route[] {
  return meshRoutes.map((route) =>
    route.path === '/a2a/announce' && 'handle' in route
      ? { ...route, handle: (call) => (peerKeyOf(call.request.socket) ? route.handle(call) : answer(call, parts)) }
      : route,
  );
}
