import type { IncomingMessage } from 'node:http';
import type { ToolAccess } from '../../agents/tool-access.ts';
import { MeshError } from '../../base/errors.ts';
import { bearerOf } from '../../net/gate.ts';
import { type BodyLimits, readJson, sendJson } from '../../net/http.ts';
import { hasInexactId, INEXACT_ID_REPLY } from '../../net/request-id.ts';
import type { Call, Route } from '../../net/router.ts';
import { checkSite } from '../../net/site.ts';
import type { ToolParts } from './task-tools.ts';

/** Qwen drops a server's headers, so it is given the credential in the URL. */
export function taskCredentialOf(request: IncomingMessage): string {
  return bearerOf(request) || (new URLSearchParams(request.url?.split('?')[1]).get('access_token') ?? '');
}

/** MCP over HTTP, with no session of its own: the credential says which task is calling. */
export function mcpRoutes(access: ToolAccess, parts: ToolParts, limits: BodyLimits): Route[] {
  async function serve({ request, response }: Call): Promise<void> {
    checkSite(request, []);
    const body = await readJson(request, limits);
    if ([body].flat().some(hasInexactId)) return sendJson(response, INEXACT_ID_REPLY, 400);
    // The SDK is large, and a node whose agents never ask for the tools does without it.
    const [{ createMcpHandler }, { toNodeHandler }, { meshServer }, { taskTools }] = await Promise.all([
      import('@modelcontextprotocol/server'),
      import('@modelcontextprotocol/node'),
      import('./tools.ts'),
      import('./task-tools.ts'),
    ]);
    const toolbox = access.find(taskCredentialOf(request));
    if (!toolbox) throw new MeshError('unauthorized', 'The task has ended.');
    const handler = createMcpHandler(() => meshServer(taskTools(toolbox, parts)));
    await toNodeHandler(handler)(request as Parameters<ReturnType<typeof toNodeHandler>>[0], response, body);
  }
  return [
    { method: 'POST', path: '/mcp', plane: 'task', handle: serve },
    // This is how MCP says that there is no stream to listen on.
    {
      method: 'GET',
      path: '/mcp',
      plane: 'task',
      handle: ({ response }) => response.writeHead(405, { allow: 'POST' }).end(),
    },
  ];
}
