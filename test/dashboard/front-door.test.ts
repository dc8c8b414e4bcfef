import assert from 'node:assert/strict';
import { once } from 'node:events';
import { existsSync, readFileSync, writeFileSync } from 'node:fs';
import { createServer, request } from 'node:http';
import { join } from 'node:path';
import { text } from 'node:stream/consumers';
import { LIVES, SIGN_IN_ROUTE, SignIns } from '../../src/doors/operator/sign-ins.ts';
import { Gate } from '../../src/net/gate.ts';
import { launch, OPERATOR_TOKEN, startNode } from '../support/nodes.ts';
import { reservePort } from '../support/ports.ts';
import { defer, perFile, tempDir, test, until } from '../support/suite.ts';
import { card, inBrowser, newPage, press, sees } from './browser.ts';

async function ask(node, line, bearer, headers = {}) {
  const [method, path] = line.split(' ');
  const sent = request(node.url + path, { method, headers: { authorization: `Bearer ${bearer}`, ...headers } });
  const [response] = await once(sent.end(), 'response');
  return { status: response.statusCode, headers: response.headers, body: await text(response) };
}
const plain = perFile(() => startNode('a'));
const published = perFile(async () => {
  const port = await reservePort();
  return startNode('a', { server: { port, public_origins: [`https://desk.test:${port}`, 'https://desk.test'] } });
});
const newCode = async (node) => (await node.api('/api/sign-in-codes', {})).url.split('#code=')[1];

test('a code lasts two minutes, and a sign-in until it is idle, too old, or the operator token changes', () => {
  let [now, operatorToken] = [0, 'first'];
  const path = join(tempDir(), 'sign-ins.json');
  const load = () =>
    new SignIns(
      path,
      () => operatorToken,
      () => now,
    );
  const signIns = load();
  const code = signIns.issueCode();
  const [busy, idle] = [signIns.swap(signIns.issueCode()), signIns.swap(signIns.issueCode())];
  now = LIVES.code - 1;
  assert.ok(signIns.admits(code, SIGN_IN_ROUTE));
  now = LIVES.code;
  assert.ok(!signIns.admits(code, SIGN_IN_ROUTE));
  now = LIVES.idle - 1;
  assert.ok(signIns.renew(busy));
  now = LIVES.idle;
  assert.deepEqual([load().renew(busy), load().renew(idle)], [true, false]);
  assert.ok(!readFileSync(path, 'utf8').includes(busy));
  for (; now < LIVES.absolute; now += LIVES.idle / 2) assert.ok(signIns.renew(busy));
  assert.ok(!signIns.renew(busy));
  const fresh = signIns.swap(signIns.issueCode());
  operatorToken = 'second';
  assert.ok(!signIns.renew(fresh));
});

