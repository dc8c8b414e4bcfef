// A real ACP process that answers at once: it echoes its prompt, sends "chunks N" in N pieces, or appends to "edit FILE".
import { appendFileSync } from 'node:fs';
import { join } from 'node:path';
import { createInterface } from 'node:readline';

const directories = new Map();
const line = (message) => `${JSON.stringify({ jsonrpc: '2.0', ...message })}\n`;

const methods = {
  initialize: () => [{ protocolVersion: 1, agentCapabilities: { mcpCapabilities: { http: true } } }],
  'session/new'({ cwd }) {
    const sessionId = `${process.pid}-${directories.size}`;
    directories.set(sessionId, cwd);
    return [{ sessionId }];
  },
  'session/prompt'({ sessionId, prompt: [{ text }] }) {
    const [verb, argument] = text.split(' ');
    if (verb === 'edit') appendFileSync(join(directories.get(sessionId), argument), 'by the agent\n');
    const pieces = verb === 'chunks' ? Array.from({ length: Number(argument) }, (_, index) => `${index},`) : [text];
    const update = (piece) => ({ sessionUpdate: 'agent_message_chunk', content: { type: 'text', text: piece } });
    return [
      { stopReason: 'end_turn' },
      pieces.map((piece) => line({ method: 'session/update', params: { sessionId, update: update(piece) } })),
    ];
  },
};

createInterface({ input: process.stdin }).on('line', (text) => {
  const { id, method, params } = JSON.parse(text);
  if (id === undefined) return;
  const [result, updates = []] = methods[method](params);
  process.stdout.write(updates.join('') + line({ id, result }));
});
