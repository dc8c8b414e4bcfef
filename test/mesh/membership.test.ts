import assert from 'node:assert/strict';
import { once } from 'node:events';
import { mkdirSync, readFileSync, rmdirSync, writeFileSync } from 'node:fs';
import { request as plainRequest } from 'node:http';
import { request as tlsRequest } from 'node:https';
import { createServer as createTcpServer } from 'node:net';
import { join } from 'node:path';
import { text } from 'node:stream/consumers';
import { createServer } from 'node:tls';
import { sleptBetween } from '../../src/mesh/meeting/presence.ts';
import { loadIdentity } from '../../src/mesh/members/identity.ts';
import { readRecord, signRecord } from '../../src/mesh/members/record.ts';
import { defer, tempDir, test, until } from '../support/suite.ts';
import { linked, Network, namesAt, peerOf, TOKEN } from './nodes.ts';

const never = new AbortController().signal;

test('one seed is enough for all to meet, and each learns what the others offer', async () => {
  const [a, , , , e] = await new Network().mesh([...'abcde'], { labels: ['gpu'], load: () => ({ echo: 3 }) });
  assert.deepEqual(namesAt(e), [...'abcd']);
  await until('a round trip', () => peerOf(e, a).roundTripMs !== null);
  const { labels, agents, load, url, via, needsUpgrade } = peerOf(e, a);
  assert.deepEqual(
    [labels, agents[0].description, load, url, via, needsUpgrade],
    [['gpu'], 'the echo of a', { echo: 3 }, `https://${a.address}`, null, false],
  );
});

test('a member is on disk as soon as it can be seen, whether it was met or heard of', async () => {
  const network = new Network();
  const [a] = await network.mesh(['a', 'b']);
  const c = await network.start('c', { seeds: [a.address] });
  await until('c to know both', () => {
    const saved = readFileSync(join(c.home, 'mesh.json'), 'utf8');
    for (const { key, name } of c.mesh.peers()) assert.ok(saved.includes(key), `${name} is not saved`);
    return c.mesh.peers().length === 2;
  });
});

test('a list of peers that could not be saved is reported, and saved once the disk allows', async () => {
  const network = new Network();
  const a = await network.start('a');
  const obstacle = join(a.home, 'mesh.json.new');
  mkdirSync(obstacle);
  const b = await network.start('b', { seeds: [a.address] });
  await linked(a, b);
  await b.stop();
  const isReported = () => a.health.list().some(({ code }) => code === 'peers_unsaved');
  await until('the report', isReported);
  rmdirSync(obstacle);
  await until('the report to clear', () => !isReported());
  assert.ok(readFileSync(join(a.home, 'mesh.json'), 'utf8').includes(b.key));
});

test('a node with another token is never listed, and is told why its seed refuses it', async () => {
  const network = new Network();
  const a = await network.start('a');
  const stranger = await network.start('stranger', { token: 'the-token-of-another-mesh', seeds: [a.address] });
  const problem = await until('a problem', () => stranger.health.list()[0]);
  assert.match(problem.message, /refuses this node.*different tokens/);
  assert.deepEqual([namesAt(a), namesAt(stranger)], [[], []]);
});

