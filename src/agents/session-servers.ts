import type { McpServer } from '@agentclientprotocol/sdk';
import type { AcpProcess } from './acp-process.ts';

/** Gives a session its HTTP servers a second way, if its agent ignores those in `session/new`. */
export async function attachServers(process: AcpProcess, sessionId: string, servers: McpServer[]): Promise<void> {
  const method = process.agent.preset?.addsServersBy;
  if (!method) return;
  for (const server of servers.filter((each) => 'url' in each)) {
    // The method drops headers.
    const bearer = server.headers.find(({ name }) => /^authorization$/i.test(name))?.value.replace(/^Bearer /, '');
    const url = new URL(server.url);
    if (bearer) url.searchParams.set('access_token', bearer);
    await process.request(method, {
      sessionId,
      name: server.name,
      config: { httpUrl: url.href, alwaysLoadTools: true },
    });
  }
}