test('a code opens only the swap, once, and a sign-in cannot read tokens, make codes or change the mesh', async () => {
  const a = await plain();
  const code = await newCode(a);
  assert.equal((await ask(a, 'GET /api/search', code)).status, 401);
  const { token } = JSON.parse((await ask(a, 'POST /api/sign-in', code)).body);
  for (const bearer of [code, token]) assert.equal((await ask(a, 'POST /api/sign-in', bearer)).status, 401);
  assert.equal((await ask(a, 'GET /api/search', token)).status, 200);
  const closed = ['GET /api/tokens', 'GET /api/tokens/', 'POST /api/sign-in-codes', 'POST /api/join', 'POST /api/down'];
  for (const line of closed) assert.equal((await ask(a, line, token)).status, 403, line);
  assert.equal((await ask(a, 'POST /a2a', token)).status, 401);

  const feed = await fetch(`${a.url}/api/feed`, { headers: { authorization: `Bearer ${token}` } });
  await a.cli(['open', '--sign-out']);
  assert.match(await feed.text(), /^\{"nodes":/);
  assert.equal((await ask(a, 'GET /api/search', token)).status, 401);
  assert.match((await a.cli(['open', '--qr'])).stderr, /server\.public_origins/);
});

test('a right token is refused under a foreign Host or Origin, and no reply allows CORS or sets a cookie', async () => {
  const a = await published();
  const cases = [
    [{ origin: a.url }, 200],
    [{ host: 'localhost:9', origin: 'http://localhost:9' }, 200],
    [{ host: 'desk.test', origin: 'https://desk.test' }, 200],
    [{ origin: 'https://desk.test' }, 200],
    [{ host: 'desk.test', origin: 'http://desk.test' }, 403],
    [{ host: 'desk.test:8443' }, 403],
    [{ host: 'localhost.other.test' }, 403],
    [{ host: '127.0.0.1.other.test' }, 403],
    [{ origin: 'http://127.0.0.1:9' }, 403],
    [{ origin: 'null' }, 403],
  ];
  for (const [headers, expected] of cases) {
    for (const line of ['GET /', 'GET /api/status']) {
      const reply = await ask(a, line, OPERATOR_TOKEN, headers);
      assert.equal(reply.status, expected, `${line} ${JSON.stringify(headers)}`);
      assert.doesNotMatch(Object.keys(reply.headers).join(), /access-control|cookie/);
    }
  }
  assert.match((await ask(a, 'GET /', '')).headers['content-security-policy'], /^default-src 'none'; (?!.*unsafe)/);
});

test('from another machine, the operator plane needs both TLS and a public origin', () => {
  const rules = {
    allowedIps: [],
    plaintextFrom: ['192.0.2.1'],
    publicOrigins: ['https://desk.test'],
    failedSignIns: 9,
  };
  const gate = new Gate(rules, { operator: () => true, task: () => true });
  const admit = (plane, host, socket) => () => gate.admit({ socket, headers: { host } }, plane);
  const tls = { remoteAddress: '192.0.2.1', encrypted: true };
  assert.doesNotThrow(admit('operator', 'desk.test', tls));
  assert.throws(admit('operator', 'desk.test', { remoteAddress: '192.0.2.1' }), /Use https/);
  assert.throws(admit('operator', 'localhost', tls), /own machine/);
  assert.throws(admit('task', 'desk.test', tls), /own machine/);
  const relayed = { encrypted: true };
  assert.throws(admit('operator', 'desk.test', relayed), /own machine/);
});

test(
  "`open`'s link signs in once, leaves no code in the address and no cookie, and signing out ends it",
  async () => {
    const a = await plain();
    const link = (await a.cli(['open'])).stdout.trim();
    const page = await newPage();
    await page.goto(a.url);
    await sees(page, 'Sign in from your terminal');
    await page.goto(link);
    await card(page, 'Machines').waitFor();
    await page.reload();
    await card(page, 'Machines').waitFor();
    assert.deepEqual([page.url(), await page.context().cookies()], [`${a.url}/#/`, []]);
    const token = await page.evaluate('localStorage.getItem(localStorage.key(0))');
    assert.equal((await ask(a, 'GET /api/search', token)).status, 200);
    await press(page, 'Sign out');
    await sees(page, 'Sign in from your terminal');
    assert.equal((await ask(a, 'GET /api/search', token)).status, 401);
    await page.goto(link);
    await sees(page, 'That link has been used');
  },
  inBrowser,
);

test(
  'a phone signs in over TLS at a public origin, while another name and a page on another port get nothing',
  async () => {
    const a = await published();
    const page = await newPage({ ignoreHTTPSErrors: true });
    const { stdout, stderr } = await a.cli(['open', '--qr']);
    assert.match(stderr, /█{20}/);
    await page.goto(stdout.trim());
    await card(page, 'Machines').waitFor();
    assert.equal(new URL(page.url()).hostname, 'desk.test');
    assert.equal((await page.goto(`http://other.test:${a.port}/`)).status(), 403);

    const devServer = createServer((_, response) => response.end('A dev server')).listen(0, '127.0.0.1');
    defer(() => devServer.close().closeAllConnections());
    await once(devServer, 'listening');
    await page.goto(`http://127.0.0.1:${devServer.address().port}/`);
    const call = `fetch('${a.url}/api/tokens', { headers: { authorization: 'Bearer ${OPERATOR_TOKEN}' } })`;
    await assert.rejects(page.evaluate(call), /Failed to fetch/);
  },
  inBrowser,
);

test(
  "the link that open gives a browser, which ps shows, signs in only the node's user",
  async () => {
    const a = await plain();
    const [browser, seen] = [join(a.userHome, 'browser'), join(a.userHome, 'seen')];
    writeFileSync(browser, `#!/bin/sh\necho "$1" > ${seen}.new && mv ${seen}.new ${seen}\n`, { mode: 0o755 });
    const printed = (await a.cli(['open'], { env: { ...a.env, BROWSER: browser } })).stdout;
    await until('the browser', () => existsSync(seen));
    const codeIn = (link) => link.trim().split('#code=')[1];
    const asNobody = async (link) => {
      const call = `fetch('${a.url}${SIGN_IN_ROUTE}', { method: 'POST', headers: { authorization: 'Bearer ${codeIn(link)}' } })`;
      const script = `process.setuid(65534); ${call}.then(({ status }) => console.log(status))`;
      return Number((await launch([process.execPath, '-e', script]).done).stdout);
    };
    const launched = readFileSync(seen, 'utf8');
    assert.deepEqual([await asNobody(launched), await asNobody(printed)], [403, 200]);
    assert.equal((await ask(a, `POST ${SIGN_IN_ROUTE}`, codeIn(launched))).status, 200);
  },
  { needs: { 'root on Linux': process.platform === 'linux' && process.getuid() === 0 } },
);

test.run();
