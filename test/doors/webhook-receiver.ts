import { once } from 'node:events';
import { createServer } from 'node:http';
import { text } from 'node:stream/consumers';
import { defer, until } from '../support/suite.ts';

/** A webhook on loopback. While `down` it answers 503, and counts that in `refused`. A GET gets an entry of `files`. */
export async function startReceiver() {
  const server = createServer(async (request, response) => {
    if (request.method === 'GET') {
      const file = receiver.files[request.url.split('?')[0]];
      return response.writeHead(file === undefined ? 404 : 200).end(file);
    }
    const raw = await text(request).catch(() => undefined);
    if (receiver.down) receiver.refused++;
    else if (raw) receiver.posts.push({ path: request.url, headers: request.headers, raw, body: JSON.parse(raw) });
    response.writeHead(receiver.down ? 503 : 204).end();
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  defer(() => server.close().closeAllConnections());
  const { port } = server.address();
  const receiver = {
    ...{ port, host: `127.0.0.1:${port}`, url: `http://127.0.0.1:${port}/hook` },
    ...{ down: false, refused: 0, posts: [], files: {} },
    heard: (count) => until(`${count} notifications`, () => receiver.posts.length >= count && receiver.posts),
    hears: (matches) => until(`${matches}`, () => receiver.posts.find(matches)),
  };
  return receiver;
}
