// An ACP agent for editors, which stands in for an agent anywhere in the mesh. It runs in the CLI's process.
import { randomUUID } from 'node:crypto';
import { isAbsolute } from 'node:path';
import * as acp from '@agentclientprotocol/sdk';
import { failureOf, MeshError } from '../../base/errors.ts';
import { VERSION } from '../../base/version.ts';
import { hasInexactId, INEXACT_ID_REPLY } from '../../net/request-id.ts';
import { Session } from './session.ts';
import type { EditorTasks } from './tasks.ts';
import { Transcript } from './transcript.ts';

const RPC_CODES = new Map([
  ['bad_request', -32602],
  ['not_found', -32002],
]);
const INTERNAL_ERROR = -32603;

/** The SDK would hide the message of any other error, and the message is what an editor shows. */
function answering<Context, Result>(answer: (context: Context) => Result | Promise<Result>) {
  return async (context: Context): Promise<Result> => {
    try {
      return await answer(context);
    } catch (error) {
      const { code, message } = failureOf(error);
      throw new acp.RequestError(RPC_CODES.get(code) ?? INTERNAL_ERROR, message, { code });
    }
  };
}

function refusingInexactIds({ readable, writable }: acp.Stream): acp.Stream {
  const editor = writable.getWriter();
  const sieve = new TransformStream<acp.AnyMessage, acp.AnyMessage>({
    transform: (message, sdk) => (hasInexactId(message) ? editor.write(INEXACT_ID_REPLY) : sdk.enqueue(message)),
  });
  return {
    readable: readable.pipeThrough(sieve),
    writable: new WritableStream({ write: (message) => editor.write(message) }),
  };
}

export function serveEditor(tasks: EditorTasks, address: string, stream: acp.Stream): acp.AgentConnection {
  const sessions = new Map<string, Session>();

  function open(editor: acp.AgentContext, id: string, cwd: string): Session {
    if (!isAbsolute(cwd)) throw new MeshError('bad_request', 'cwd: expected an absolute path');
    return new Session(tasks, new Transcript(editor, id, tasks.directoryOf(cwd)));
  }

  return acp
    .agent({ name: 'a2a-mesh' })
    .onRequest('initialize', () => ({
      protocolVersion: acp.PROTOCOL_VERSION,
      agentInfo: { name: 'a2a-mesh', title: address, version: VERSION },
      agentCapabilities: { loadSession: true, promptCapabilities: { embeddedContext: true, image: true, audio: true } },
    }))
    .onRequest(
      'session/new',
      answering(({ client, params }) => {
        const sessionId = randomUUID();
        sessions.set(sessionId, open(client, sessionId, params.cwd));
        return { sessionId };
      }),
    )
    .onRequest(
      'session/load',
      answering(async ({ client, params: { sessionId, cwd } }) => {
        const session = open(client, sessionId, cwd);
        await session.replay();
        if (!sessions.has(sessionId)) sessions.set(sessionId, session);
        return {};
      }),
    )
    .onRequest(
      'session/prompt',
      answering(async ({ params }) => {
        const session = sessions.get(params.sessionId);
        if (!session) throw new MeshError('not_found', 'There is no such session. Start or load one.');
        return { stopReason: await session.prompt(params.prompt) };
      }),
    )
    .onNotification('session/cancel', ({ params }) => sessions.get(params.sessionId)?.cancel())
    .connect(refusingInexactIds(stream));
}
