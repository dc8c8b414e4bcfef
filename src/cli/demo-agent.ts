// A real ACP agent with no model, for `a2a-mesh demo`. It ticks off the open items in TODO.md.
import { randomUUID } from 'node:crypto';
import { readFile, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { Readable, Writable } from 'node:stream';
import * as acp from '@agentclientprotocol/sdk';

const directories = new Map<string, string>();

acp
  .agent({ name: 'a2a-mesh demo' })
  .onRequest('initialize', () => ({ protocolVersion: acp.PROTOCOL_VERSION }))
  .onRequest('session/new', ({ params }) => {
    const sessionId = randomUUID();
    directories.set(sessionId, params.cwd);
    return { sessionId };
  })
  .onRequest('session/prompt', async ({ params: { sessionId }, client }) => {
    const say = (text: string): Promise<void> =>
      client.notify('session/update', {
        sessionId,
        update: { sessionUpdate: 'agent_message_chunk', content: { type: 'text', text } },
      });
    await say('I am the demo agent: I have no model, and only know how to tick boxes.\n');
    const path = join(directories.get(sessionId) ?? '', 'TODO.md');
    const list = await readFile(path, 'utf8');
    for (const [, item] of list.matchAll(/^- \[ \] (.*)$/gm)) await say(`Ticking off: ${item}\n`);
    await writeFile(path, list.replaceAll('- [ ] ', '- [x] '));
    return { stopReason: 'end_turn' };
  })
  .connect(
    acp.ndJsonStream(Writable.toWeb(process.stdout), Readable.toWeb(process.stdin) as ReadableStream<Uint8Array>),
  );
