import assert from 'node:assert/strict';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import * as fc from 'fast-check';
import { decodeInvite, encodeInvite } from '../../src/mesh/joining/invite-code.ts';
import { test, until } from '../support/suite.ts';
import { linked, Network, namesAt, peerOf, TOKEN } from './nodes.ts';

const alone = { token: undefined };
const codeOf = (node, ...addresses) => node.mesh.invite(addresses).code;
const hex = (length) =>
  fc.uint8Array({ minLength: length, maxLength: length }).map((b) => Buffer.from(b).toString('hex'));
const address = fc
  .tuple(fc.oneof(fc.ipV4(), fc.constantFrom('[fd00::1]', 'vm.example')), fc.integer({ min: 1, max: 65_535 }))
  .map((parts) => parts.join(':'));
const invites = fc.record({
  key: hex(32),
  secret: hex(16),
  addresses: fc.array(address, { minLength: 1, maxLength: 8 }),
});

test('a code gives back its invite, however it was wrapped, quoted or introduced', async () => {
  const breaks = fc.constantFrom(' ', '\r\n', '\n> ', '\u00a0', '\u200b', '\u00ad', ' \\\n\t');
  const around = fc.constantFrom(['', '\n'], ['“', '”.'], ['`', '`'], ['\ufeff$ a2a-mesh join ', '']);
  const holds = (invite, width, gap, [before, after]) => {
    const wrapped = encodeInvite(invite).replace(new RegExp(`.{${width}}`, 'g'), `$&${gap}`);
    assert.deepEqual(decodeInvite(before + wrapped + after), { ...invite });
  };
  await fc.assert(fc.property(invites, fc.integer({ min: 1, max: 80 }), breaks, around, holds), { seed: 4 });
});

test('a code with a right checksum is refused unless it holds one to eight addresses', async () => {
  const holds = (invite, addresses) =>
    assert.throws(() => decodeInvite(encodeInvite({ ...invite, addresses })), { code: 'bad_invite' });
  const junk = fc.array(fc.string({ unit: 'binary' }), { maxLength: 2 });
  await fc.assert(fc.property(invites, fc.oneof(junk, fc.array(address, { minLength: 9 })), holds), { seed: 6 });
});

test('a code with a character changed, or cut short, is refused', async () => {
  const holds = (invite, position, character) => {
    const code = encodeInvite(invite);
    const at = position % code.length;
    fc.pre(code[at] !== character);
    assert.throws(() => decodeInvite(code.slice(0, at) + character + code.slice(at + 1)), { code: 'bad_invite' });
    assert.throws(() => decodeInvite(code.slice(0, at)), { code: 'bad_invite' });
  };
  await fc.assert(fc.property(invites, fc.nat(), fc.constantFrom(...'AQgw09-_=é'), holds), { seed: 5, numRuns: 300 });
});

test("of two new nodes the joiner adopts the inviter's mesh; the code, its use and the mesh outlast restarts", async () => {
  const network = new Network();
  const [first, b] = [await network.start('a', alone), await network.start('b', alone)];
  const [{ token }, code] = [first.mesh, codeOf(first)];
  await first.stop();
  assert.ok(!readFileSync(join(first.home, 'mesh.json'), 'utf8').includes(decodeInvite(code).secret));
  const a = await first.restart();
  assert.deepEqual(await b.mesh.join(code), { peer: 'a', adopted: 'theirs' });
  assert.ok(peerOf(b, a).healthy);
  await Promise.all([a.stop(), b.stop()]);
  const again = [await a.restart(), await b.restart()];
  await linked(...again);
  for (const node of again) assert.equal(node.mesh.token, token);
  await assert.rejects(again[1].mesh.join(code), { code: 'bad_invite', message: /already been used/ });
});

test("a new inviter adopts the joiner's mesh, and all meet it at the address that worked", async () => {
  const network = new Network();
  network.canDial = (_, to) => to !== 'b';
  const [a, b] = await network.mesh(['a', 'b']);
  const vm = await network.start('vm', alone);
  const publicAddress = `localhost:${vm.port}`;
  const code = encodeInvite({ ...decodeInvite(codeOf(vm)), addresses: [publicAddress] });
  assert.deepEqual(await a.mesh.join(code), { peer: 'vm', adopted: 'ours' });
  assert.equal(vm.mesh.token, TOKEN);
  await linked(a, b, vm);
  await until('b to try that address', () =>
    network.dials.some(({ from, host }) => from === 'b' && host === 'localhost'),
  );
});

