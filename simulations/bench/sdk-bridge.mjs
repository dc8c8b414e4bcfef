// The baseline: what a user would write instead. The A2A SDK's server on express with its in-memory store, in front of
// one warm ACP agent, or, given a URL, of another such bridge. It has no disk, TLS or auth. It prints its own URL.
import { spawn } from 'node:child_process';
import { randomUUID } from 'node:crypto';
import { once } from 'node:events';
import { tmpdir } from 'node:os';
import { Readable, Writable } from 'node:stream';
import { fileURLToPath } from 'node:url';
import { AgentCard, Artifact, SendMessageRequest, TaskState } from '@a2a-js/sdk';
import { ClientFactory } from '@a2a-js/sdk/client';
import { AgentEvent, DefaultRequestHandler, InMemoryTaskStore } from '@a2a-js/sdk/server';
import { agentCardHandler, jsonRpcHandler, UserBuilder } from '@a2a-js/sdk/server/express';
import * as acp from '@agentclientprotocol/sdk';
import express from 'express';

const textOf = ({ parts }) => parts.map((part) => part.content.value).join('');

async function localAgent() {
  const child = spawn(process.execPath, [fileURLToPath(new URL('instant-agent.mjs', import.meta.url))]);
  const listeners = new Map();
  const { agent } = acp
    .client({ name: 'bridge' })
    .onNotification('session/update', ({ params }) => listeners.get(params.sessionId)(params.update.content.text))
    .connect(acp.ndJsonStream(Writable.toWeb(child.stdin), Readable.toWeb(child.stdout)));
  await agent.request('initialize', { protocolVersion: acp.PROTOCOL_VERSION });
  return async (text, onChunk) => {
    const { sessionId } = await agent.request('session/new', { cwd: tmpdir(), mcpServers: [] });
    listeners.set(sessionId, onChunk);
    await agent.request('session/prompt', { sessionId, prompt: [{ type: 'text', text }] });
    listeners.delete(sessionId);
  };
}

async function nextBridge(url) {
  const client = await new ClientFactory().createFromUrl(url);
  return async (text, onChunk) => {
    const request = SendMessageRequest.fromJSON({
      message: { messageId: randomUUID(), role: 'ROLE_USER', parts: [{ text }] },
    });
    for await (const { payload } of client.sendMessageStream(request)) {
      if (payload.$case === 'artifactUpdate') onChunk(textOf(payload.value.artifact));
    }
  };
}

const ask = await (process.argv[2] ? nextBridge(process.argv[2]) : localAgent());
const executor = {
  async execute({ taskId, contextId, userMessage }, bus) {
    bus.publish(
      AgentEvent.task({
        id: taskId,
        contextId,
        status: { state: TaskState.TASK_STATE_WORKING },
        artifacts: [],
        history: [],
      }),
    );
    let append = false;
    await ask(textOf(userMessage), (text) => {
      const artifact = Artifact.fromJSON({ artifactId: 'reply', parts: [{ text }] });
      bus.publish(AgentEvent.artifactUpdate({ taskId, contextId, artifact, append, lastChunk: false }));
      append = true;
    });
    bus.publish(AgentEvent.statusUpdate({ taskId, contextId, status: { state: TaskState.TASK_STATE_COMPLETED } }));
    bus.finished();
  },
  cancelTask: async () => undefined,
};

const app = express();
const server = app.listen(0, '127.0.0.1');
await once(server, 'listening');
const url = `http://127.0.0.1:${server.address().port}`;
const card = AgentCard.fromJSON({
  name: 'bridge',
  capabilities: { streaming: true },
  supportedInterfaces: [{ url: `${url}/a2a`, protocolBinding: 'JSONRPC', protocolVersion: '1.0' }],
});
const requestHandler = new DefaultRequestHandler(card, new InMemoryTaskStore(), executor);
app.use('/.well-known/agent-card.json', agentCardHandler({ agentCardProvider: requestHandler }));
app.use('/a2a', jsonRpcHandler({ requestHandler, userBuilder: UserBuilder.noAuthentication }));
console.log(url);
