import type { McpServer } from '@agentclientprotocol/sdk';
import { failureOf } from '../../base/errors.ts';
import type { AcpProcess } from './acp-process.ts';

/** Gives a session its HTTP servers a second way, if its agent ignores those in `session/new`. */
export async function attachServers(process: AcpProcess, sessionId: string, servers: McpServer[]): Promise<void> {
  const addServer = process.agent.preset?.addServer;
  if (!addServer) return;
  for (const server of servers.filter((each) => 'url' in each)) {
    // Qwen's method drops headers.
    const bearer = server.headers.find(({ name }) => /^authorization$/i.test(name))?.value.replace(/^Bearer /, '');
    const url = new URL(server.url);
    if (bearer) url.searchParams.set('access_token', bearer);
    try {
      for (const [method, params] of addServer(server.name, url.href)) {
        await process.request(method, { sessionId, ...params });
      }
    } catch (error) {
      // Another version may lack these methods, and can still do the task without the tools.
      if (failureOf(error).code !== 'agent_failed') throw error;
    }
  }
}
