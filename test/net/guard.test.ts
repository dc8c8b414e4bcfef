// No address in this file is ever dialled: the injected dialler notes it and connects to a server on loopback.
import assert from 'node:assert/strict';
import { randomBytes } from 'node:crypto';
import { once } from 'node:events';
import { writeFileSync } from 'node:fs';
import { createServer } from 'node:http';
import { connect, createServer as createTcpServer, Socket } from 'node:net';
import { join } from 'node:path';
import { buffer, text } from 'node:stream/consumers';
import { createServer as createTlsServer } from 'node:tls';
import * as fc from 'fast-check';
import { classOf } from '../../src/net/address-class.ts';
import { Guard } from '../../src/net/guard.ts';
import { defer, tempDir, test, until } from '../support/suite.ts';

const PUBLIC = '93.184.215.14';
const SIGNED = 'http://alice:SECRET@files.test/in.tgz?signature=SECRET';
const signal = new AbortController().signal;

async function setUp({ answer = (_request, response) => response.end('hello'), server, names, ...options } = {}) {
  const [dialled, open] = [[], new Set()];
  server ??= createServer(answer);
  server.on('connection', (socket) => open.add(socket.on('close', () => open.delete(socket))));
  await once(server.listen(0, '127.0.0.1'), 'listening');
  const guard = new Guard({
    allowedPrivateTargets: [],
    resolve: async (name) => names?.[name] ?? [PUBLIC],
    connect: (addresses, port) => {
      dialled.push(`${addresses} ${port}`);
      return connect(server.address().port, '127.0.0.1');
    },
    ...options,
  });
  defer(async () => {
    await guard.close();
    for (const socket of open) socket.destroy();
    server.close();
  });
  const get = async (url = SIGNED, more = {}) => text(await guard.download(url, { maxBytes: 1e7, signal, ...more }));
  return { guard, get, dialled, open };
}

function fileOf(content) {
  const file = join(tempDir(), 'out.tgz');
  writeFileSync(file, content);
  return file;
}

const fails = (promise, code, words) =>
  assert.rejects(promise, (error) => {
    assert.equal(error.code, code, error.stack);
    assert.match(error.message, words);
    assert.doesNotMatch(error.message, /SECRET|alice/);
    return true;
  });

const NEVER = {
  'cloud metadata': `169.254.169.254 169.254.170.2 168.63.129.16 100.100.100.200 192.0.0.192 [fd00:ec2::254]
    [fd20:ce::254] 2852039166 0xa9fea9fe 0251.0376.0251.0376 169.254.43518 169.254.169.254. [::ffff:169.254.169.254]
    [::a9fe:a9fe] [64:ff9b::a9fe:a9fe] [2002:a9fe:a9fe::] [2001:0:808:808::5601:5601] [2600::5efe:a83f:8110]`,
  unspecified: '0.0.0.0 0 0.1.2.3 [::] [::ffff:0:0]',
  multicast: '224.0.0.251 239.255.255.250 [ff02::fb]',
  broadcast: '255.255.255.255',
};
const UNLESS_LISTED = {
  loopback: `127.0.0.1 127.9.9.9 127.1 2130706433 0x7f.1 017700000001 ①②⑦.0.0.1 %31%32%37.0.0.1 [::1]
    [0:0:0:0:0:0:0:1] [::ffff:7f00:1] [::7f00:1] [::ffff:0:7f00:1] [64:ff9b::7f00:1] [2002:7f00:1::]`,
  private: `10.0.0.1 172.16.0.1 172.31.255.255 192.168.1.1 100.64.0.1 [fc00::1] [fd7a:115c:a1e0::1] [::ffff:10.0.0.1]
    [2600::5efe:10.0.0.1] [2600::200:5efe:192.168.0.1]`,
  'link-local': '169.254.1.1 [fe80::1]',
  reserved: '192.0.2.1 198.18.0.1 203.0.113.1 240.0.0.1 [2001:db8::1] [4000::1] [fec0::1] [100::1] [2002:808:808::]',
};
const rows = (table) => Object.entries(table).flatMap(([kind, all]) => all.split(/\s+/).map((host) => [kind, host]));

