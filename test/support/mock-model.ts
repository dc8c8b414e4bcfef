// A scripted model on loopback, so that real agents run with no account.
import { randomUUID } from 'node:crypto';
import { once } from 'node:events';
import { createServer } from 'node:http';
import { json } from 'node:stream/consumers';
import { anthropic } from './mock-model-anthropic.ts';
import { chat } from './mock-model-chat.ts';
import { gemini } from './mock-model-gemini.ts';
import { responses } from './mock-model-responses.ts';
import { nextMove } from './mock-model-script.ts';
import { defer } from './suite.ts';

export { promptFor } from './mock-model-script.ts';

/** Each reads a request into a conversation, and answers a move with one JSON body or a list of events. */
const WIRE_FORMATS = [anthropic, chat, gemini, responses];

/** Serves until the current test ends, and gives its URL. */
export async function startMockModel() {
  const server = createServer((request, response) =>
    // 400, because agents retry a 500 for minutes.
    serve(request, response).catch((error) => sendJson(response, 400, { error: { message: error.stack } })),
  );
  defer(() => server.close().closeAllConnections());
  await once(server.listen(0, '127.0.0.1'), 'listening');
  return `http://127.0.0.1:${server.address().port}`;
}

async function serve(request, response) {
  const [path] = request.url.split('?');
  const format = WIRE_FORMATS.find((candidate) => candidate.path.test(path));
  if (!format) return sendJson(response, 404, { error: { message: `The scripted model has no ${path}.` } });
  const body = await json(request);
  const answer = format.answer(nextMove(format.read(body), JSON.stringify(body)), randomUUID(), body, path);
  if (!Array.isArray(answer)) return sendJson(response, 200, answer);
  response.writeHead(200, { 'content-type': 'text/event-stream' });
  for (const event of answer) {
    if (event.type) response.write(`event: ${event.type}\n`);
    response.write(`data: ${typeof event === 'string' ? event : JSON.stringify(event)}\n\n`);
  }
  response.end();
}

function sendJson(response, status, body) {
  response.writeHead(status, { 'content-type': 'application/json' }).end(JSON.stringify(body));
}
