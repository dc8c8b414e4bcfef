import assert from 'node:assert/strict';
import { once } from 'node:events';
import { existsSync, readdirSync } from 'node:fs';
import { connect } from 'node:net';
import { Duplex } from 'node:stream';
import { connect as connectTls } from 'node:tls';
import * as fc from 'fast-check';
import { loadIdentity } from '../../src/mesh/members/identity.ts';
import { bearerOf, Gate } from '../../src/net/gate.ts';
import { Listener } from '../../src/net/listener.ts';
import { Lobby } from '../../src/net/lobby.ts';
import { Router } from '../../src/net/router.ts';
import { OPERATOR_TOKEN, startNode } from '../support/nodes.ts';
import { defer, perFile, tempDir, test, until } from '../support/suite.ts';

const host = '127.0.0.1';
const RUNS = Number(process.env.FUZZ_RUNS ?? 80);
const get = (path, token = 'none') => `GET ${path} HTTP/1.1\r\nhost: ${host}\r\nauthorization: Bearer ${token}\r\n\r\n`;
const identity = perFile(() => loadIdentity(tempDir()));

/** A listener with a public route and one that needs the bearer `right`. `served` gets the path of each call. */
async function listen(allowedIps = []) {
  const served = [];
  const routes = [
    { method: 'GET', path: '/live', plane: 'public', handle: () => served.push('/live') },
    { method: 'GET', path: '/work', plane: 'mesh', handle: () => served.push('/work') },
  ];
  const gate = new Gate({ allowedIps, plaintextFrom: [], failedSignIns: 10 }, { mesh: (r) => bearerOf(r) === 'right' });
  const { certificate, clientCertificate } = await identity();
  const router = new Router(routes, gate, { error: ({ err }) => assert.ifError(err) });
  const listener = new Listener({ identity: certificate, certificate: clientCertificate, router });
  defer(() => listener.close());
  return { listener, served, port: await listener.listen(host, 0) };
}

/** `heard` grows with what comes back. */
function open(port, bytes = '', tls = false) {
  const socket = tls ? connectTls({ port, host, rejectUnauthorized: false }) : connect(port, host);
  defer(() => socket.destroy());
  socket.heard = '';
  socket.on('error', () => {}).on('data', (chunk) => (socket.heard += chunk));
  socket.write(bytes);
  return socket;
}
const closed = (socket) => new Promise((resolve) => socket.once('close', resolve));
const statusOf = (socket) => until('an answer', () => /^HTTP\/1.1 (\d+)/.exec(socket.heard)?.[1]);

test('a port that is in use is refused with the keys to change', async () => {
  const { listener, port } = await listen();
  await assert.rejects(listener.listen(host, port), { code: 'bad_config', message: /uses that port.*server\.port/ });
});

test('any bytes at the port end in a closed connection, and the next caller is served', async () => {
  const { port } = await listen();
  const hello = await new Promise((resolve) => {
    connectTls({ socket: new Duplex({ read() {}, write: resolve }), ALPNProtocols: ['a2a-mesh/1'] });
  });
  const upgrade = get('/work', 'right').replace('\r\n', '\r\nconnection: upgrade\r\nupgrade: websocket\r\n');
  const samples = fc.constantFrom(hello, Buffer.from(get('/live')), Buffer.from(upgrade));
  const edits = fc.array(fc.tuple(fc.nat(), fc.nat(255)), { maxLength: 3 });
  const holds = async (sample, changes, cut, tail) => {
    const bytes = Buffer.from(sample);
    for (const [at, byte] of changes) bytes[at % bytes.length] = byte;
    await closed(open(port, Buffer.concat([bytes.subarray(0, cut ?? undefined), tail])).end());
  };
  const property = fc.property(samples, edits, fc.option(fc.nat(60), { freq: 2 }), fc.uint8Array(), holds);
  await fc.assert(property, { seed: 7, numRuns: RUNS });
  for (const tls of [false, true]) assert.equal(await statusOf(open(port, get('/work', 'right'), tls)), '200');
});

test('a caller that resets its connection at once is still held to security.allowed_ips', async () => {
  const { port, served } = await listen(['192.0.2.1']);
  for (const tls of [false, true]) {
    const carrier = connect(port, host);
    const socket = tls ? connectTls({ socket: carrier, rejectUnauthorized: false }) : carrier;
    await once(
      socket.on('error', () => {}),
      tls ? 'secureConnect' : 'connect',
    );
    await new Promise((sent) => socket.write(get('/work', 'right'), sent));
    carrier.resetAndDestroy();
    assert.equal(await statusOf(open(port, get('/work', 'right'), tls)), '403');
  }
  assert.deepEqual(served, []);
});

test('a stranger who sends requests without waiting is hung up on, and a caller with a credential is not', async () => {
  const { port, served } = await listen();
  await closed(open(port, get('/live').repeat(500)));
  assert.equal(served.length, 2);
  const known = open(port, get('/work', 'right') + get('/live').repeat(50));
  await until('every answer', () => known.heard.split('200 OK').length === 52);
});

test('a full lobby drops the oldest connection of the address that has the most', () => {
  const [lobby, dropped] = [new Lobby(3), []];
  const enter = (remoteAddress, remotePort) => {
    const socket = { remoteAddress, remotePort, once: () => {}, destroy: () => dropped.push(remotePort) };
    lobby.enter(socket);
    return socket;
  };
  enter('192.0.2.1', 1);
  lobby.admit(enter('192.0.2.2', 2));
  for (const port of [3, 4, 5, 6]) enter('192.0.2.2', port);
  assert.deepEqual(dropped, [3, 4]);
});

test(
  'with few descriptors, idle and half-open connections push out neither new callers nor ones with a credential',
  async () => {
    const agents = { say: { mode: 'command', command: 'echo', trust: 'unrestricted' } };
    const node = await startNode('a', { agents }, { prefix: ['sh', '-c', 'ulimit -n 128; exec "$@"', 'sh'] });
    const ask = get('/a2a/peers', OPERATOR_TOKEN);
    const known = [open(node.port, ask), open(node.port, ask, true)];
    await Promise.all(known.map(statusOf));

    const halfOpen = ['', 'GET / HTTP/1.1\r\nhost:', '\x16\x03\x01\x02'];
    // These two would be kept for over a minute.
    const lasting = [get('/live'), `POST /a2a HTTP/1.1\r\nhost: ${host}\r\ncontent-length: 9\r\n\r\n{`];
    const openings = [...halfOpen, ...lasting, ...lasting];
    const flood = Array.from({ length: 300 }, (_, n) => open(node.port, openings[n % 7], n % 10 === 0));
    await until('the flood to be turned away', () => flood.filter(({ destroyed }) => !destroyed).length <= 32);
    assert.ok(readdirSync(`/proc/${node.pid}/fd`).length < 100);
    assert.equal(await statusOf(open(node.port, get('/live'), true)), '200');
    assert.equal((await node.run('say', 'still here')).reply.trim(), 'still here');
    assert.ok(known.every(({ destroyed }) => !destroyed));
  },
  { needs: { linux: existsSync('/proc/self/limits') } },
);

test.run();
