import type { IncomingMessage } from 'node:http';
import { VERSION } from '../../base/version.ts';
import { addressOf, matching, unknownAddress } from '../../tasks/placement.ts';
import type { Offer } from '../../tasks/runner.ts';
import type { Version } from './dialect.ts';
import type { Request } from './request.ts';

/** What a card says, in no dialect. */
export interface Profile {
  name: string;
  description: string;
  url: string;
  skills: { id: string; description: string }[];
}

// A card must list a skill, and the public one may not say what the peers have.
const RELAY_SKILL = {
  id: 'relay',
  description: 'Passes tasks to agents on other nodes. The extended card lists them.',
};
const MODES = ['text/plain', 'application/json', 'image/png', 'image/jpeg', 'application/octet-stream'];

/** The address that this caller used, which is one that works for it, through a proxy that ends TLS too. */
export function baseUrlOf(request: IncomingMessage): string {
  const scheme = 'encrypted' in request.socket || request.headers['x-forwarded-proto'] === 'https' ? 'https' : 'http';
  return URL.parse(`${scheme}://${request.headers.host}`)?.origin ?? `${scheme}://localhost`;
}

/** A local agent's skill is its bare name, and a peer's is its whole address. */
export function nodeProfile(name: string, base: string, offers: Offer[]): Profile {
  const skills = offers.map((offer) => ({
    id: offer.local ? offer.agent : addressOf(offer),
    description: offer.description,
  }));
  return {
    name,
    description: 'Coding agents, served by a2a-mesh. Name one in `tenant` or `skill`, or call /agents/NAME/a2a.',
    url: `${base}/a2a`,
    skills: skills.length > 0 ? skills : [RELAY_SKILL],
  };
}

export function agentProfile(address: string, base: string, offers: Offer[]): Profile {
  const [offer] = matching(address, offers);
  if (!offer) throw unknownAddress(address, offers);
  const { description } = offer;
  const url = `${base}/agents/${encodeURIComponent(address).replace('%40', '@')}/a2a`;
  return { name: address, description, url, skills: [{ id: address, description }] };
}

export function extendedCard({ dialect, address, baseUrl }: Request, name: string, offers: Offer[]): object {
  return agentCard(
    dialect.version,
    address ? agentProfile(address, baseUrl(), offers) : nodeProfile(name, baseUrl(), offers),
  );
}

export function agentCard(version: Version, { name, description, url, skills }: Profile): object {
  const capabilities = { streaming: true, pushNotifications: true };
  const card = {
    name,
    description,
    version: VERSION,
    capabilities,
    defaultInputModes: MODES,
    defaultOutputModes: MODES,
    skills: skills.map((skill) => ({ ...skill, name: skill.id, tags: ['coding'] })),
  };
  const supportedInterfaces = ['1.0', '0.3'].map((protocolVersion) => ({
    url,
    protocolBinding: 'JSONRPC',
    protocolVersion,
  }));
  const since03 = { ...card, supportedInterfaces, capabilities: { ...capabilities, extendedAgentCard: true } };
  switch (version) {
    case '1.0':
      return {
        ...since03,
        securitySchemes: { mesh: { httpAuthSecurityScheme: { scheme: 'Bearer' } } },
        securityRequirements: [{ schemes: { mesh: { list: [] } } }],
      };
    case '0.3':
      return {
        ...since03,
        url,
        protocolVersion: '0.3.0',
        preferredTransport: 'JSONRPC',
        supportsAuthenticatedExtendedCard: true,
        securitySchemes: { mesh: { type: 'http', scheme: 'bearer' } },
        security: [{ mesh: [] }],
      };
    case '0.1':
      return { ...card, url, authentication: { schemes: ['Bearer'] } };
  }
}
