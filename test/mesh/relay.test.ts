import assert from 'node:assert/strict';
import { randomBytes } from 'node:crypto';
import { buffer } from 'node:stream/consumers';
import { z } from 'zod';
import { test, until } from '../support/suite.ts';
import { linked, Network, peerOf } from './nodes.ts';

async function behindNat(names, wire = undefined) {
  const network = new Network(wire);
  network.canDial = (_, to) => to.startsWith('vm');
  return [network, ...(await network.mesh(names))];
}

test('two nodes behind NAT work through a third, which passes on only ciphertext', async () => {
  const [, , a, b] = await behindNat(['vm', 'a', 'b'], { captured: [] });
  assert.deepEqual([peerOf(a, b).via, peerOf(b, a).via, peerOf(a, b).url], ['vm', 'vm', null]);
  b.mesh.handleStream('mirror', z.object({}), (_, __, stream) => void stream.pipe(stream));
  const file = Buffer.concat([Buffer.from('private words'), randomBytes(9 * 2 ** 20)]);
  assert.ok((await buffer((await a.mesh.open(b.key, 'mirror', {})).end(file))).equals(file));
  const relayed = Buffer.concat([...a.relayed, ...b.relayed]);
  assert.ok(relayed.length > file.length && !relayed.includes('private words'));
});

test('a relayed pair moves to a direct link when one becomes possible', async () => {
  const [network, , a, b] = await behindNat(['vm', 'a', 'b']);
  network.canDial = (_, to) => to !== 'a';
  await until('a direct link', () => peerOf(a, b).via === null && peerOf(b, a).via === null, 40_000);
  await linked(a, b);
});

test('when the relay dies in mid-transfer, the transfer fails and the pair moves to another relay', async () => {
  const [, vm1, vm2, a, b] = await behindNat(['vm1', 'vm2', 'a', 'b']);
  const [used, spare] = peerOf(a, b).via === 'vm1' ? [vm1, vm2] : [vm2, vm1];
  b.mesh.handleStream('large', z.object({}), (_, __, stream) => void stream.end(Buffer.alloc(64 * 2 ** 20)));
  const stream = await a.mesh.open(b.key, 'large', {});
  const transfer = async () => {
    for await (const _ of stream) await used.stop();
  };
  await assert.rejects(transfer, { code: 'peer_down' });
  await linked(a, b);
  assert.equal(peerOf(a, b).via, spare.name);
});

test('more relayed connections than a link has places all get through, and leave the relayed link alone', async () => {
  const [, vm, a, b, c] = await behindNat(['vm', 'a', 'b', 'c']);
  a.mesh.on('down', () => assert.fail('a link closed'));
  const ask = async (from) => {
    const stream = await from.mesh.open(vm.key, 'mesh/relay', { to: b.key });
    await buffer(stream.end('not a handshake')).catch(() => {});
  };
  await Promise.all(Array.from({ length: 1200 }, (_, n) => ask(n % 2 ? a : c)));
  await linked(a, b, c);
  a.mesh.removeAllListeners('down');
});

test.run();
