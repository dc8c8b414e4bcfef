// The scripted agent's MCP client. It uses the server that session/new gave, over HTTP or stdio.
import { Client, StreamableHTTPClientTransport } from '@modelcontextprotocol/client';
import { StdioClientTransport } from '@modelcontextprotocol/client/stdio';

const byName = (pairs) => Object.fromEntries(pairs.map(({ name, value }) => [name, value]));

export async function callTool(server, name, input) {
  const client = new Client({ name: 'scripted', version: '1' });
  await client.connect(
    server.url
      ? new StreamableHTTPClientTransport(new URL(server.url), { requestInit: { headers: byName(server.headers) } })
      : new StdioClientTransport({ command: server.command, args: server.args, env: byName(server.env) }),
  );
  const { content, isError } = await client.callTool({ name, arguments: input });
  await client.close();
  return isError ? { refused: content[0].text } : JSON.parse(content[0].text);
}