test('every refused class is refused in every spelling, by every call, with no connection', async () => {
  const { guard, get, dialled } = await setUp();
  const file = fileOf('x');
  for (const [kind, host] of rows({ ...NEVER, ...UNLESS_LISTED })) {
    const [url, words] = [`http://alice:SECRET@${host}/?s=SECRET`, new RegExp(`the ${kind} range`)];
    await fails(guard.check(url), 'url_refused', words);
    await fails(get(url), 'url_refused', words);
    await fails(guard.upload(url, file, signal), 'url_refused', words);
  }
  assert.deepEqual(dialled, []);
});

test('a public address passes the check with no connection', async () => {
  const { guard, dialled } = await setUp();
  for (const host of [PUBLIC, '172.32.0.1', '[2606:4700::1]', '[64:ff9b::808:808]', 'files.test:8443']) {
    await guard.check(`https://${host}/`);
  }
  assert.deepEqual(dialled, []);
});

test('listing everything, or dialling a peer, opens private addresses but never metadata or multicast', async () => {
  const names = { 'meta.test': ['10.0.0.1', '169.254.169.254'], 'zoned.test': ['fe80::a9fe:a9fe%eth0'] };
  const { guard, dialled } = await setUp({ allowedPrivateTargets: ['0.0.0.0/0', '::/0', 'meta.test'], names });
  for (const host of [...rows(NEVER).map((row) => row[1]), ...Object.keys(names)]) {
    await fails(guard.check(`http://${host}/`), 'url_refused', /never allowed/);
    await fails(guard.dialPeer(new URL(`http://${host}`).hostname, 80, signal), 'url_refused', /never allowed/);
  }
  assert.deepEqual(dialled, []);
  for (const [, host] of rows(UNLESS_LISTED)) await guard.check(`http://${host}/`);
});

test('an IPv4 address is never more public inside an IPv6 one', async () => {
  const property = fc.property(fc.ipV4(), (ip) => {
    for (const prefix of ['::ffff:', '64:ff9b::', '2600::5efe:']) assert.equal(classOf(prefix + ip), classOf(ip));
  });
  await fc.assert(property, { seed: 1, numRuns: 300 });
});

