// Passes MCP between stdio and the node's /mcp, for agents that take no HTTP server. It runs inside the sandbox, where
// only this file can be seen, so it imports nothing but Node.
import { once } from 'node:events';
import { Agent, type IncomingMessage, request } from 'node:http';
import type { Readable } from 'node:stream';
import { text } from 'node:stream/consumers';

interface Message {
  id?: unknown;
  method?: unknown;
  params?: { requestId?: unknown };
}

const [url = ''] = process.argv.slice(2);
const headers = {
  authorization: process.env.MESH_AUTHORIZATION,
  'content-type': 'application/json',
  accept: 'application/json, text/event-stream',
};
// With NODE_USE_ENV_PROXY, the global agent would send the credential to a proxy.
const agent = new Agent({ keepAlive: true, timeout: 5000 });
const calls = new Map<unknown, AbortController>();

const answer = (message: string): boolean => process.stdout.write(`${message}\n`);
// JSON.parse has rounded an integer past 2^53, perhaps to another request's id.
const exact = (id: unknown): unknown => (typeof id === 'number' && Math.abs(id) > Number.MAX_SAFE_INTEGER ? null : id);
const fail = (id: unknown, code: number, message: string): boolean =>
  answer(JSON.stringify({ jsonrpc: '2.0', id: exact(id), error: { code, message } }));

/** Not readline, which also splits at U+2028, which JSON may hold. */
async function* linesOf(input: Readable): AsyncGenerator<string> {
  let rest = '';
  for await (const chunk of input.setEncoding('utf8')) {
    const [first, ...more] = (chunk as string).split('\n');
    const lines = [rest + first, ...more];
    rest = lines.pop() ?? '';
    yield* lines;
  }
  yield rest;
}

async function post(line: string, signal: AbortSignal): Promise<void> {
  const sent = request(url, { method: 'POST', agent, headers, signal }).end(line);
  const [response] = (await once(sent, 'response')) as [IncomingMessage];
  sent.on('error', (error) => response.destroy(error));
  if ((response.statusCode ?? 0) >= 400) throw new Error(JSON.parse(await text(response)).error.message);
  for await (const said of linesOf(response)) {
    const message = /^(?:data: )?(\{.*)$/s.exec(said)?.[1];
    if (message) answer(message);
  }
}

async function pass(line: string): Promise<void> {
  const { id, method, params }: Message = JSON.parse(line) ?? {};
  // The node keeps no session, so hanging up is the only way to cancel there.
  if (method === 'notifications/cancelled') return calls.get(params?.requestId)?.abort();
  const call = new AbortController();
  calls.set(id, call);
  await post(line, call.signal).catch(
    (error) => id === undefined || call.signal.aborted || fail(id, -32603, error.message),
  );
  calls.delete(id);
}

for await (const line of linesOf(process.stdin))
  if (line.trim()) pass(line).catch((error) => fail(null, -32700, error.message));
