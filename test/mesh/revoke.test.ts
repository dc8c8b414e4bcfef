import assert from 'node:assert/strict';
import { test, until } from '../support/suite.ts';
import { linked, Network, namesAt, TOKEN } from './nodes.ts';

const never = new AbortController().signal;
const oneToken = (...nodes) => until('one token', () => new Set(nodes.map(({ mesh }) => mesh.token)).size === 1);
const refused = (node) => until('a refusal', () => node.health.list().some(({ code }) => code.startsWith('refused')));

test('a revoked node is dropped by all and stays out, though the old token is still in every config', async () => {
  const network = new Network();
  const [a, b, x] = await network.mesh(['a', 'b', 'x']);
  await x.stop();
  await until('x to be down', () => b.mesh.peers().some(({ healthy }) => !healthy));
  const waiting = assert.rejects(b.mesh.whenUp(x.key, never), { code: 'revoked' });
  assert.deepEqual(await a.mesh.revoke('x'), { revoked: 'x', unheard: [] });
  await waiting;
  const { token } = a.mesh;
  assert.notEqual(token, TOKEN);
  await b.stop();
  const [restarted, returned] = [await b.restart(), await x.restart()];
  await Promise.all([linked(a, restarted), refused(returned)]);
  assert.deepEqual([restarted.mesh.token, namesAt(a), namesAt(restarted)], [token, ['b'], ['a']]);
  await returned.mesh.leave();
  await assert.rejects(returned.mesh.join(a.mesh.invite([]).code), { code: 'revoked', message: /identity\.pem/ });
});

test('revoke takes a name or a key prefix, also of a node that left with the token, and nothing else', async () => {
  const [a, b] = await new Network().mesh(['a', 'b']);
  await assert.rejects(a.mesh.revoke('c'), { code: 'not_found', message: /The peers are: b\./ });
  await assert.rejects(a.mesh.revoke(''), { code: 'not_found' });
  await assert.rejects(a.mesh.revoke('a'), { code: 'bad_request', message: /leave/ });
  await b.mesh.leave();
  assert.equal((await a.mesh.revoke(b.key.slice(0, 8))).revoked, 'b');
  assert.notEqual(a.mesh.token, TOKEN);
});

test('a member that slept drops the new key under which the revoked machine reached it first', async () => {
  const network = new Network();
  const [a, sleeper, x] = await network.mesh(['a', 'sleeper', 'x']);
  await Promise.all([sleeper.stop(), x.stop()]);
  assert.deepEqual((await a.mesh.revoke('x')).unheard, ['sleeper']);
  network.partition('a');
  const woken = await sleeper.restart();
  const disguised = await network.start('disguised', { seeds: [woken.address] });
  await linked(woken, disguised);

  network.heal();
  await Promise.all([linked(a, woken), oneToken(a, woken)]);
  assert.deepEqual([namesAt(a), namesAt(woken), disguised.mesh.token], [['sleeper'], ['a'], TOKEN]);
});

test('a member that slept catches up through a node that joined after the rotation', async () => {
  const network = new Network();
  const [a, sleeper] = await network.mesh(['a', 'sleeper', 'x']);
  await sleeper.stop();
  await a.mesh.revoke('x');
  const newcomer = await network.start('newcomer', { token: a.mesh.token, seeds: [a.address] });
  await linked(a, newcomer);
  await a.stop();
  const woken = await sleeper.restart({ seeds: [newcomer.address] });
  await linked(woken, newcomer);
  assert.deepEqual([woken.mesh.token, namesAt(woken)], [a.mesh.token, ['a', 'newcomer']]);
});

test('two revocations made in a partition both hold after it heals', async () => {
  const network = new Network({});
  const [a, b, x, y] = await network.mesh(['a', 'b', 'x', 'y']);
  network.partition('a', 'y');
  const outcomes = await Promise.all([a.mesh.revoke('x'), b.mesh.revoke('y')]);
  assert.deepEqual([outcomes[0].unheard, outcomes[1].unheard], [['b'], ['a']]);
  assert.deepEqual([y.mesh.token, x.mesh.token], [a.mesh.token, b.mesh.token]);

  network.heal();
  await Promise.all([oneToken(a, b), linked(a, b)]);
  assert.deepEqual([namesAt(a), namesAt(b)], [['b'], ['a']]);
  assert.ok(![TOKEN, x.mesh.token, y.mesh.token].includes(a.mesh.token));
});

test.run();