test('a stranger that is dialled is sent a proof and nothing else, and sending the proof back gains nothing', async () => {
  const network = new Network();
  const identity = await loadIdentity(tempDir());
  const fields = { labels: [], addresses: [], agents: [], projects: [], version: '1', link: 1, left: false };
  const record = signRecord({ ...fields, key: identity.key, sequence: 1, name: 'stranger' }, identity);
  const conversations = [];
  const server = createServer({ ...identity.certificate, ALPNProtocols: ['a2a-mesh/1'] }, (socket) => {
    let heard = '';
    socket.on('error', () => {}).on('close', () => conversations.push(heard));
    socket.on('data', (chunk) => {
      heard += chunk;
      if (!heard.endsWith('{}')) return;
      const body = JSON.stringify({
        proof: /proof: (\w+)/.exec(heard)[1],
        generation: 0,
        introduction: { rotations: [], record },
      });
      socket.write(`HTTP/1.1 200 OK\r\ncontent-length: ${body.length}\r\n\r\n${body}`);
    });
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  defer(() => server.close());
  const a = await network.start('a', { seeds: [network.add('stranger', server.address().port)] });
  const heard = await until('a conversation', () => conversations[0]);
  assert.match(heard, /^POST \/a2a\/announce [^{]+\r\n\r\n\{\}$/);
  assert.ok(!heard.includes(TOKEN));
  assert.deepEqual(namesAt(a), []);
});

test('one port answers plain HTTP and ordinary TLS, and a bearer is no node', async () => {
  const a = await new Network().start('a');
  const announce = async (request, token) => {
    const headers = { authorization: `Bearer ${token}` };
    const ca = a.identity.clientCertificate.cert;
    const options = { host: '127.0.0.1', port: a.port, path: '/a2a/announce', method: 'POST', headers, ca };
    const [response] = await once(request(options).end('{}'), 'response');
    return JSON.parse(await text(response)).error.code;
  };
  for (const request of [plainRequest, tlsRequest]) {
    assert.equal(await announce(request, `${TOKEN.slice(0, -1)}x`), 'unauthorized');
    assert.equal(await announce(request, TOKEN), 'bad_request');
  }
});

test('a name stays with the first key seen with it, across restarts', async () => {
  const network = new Network();
  const [a, first] = await network.mesh(['a', 'twin']);
  const second = await network.start('twin', { seeds: [a.address] });
  await linked(a, first, second);
  await Promise.all([a, first, second].map(({ stop }) => stop()));
  const restarted = await a.restart();
  const shown = [first, second].map((twin) => [peerOf(restarted, twin).name, peerOf(restarted, twin).healthy]);
  assert.deepEqual(shown, [
    ['twin', false],
    [`twin-${second.key.slice(0, 6)}`, false],
  ]);
});

test('a node whose clock was set back still replaces its old record', async () => {
  const [a, b] = await new Network().mesh(['a', 'b']);
  await Promise.all([a.stop(), b.stop()]);
  const path = join(a.home, 'mesh.json');
  const state = JSON.parse(readFileSync(path, 'utf8'));
  const [member] = state.members;
  member.signed = signRecord({ ...readRecord(member.signed), sequence: Date.now() + 3_600_000 }, b.identity);
  writeFileSync(path, JSON.stringify(state));
  const restarted = await a.restart();
  await b.restart({ labels: ['new'] });
  await until('the new record', () => peerOf(restarted, b).labels.includes('new'));
});

test('a peer on another link version is listed as needing an upgrade, at both ends', async () => {
  const network = new Network();
  const a = await network.start('a');
  const b = await network.start('b', { seeds: [a.address], tuning: { linkVersion: 2 } });
  await until('both to know', () => peerOf(a, b)?.needsUpgrade && peerOf(b, a)?.needsUpgrade);
  assert.deepEqual([peerOf(a, b).healthy, peerOf(b, a).healthy], [false, false]);
});

test('a silent peer is down but keeps its link, so a call outlives a short partition', async () => {
  const network = new Network({});
  network.canDial = (from) => from === 'b';
  const [a, b] = await network.mesh(['a', 'b'], { tuning: { tickMs: 100 } });
  network.partition('a');
  const call = a.mesh.request(b.key, 'echo', { n: 1 });
  assert.deepEqual(await once(a.mesh, 'down'), [b.key]);
  assert.equal(peerOf(a, b).healthy, false);
  const up = a.mesh.whenUp(b.key, never);
  network.heal();
  await up;
  assert.deepEqual(await call, { n: 1 });
});

test('a link that stays silent is closed, and a new one is made when the network returns', async () => {
  const network = new Network({});
  const [a, b] = await network.mesh(['a', 'b'], { tuning: { tickMs: 25 } });
  network.partition('a');
  await assert.rejects(a.mesh.request(b.key, 'echo', {}), { code: 'peer_down', message: /silent/ });
  network.heal();
  await linked(a, b);
});

test('a node that was stalled does not take its peers for dead, and neither does one that slept while its links held', async () => {
  let asked = 0;
  const [a, b] = await new Network().mesh(['a', 'b'], { tuning: { tickMs: 50 }, load: () => ({ echo: asked++ }) });
  const downs = [];
  a.mesh.on('down', (key) => downs.push(key));
  Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 600);
  const { now } = Date;
  Date.now = () => now() + 60_000;
  defer(() => Object.assign(Date, { now }));
  const before = asked;
  await until('more pings than a doubted link may miss', () => asked > before + 10);
  await linked(a, b);
  assert.deepEqual(downs, []);
});

test('a long gap between ticks is a sleep only if the node did next to no work in it', () => {
  const slept = (wallMs, cpuMs) => sleptBetween({ wallMs: 0, cpuMs: 0 }, { wallMs, cpuMs });
  assert.deepEqual([slept(6000, 20), slept(3_600_000, 500)], [true, true]);
  assert.deepEqual([slept(4000, 0), slept(6000, 300), slept(60_000, 60_000)], [false, false, false]);
});

test('a peer that comes back on another port replaces the link that went silent', async () => {
  const network = new Network({});
  const [a, b] = await network.mesh(['a', 'b']);
  network.partition('b');
  await b.stop();
  const moved = await network.start('moved', { home: b.home });
  await linked(a, moved);
  assert.deepEqual(namesAt(a), ['moved']);
});

test('two nodes that dial each other at once keep one link, and then dial no more', async () => {
  const network = new Network({ delayMs: 20 });
  const [a, b] = await network.mesh(['a', 'b']);
  await Promise.all([a.stop(), b.stop()]);
  network.partition('a');
  const again = await Promise.all([a.restart({ seeds: [b.address] }), b.restart()]);
  network.heal();
  await linked(...again);
  await until('pings', () => peerOf(again[0], b).roundTripMs && peerOf(again[1], a).roundTripMs);
  const dials = network.dials.length;
  for (let call = 0; call < 25; call++) await again[0].mesh.request(b.key, 'echo', {});
  assert.equal(network.dials.length, dials);
});

test('of many addresses four are greeted at once, and those that never answer only delay the rest', async () => {
  const network = new Network();
  const greeted = [];
  const tarpit = createTcpServer((socket) => {
    socket.on('error', () => {}).once('data', () => greeted.push(performance.now()));
  });
  await once(tarpit.listen(0, '127.0.0.1'), 'listening');
  defer(() => tarpit.close());
  const { port } = tarpit.address();
  network.add('tarpit', port);
  const b = await network.start('b');
  const seeds = [...'12345'].map((digit) => `tarpit-${digit}.test:${port}`);
  const a = await network.start('a', { seeds: [...seeds, b.address] });
  await Promise.all([linked(a, b), until('every greeting', () => greeted.length >= 5)]);
  assert.ok(greeted[4] - network.dials[0].at > 1500, 'the fifth did not wait for a turn');
});

test('waiting for a peer ends with its signal, and at once for a key that is no member', async () => {
  const [a, b] = await new Network().mesh(['a', 'b']);
  await Promise.all([once(a.mesh, 'down'), b.stop()]);
  const controller = new AbortController();
  const waiting = a.mesh.whenUp(b.key, controller.signal);
  controller.abort();
  await assert.rejects(waiting, { name: 'AbortError' });
  await assert.rejects(a.mesh.whenUp(a.key, never), { code: 'revoked' });
});

test('with the mesh off a node has no routes and dials no seed', async () => {
  const network = new Network();
  const a = await network.start('a');
  const off = await network.start('off', { enabled: false, seeds: [a.address] });
  assert.deepEqual([off.mesh.routes, network.dials], [[], []]);
  assert.throws(() => off.mesh.invite([]), { code: 'bad_config' });
});

test.run();
