import assert from 'node:assert/strict';
import { once } from 'node:events';
import { createServer } from 'node:http';
import { connect } from 'node:net';
import { hangUpSignal } from '../../src/net/http.ts';
import { defer, test, until } from '../support/suite.ts';

test('a hang-up is heard by the request that is waiting, and by no other connection', async () => {
  const calls = [];
  const server = createServer((_, response) => calls.push({ response, signal: hangUpSignal(response) }));
  await once(server.listen(0, '127.0.0.1'), 'listening');
  defer(() => server.close().closeAllConnections());
  const [leaving, staying] = [0, 1].map(() => connect(server.address().port, '127.0.0.1').resume());
  const ask = async (socket) => {
    const index = calls.length;
    socket.write('GET / HTTP/1.1\r\nhost: x\r\n\r\n');
    return until('the request', () => calls[index]);
  };
  await once((await ask(leaving)).response.end(), 'close');
  const [second, other] = [await ask(leaving), await ask(staying)];
  assert.equal(second.signal.aborted, false);
  leaving.destroy();
  await once(second.signal, 'abort');
  assert.equal(other.signal.aborted, false);
  assert.equal(hangUpSignal(second.response).aborted, true);
});

test.run();