test("a code's address is still passed on after another one has worked", async () => {
  const network = new Network();
  const [a, vm] = [await network.start('a'), await network.start('vm')];
  await a.mesh.join(encodeInvite({ ...decodeInvite(codeOf(vm)), addresses: [`localhost:${vm.port}`] }));
  const ways = ['a vm 127.0.0.1', 'late a 127.0.0.1', 'late vm localhost'];
  network.canDial = (...way) => ways.includes(way.join(' '));
  await vm.stop();
  await linked(a, await vm.restart());
  const late = await network.start('late', { seeds: [a.address] });
  await until('a direct link', () => peerOf(late, vm)?.healthy && !peerOf(late, vm).via);
});

test('two meshes refuse to join and spend no code, and two nodes with one token simply link', async () => {
  const network = new Network();
  const [a, b] = [await network.start('a'), await network.start('b')];
  const other = await network.start('other', { token: 'the-token-of-another-mesh-entirely' });
  const code = codeOf(a);
  await assert.rejects(other.mesh.join(code), { code: 'conflict', message: /a2a-mesh leave/ });
  assert.deepEqual([namesAt(a), namesAt(other), a.mesh.token], [[], [], TOKEN]);
  assert.equal((await b.mesh.join(code)).peer, 'a');
});

test('a used, expired, unknown or own code is refused with the reason', async () => {
  const network = new Network();
  const [a, b, c] = await Promise.all(['a', 'b', 'c'].map((name) => network.start(name, alone)));
  const code = codeOf(a);
  await assert.rejects(a.mesh.join(code), { code: 'bad_invite', message: /made on this node/ });
  const outcomes = await Promise.allSettled([b.mesh.join(code), c.mesh.join(code)]);
  const refused = outcomes.filter(({ status }) => status === 'rejected');
  assert.equal(refused.length, 1);
  assert.match(refused[0].reason.message, /already been used/);

  const hasty = await network.start('hasty', { ...alone, tuning: { inviteMs: 0 } });
  await assert.rejects(b.mesh.join(codeOf(hasty)), { code: 'bad_invite', message: /expired/ });
  const withdrawn = codeOf(hasty);
  await hasty.mesh.leave();
  // The last of these is past the limit on failed sign-ins.
  for (let tries = 0; tries < 11; tries++) {
    await assert.rejects(b.mesh.join(withdrawn), { code: 'bad_invite', message: /has left its mesh/ });
  }
  assert.deepEqual(namesAt(hasty), []);
});

test('a join that cannot get through lists what it tried and the port to open, and spends no code', async () => {
  const network = new Network();
  const [a, b, wrong] = await Promise.all(['a', 'b', 'wrong'].map((name) => network.start(name, alone)));
  const code = codeOf(a, wrong.address);
  network.canDial = (_, to) => to !== 'a';
  const tried = `Tried ${wrong.address} (another node answers there), ${a.address} (no route). Open TCP port`;
  await assert.rejects(b.mesh.join(code), ({ message }) => message.includes(tried));
  network.canDial = () => true;
  assert.equal((await b.mesh.join(code)).peer, 'a');
  assert.throws(() => codeOf(a, 'not an address'), { code: 'bad_request' });
});

test('a node that leaves is forgotten, even by one that was away, and can join again', async () => {
  const [a, b, away] = await new Network().mesh(['a', 'b', 'away']);
  await away.stop();
  const removed = [];
  a.mesh.on('removed', (key) => removed.push(key));
  await b.mesh.leave();
  assert.deepEqual([removed, namesAt(a), namesAt(b)], [[b.key], ['away'], []]);
  const back = await away.restart();
  await until('the news', () => !back.mesh.isMember(b.key));

  await b.stop();
  const restarted = await b.restart();
  assert.notEqual(restarted.mesh.token, TOKEN);
  await restarted.mesh.join(codeOf(a));
  await linked(a, restarted, back);
});

test('the bytes on the wire during a join, a call and a rotation hold no token, secret, name or prompt', async () => {
  const network = new Network({ captured: [] });
  const [a, b] = await network.mesh(['first-machine', 'second-machine']);
  const joiner = await network.start('joining-machine', alone);
  const code = codeOf(a);
  await joiner.mesh.join(code);
  await joiner.mesh.request(a.key, 'echo', { prompt: 'a private prompt' });
  await a.mesh.revoke(b.name);
  const wire = Buffer.concat(network.wire.captured);
  assert.ok(wire.includes('a2a-mesh/1'), 'the capture holds the handshakes');
  for (const secret of [TOKEN, a.mesh.token, decodeInvite(code).secret, 'a private prompt', '-machine']) {
    assert.ok(!wire.includes(secret), secret);
  }
});

test.run();
