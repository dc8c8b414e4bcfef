// An ACP agent for what is not text. It answers with the prompt as it came and the files that this names.
// "send" followed by JSON makes it send those content blocks instead. With --rich it takes images and resources.
import { randomUUID } from 'node:crypto';
import { readdirSync, readFileSync } from 'node:fs';
import { createInterface } from 'node:readline';

const rich = process.argv.includes('--rich');
const directories = new Map();
let onReply;
const send = (message) => process.stdout.write(`${JSON.stringify({ jsonrpc: '2.0', ...message })}\n`);

async function contentFor({ sessionId, prompt, _meta }) {
  const [{ text }, list] = prompt;
  if (text.startsWith('send ')) return JSON.parse(text.slice(5));
  if (text === 'ask in silence') {
    const toolCall = { toolCallId: '1', kind: 'execute', title: 'sudo reboot', rawInput: { command: 'sudo reboot' } };
    const options = ['allow_once', 'reject_once'].map((kind) => ({ optionId: kind, name: kind, kind }));
    send({ id: 'asked', method: 'session/request_permission', params: { sessionId, toolCall, options } });
    return new Promise((resolve) => (onReply = () => resolve([])));
  }
  const paths = list?.text.split('\n').slice(1) ?? [];
  const files = Object.fromEntries(paths.map((path) => [path, readFileSync(path, 'base64')]));
  return [
    { type: 'text', text: JSON.stringify({ prompt, _meta, files, cwd: readdirSync(directories.get(sessionId)) }) },
  ];
}

const methods = {
  initialize: () => ({
    protocolVersion: 1,
    agentCapabilities: { promptCapabilities: { image: rich, embeddedContext: rich } },
  }),
  'session/new'({ cwd }) {
    const sessionId = randomUUID();
    directories.set(sessionId, cwd);
    return { sessionId };
  },
  async 'session/prompt'(params) {
    for (const content of await contentFor(params)) {
      const update = { sessionUpdate: 'agent_message_chunk', content };
      send({ method: 'session/update', params: { sessionId: params.sessionId, update } });
    }
    return { stopReason: 'end_turn' };
  },
};

createInterface({ input: process.stdin }).on('line', async (line) => {
  const { id, method, params } = JSON.parse(line);
  if (!method) return onReply();
  if (id !== undefined) send({ id, result: await methods[method](params) });
});