test('only http and https URLs whose name resolves pass', async () => {
  const { guard } = await setUp({ resolve: () => Promise.reject(new Error('no such name')) });
  for (const url of ['file:///etc/passwd', 'ftp://files.test/', 'alice:SECRET@files.test', '', 'http://[?SECRET']) {
    await fails(guard.check(url), 'url_refused', /http:\/\/ or https:\/\//);
  }
  await fails(guard.check(SIGNED), 'url_refused', /no such name/);
});

test('a listed target opens only what it names', async () => {
  const names = { 'nas.test': ['10.1.0.5'], 'nas.test.': ['10.1.0.5'], 'other.test': ['10.1.0.5'], v6: ['fd00::5'] };
  for (const [entry, allowed, refused] of [
    ['NAS.test', ['nas.test', 'nas.test.:9000'], ['other.test', '10.1.0.5']],
    ['nas.test:9000', ['nas.test:9000'], ['nas.test', 'other.test:9000']],
    ['nas.test:80', ['nas.test'], ['nas.test:443']],
    ['10.1.0.5', ['10.1.0.5:1', 'other.test', '[::ffff:10.1.0.5]'], ['10.1.0.6']],
    ['10.1.0.5:9000', ['10.1.0.5:9000', 'nas.test:9000'], ['10.1.0.5']],
    [' 10.1.0.9/16 ', ['10.1.255.1', 'nas.test'], ['10.2.0.1', 'v6']],
    ['fd00::/8', ['v6'], ['[fc00::1]', 'nas.test']],
    ['::1', ['[::1]:5'], ['127.0.0.1']],
    ['[fd00::5]:9000', ['v6:9000'], ['v6']],
  ]) {
    const { guard } = await setUp({ allowedPrivateTargets: [entry], names });
    for (const host of allowed) await guard.check(`http://${host}/`);
    for (const host of refused) await fails(guard.check(`http://${host}/`), 'url_refused', /allowed_private_targets/);
  }
});

test('a bad entry in the list is a config error that names the key', async () => {
  for (const entry of ['', '*', 'a b', '10.0.0.0/33', '10/8', '10.1', '1.2.3.256', 'nas:99999', '[nas]', SIGNED]) {
    await fails(async () => new Guard({ allowedPrivateTargets: [entry] }), 'bad_config', /security\.allowed_private_t/);
  }
});

test('a name that mixes public and private answers, or changes its answer after the check, is refused', async () => {
  const names = { 'mixed.test': [PUBLIC, '10.0.0.1'] };
  const { guard, get, dialled } = await setUp({ names });
  await fails(get('http://mixed.test/'), 'url_refused', /resolves to 10\.0\.0\.1/);
  await guard.check(SIGNED);
  assert.equal(await get(), 'hello');
  names['files.test'] = ['127.0.0.1'];
  await fails(get(), 'url_refused', /loopback/);
  assert.deepEqual(dialled, [`${PUBLIC} 80`]);
});

test('a download resolves once, dials that answer, and sends the original Host, query and login', async () => {
  const answers = [[PUBLIC], ['127.0.0.1']];
  const { get, dialled, open } = await setUp({
    resolve: async () => answers.shift(),
    answer: ({ url, headers }, response) => response.end(`${headers.host} ${url} ${headers.authorization}`),
  });
  assert.equal(await get(), `files.test /in.tgz?signature=SECRET Basic ${btoa('alice:SECRET')}`);
  assert.deepEqual(dialled, [`${PUBLIC} 80`]);
  await until('the connection to close', () => open.size === 0);
});

test('https names the original host in its handshake, and a failed handshake fails the download', async () => {
  const named = [];
  const server = createTlsServer({
    SNICallback: (name, done) => done(new Error(`no certificate ${named.push(name)}`)),
  });
  const { get, dialled } = await setUp({ server });
  await fails(get('https://files.test/?SECRET'), 'download_failed', /https:\/\/files\.test/);
  assert.deepEqual([named, dialled], [['files.test'], [`${PUBLIC} 443`]]);
});

test('https offers only HTTP/1.1, even to a server that prefers HTTP/2', async () => {
  const offered = [];
  const server = createTlsServer({ ALPNCallback: ({ protocols }) => void offered.push(...protocols) });
  await fails((await setUp({ server })).get('https://files.test/'), 'download_failed', /files\.test/);
  assert.deepEqual(offered, ['http/1.1']);
});

test('a redirect is not followed, and it fails the transfer as an error status does', async () => {
  for (const status of [301, 302, 307, 308, 403, 500]) {
    const answer = (_request, response) => response.writeHead(status, { location: '/next?SECRET' }).end('SECRET');
    const { guard, get, dialled } = await setUp({ answer });
    const words = new RegExp(`answered ${status}${status < 400 ? '.*redirects' : ''}`);
    await fails(get(), 'download_failed', words);
    await fails(guard.upload(SIGNED, fileOf('x'), signal), 'upload_failed', words);
    assert.equal(dialled.length, 2);
  }
});

test('a download past the limit is refused, whether or not its length is declared', async () => {
  const declared = await setUp({ answer: (_, response) => response.setHeader('content-length', 1e12).flushHeaders() });
  await fails(declared.get(), 'too_large', /limits\.workspace_size/);
  const { get, open } = await setUp({ answer: (_, response) => response.write('1234', () => response.end('5')) });
  assert.equal(await get(SIGNED, { maxBytes: 5 }), '12345');
  await fails(get(SIGNED, { maxBytes: 4 }), 'too_large', /limits\.workspace_size/);
  await until('the connections to close', () => open.size + declared.open.size === 0);
});

test('a download that is cut short fails', async () => {
  const answer = (_, response) => response.setHeader('content-length', 9).write('half', () => response.destroy());
  await fails((await setUp({ answer })).get(), 'download_failed', /files\.test\/in\.tgz/);
});

function drip(_request, response, bytes = 1, times = 10_000) {
  const timer = setInterval(() => (times-- > 0 ? response.write(Buffer.alloc(bytes)) : response.end()), 20);
  response.on('close', () => clearInterval(timer));
}

test('silence at any stage, or a slow drip, fails the transfer', async () => {
  const silent = [{ resolve: () => new Promise(() => {}) }, { connect: () => new Socket() }, { answer: () => {} }];
  for (const options of [...silent, { answer: drip }]) {
    await fails((await setUp({ ...options, stallMs: 150 })).get(), 'download_failed', /stalled/);
  }
  const { guard, get } = await setUp({ server: createTlsServer({ SNICallback: () => {} }), stallMs: 150 });
  await fails(get('https://files.test/'), 'download_failed', /stalled/);
  await fails(guard.upload('https://files.test/', fileOf('x'), signal), 'upload_failed', /stalled/);
});

test('a transfer that keeps moving may take longer than the stall limit', async () => {
  const { get } = await setUp({ answer: (request, response) => drip(request, response, 40_000, 125), stallMs: 2000 });
  assert.equal((await get()).length, 40_000 * 125);
});

test('an upload is a PUT of the whole file with its length and no content type', async () => {
  const content = randomBytes(3_000_000);
  let seen;
  const { guard } = await setUp({
    answer: async (request, response) => {
      const { method, headers } = request;
      seen = [method, headers['content-length'], headers['content-type'], content.equals(await buffer(request))];
      response.writeHead(204).end();
    },
  });
  await guard.upload(SIGNED, fileOf(content), signal);
  assert.deepEqual(seen, ['PUT', '3000000', undefined, true]);
});

test('an upload fails if the server says yes without taking the file', async () => {
  const server = createTcpServer((socket) =>
    socket.once('readable', () => socket.write('HTTP/1.1 200 OK\r\ncontent-length: 0\r\n\r\n')),
  );
  const { guard } = await setUp({ server });
  await fails(guard.upload(SIGNED, fileOf(Buffer.alloc(64 << 20)), signal), 'upload_failed', /whole file/);
});

test('a cancel, a dropped stream or closing the guard ends the connection', async () => {
  const { guard, get, open } = await setUp({ answer: drip });
  const cancel = new AbortController();
  const start = (signal) => guard.download(SIGNED, { maxBytes: 1e6, signal });
  const [cancelled, dropped, closed] = [await start(cancel.signal), await start(signal), await start(signal)];
  cancel.abort(new Error('changed my mind'));
  dropped.destroy();
  await until('two connections to close', () => open.size === 1);
  await assert.rejects(text(cancelled), /changed my mind/);
  await guard.close();
  await fails(text(closed), 'node_stopped', /stopped/);
  await fails(get(), 'node_stopped', /stopped/);
  await until('the last connection to close', () => open.size === 0);
});

test('a peer may be private, and its socket outlives the signal of the attempt', async () => {
  const { guard, dialled } = await setUp({ names: { desktop: ['100.64.0.7', '192.168.1.7'] } });
  for (const host of ['desktop', '[::1]']) {
    const attempt = new AbortController();
    const socket = await guard.dialPeer(host, 18010, attempt.signal);
    attempt.abort();
    socket.write('GET / HTTP/1.0\r\n\r\n');
    assert.match(await text(socket), /hello$/);
  }
  assert.deepEqual(dialled, ['100.64.0.7,192.168.1.7 18010', '::1 18010']);
});

test('retries of a name whose lookup hangs share that one lookup, and a later try asks again', async () => {
  const answers = [];
  const { guard } = await setUp({ resolve: () => new Promise((answer) => answers.push(answer)) });
  const checks = [1, 2, 3].map(() => guard.check('http://slow.test/'));
  assert.equal(answers.length, 1);
  answers[0]([PUBLIC]);
  await Promise.all(checks);
  const later = guard.check('http://slow.test/');
  answers[1](['10.0.0.1']);
  await fails(later, 'url_refused', /private/);
});

test('giving up on a peer that does not answer destroys the socket', async () => {
  const socket = new Socket();
  const { guard } = await setUp({ connect: () => socket });
  await assert.rejects(guard.dialPeer('10.0.0.1', 18010, AbortSignal.timeout(20)), { name: 'TimeoutError' });
  assert.ok(socket.destroyed);
});

test.run();
