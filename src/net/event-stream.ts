import type { ServerResponse } from 'node:http';
import { onOneLine } from '../base/json-line.ts';
import { sendChunk } from './http.ts';

// Proxies and clients drop a stream that stays silent, and an agent can think for minutes.
const KEEP_ALIVE_MS = 15_000;

/** Answers with server-sent events. Each is one line of JSON, and a batch is one write, so no keep-alive lands inside one. */
export async function sendEvents(response: ServerResponse, batches: AsyncIterable<string[]>): Promise<void> {
  response.writeHead(200, { 'content-type': 'text/event-stream', 'cache-control': 'no-store' });
  const keepAlive = setInterval(() => response.writableNeedDrain || response.write(':\n\n'), KEEP_ALIVE_MS);
  try {
    for await (const batch of batches)
      await sendChunk(response, batch.map((data) => `data: ${onOneLine(data)}\n\n`).join(''));
    response.end();
  } finally {
    clearInterval(keepAlive);
  }
}
