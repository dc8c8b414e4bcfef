// Passes MCP between stdio and the node's /mcp, for agents that take no HTTP server. It runs inside the sandbox, where
// only this file can be seen, so it imports nothing but Node.
import { request } from 'node:http';
import { createInterface } from 'node:readline';

const [url = ''] = process.argv.slice(2);
const headers = {
  authorization: process.env.MESH_AUTHORIZATION,
  'content-type': 'application/json',
  accept: 'application/json, text/event-stream',
};
const answer = (message: string): boolean => process.stdout.write(`${message}\n`);

createInterface({ input: process.stdin }).on('line', (line) => {
  if (!line.trim()) return;
  const { id } = JSON.parse(line);
  const fail = (message: string): unknown =>
    id === undefined || answer(JSON.stringify({ jsonrpc: '2.0', id, error: { code: -32603, message } }));
  request(url, { method: 'POST', headers }, (response) => {
    if ((response.statusCode ?? 0) >= 400) return void fail(`The node answered ${response.resume().statusCode}.`);
    createInterface({ input: response }).on('line', (text) => {
      const message = /^(?:data: )?(\{.*)$/s.exec(text)?.[1];
      if (message) answer(message);
    });
  })
    .on('error', (error) => fail(error.message))
    .end(line);
});
