import assert from 'node:assert/strict';
import { bearerOf, Gate } from '../../src/net/gate.ts';
import { test } from '../support/suite.ts';

const isRight = (request) => bearerOf(request) === 'right';
const gateWith = (rules) =>
  new Gate(
    { allowedIps: [], plaintextFrom: [], failedSignIns: 10, ...rules },
    { mesh: isRight, operator: isRight, invite: isRight },
  );

function outcome(gate, plane, remoteAddress, transport, bearer = 'right') {
  const socket = transport === 'tls' ? { remoteAddress, encrypted: true } : { remoteAddress };
  try {
    gate.admit({ socket, headers: { authorization: `bearer ${bearer}` } }, plane);
    return 'ok';
  } catch (error) {
    return error.code;
  }
}

test('a right credential works only from where its plane allows', () => {
  const gate = gateWith({ plaintextFrom: ['192.0.2.0/28'] });
  const cases = [
    ['public', '198.51.100.1', 'plain', 'ok'],
    ['mesh', '198.51.100.1', 'tls', 'ok'],
    ['mesh', '198.51.100.1', 'plain', 'forbidden'],
    ['mesh', '::ffff:192.0.2.3', 'plain', 'ok'],
    ['mesh', '::1', 'plain', 'ok'],
    ['invite', '192.0.2.3', 'plain', 'forbidden'],
    ['operator', '192.0.2.3', 'tls', 'forbidden'],
    ['operator', '::ffff:127.0.0.1', 'plain', 'ok'],
    ['operator', undefined, 'plain', 'ok'],
    ['operator', undefined, 'tls', 'forbidden'],
  ];
  for (const [plane, address, transport, expected] of cases) {
    assert.equal(outcome(gate, plane, address, transport), expected, `${plane} from ${address} over ${transport}`);
  }
});

test('security.allowed_ips covers every plane, loopback included', () => {
  const gate = gateWith({ allowedIps: ['192.0.2.7', '2001:db8::/32'] });
  assert.deepEqual(
    ['192.0.2.7', '2001:db8::5', '192.0.2.8', '127.0.0.1'].map((address) => outcome(gate, 'public', address, 'tls')),
    ['ok', 'ok', 'forbidden', 'forbidden'],
  );
});

test('the eleventh failed sign-in is limited, for that address only, and a right credential never is', () => {
  const gate = gateWith({});
  const tries = Array.from({ length: 11 }, () => outcome(gate, 'mesh', '192.0.2.1', 'tls', 'wrong'));
  assert.deepEqual(tries, [...Array(10).fill('unauthorized'), 'rate_limited']);
  assert.equal(outcome(gate, 'mesh', '192.0.2.1', 'tls'), 'ok');
  assert.equal(outcome(gate, 'mesh', '192.0.2.2', 'tls', 'wrong'), 'unauthorized');
});

test.run();
