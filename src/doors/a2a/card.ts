import type { IncomingMessage } from 'node:http';
import { VERSION } from '../../base/version.ts';
import type { Offer } from '../../tasks/runner.ts';
import type { Version } from './dialect.ts';

/** The address that this caller used, which is one that works for it. */
export function baseUrlOf(request: IncomingMessage): string {
  const scheme = 'encrypted' in request.socket ? 'https' : 'http';
  return URL.parse(`${scheme}://${request.headers.host}`)?.origin ?? `${scheme}://localhost`;
}

/** Names only `offers`, which must be this node's own: the card is public. */
export function agentCard(version: Version, name: string, url: string, offers: Offer[]): object {
  const card = {
    name,
    description: 'Coding agents, served by a2a-mesh. Name one in `tenant` or `skill`, or call /agents/NAME/a2a.',
    version: VERSION,
    capabilities: { streaming: true, pushNotifications: false },
    defaultInputModes: ['text/plain', 'application/json'],
    defaultOutputModes: ['text/plain'],
    skills: offers.map(({ agent, description }) => ({ id: agent, name: agent, description, tags: ['coding'] })),
  };
  const supportedInterfaces = ['1.0', '0.3'].map((protocolVersion) => ({
    url,
    protocolBinding: 'JSONRPC',
    protocolVersion,
  }));
  switch (version) {
    case '1.0':
      return {
        ...card,
        supportedInterfaces,
        securitySchemes: { mesh: { httpAuthSecurityScheme: { scheme: 'Bearer' } } },
        securityRequirements: [{ schemes: { mesh: { list: [] } } }],
      };
    case '0.3':
      return {
        ...card,
        url,
        protocolVersion: '0.3.0',
        preferredTransport: 'JSONRPC',
        supportedInterfaces,
        securitySchemes: { mesh: { type: 'http', scheme: 'bearer' } },
        security: [{ mesh: [] }],
      };
    case '0.1':
      return { ...card, url, authentication: { schemes: ['Bearer'] } };
  }
}
