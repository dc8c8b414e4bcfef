import assert from 'node:assert/strict';
import { generateKeyPairSync } from 'node:crypto';
import * as fc from 'fast-check';
import { extend, headOf, rotate, settle } from '../../src/mesh/members/rotation.ts';
import { seal, unseal } from '../../src/mesh/members/seal.ts';
import { publicKeyOf } from '../../src/mesh/members/signature.ts';
import { test } from '../support/suite.ts';

const identities = Array.from({ length: 5 }, () => {
  const { privateKey } = generateKeyPairSync('ed25519');
  return { key: publicKeyOf(privateKey), privateKey };
});
const [a, b, c, x, newcomer] = identities;
const keysOf = (...nodes) => nodes.map(({ key }) => key);
const first = { token: 'the-first-token-of-this-mesh', history: [] };
const signedOf = ({ history }) => history.map(({ signed }) => signed);
const hear = (identity, mine, theirs, proven = true) =>
  settle(identity, { token: mine.token, history: extend(mine, signedOf(theirs), proven) });

test('a sealed token opens with the one key that it was sealed to', () => {
  for (const to of identities) {
    const sealed = seal('a token', to.key);
    for (const reader of identities) assert.equal(unseal(sealed, reader), reader === to ? 'a token' : undefined);
  }
});

test('whatever is revoked wherever, those who stay end with one token that no one else ever held', async () => {
  const node = fc.nat(identities.length - 1);
  const steps = fc.array(fc.tuple(fc.constantFrom('revoke', 'tell', 'tell'), node, node), {
    minLength: 3,
    maxLength: 9,
  });
  const holds = (script) => {
    const holdings = identities.map(() => first);
    const everHeld = identities.map(() => new Set([first.token]));
    const hold = (index, holding) => {
      holdings[index] = holding;
      everHeld[index].add(holding?.token);
    };
    const membersAt = (index) => Object.keys(headOf(holdings[index].history)?.kept ?? everyone);
    const everyone = Object.fromEntries(identities.map(({ key }) => [key, '']));
    const issued = [];
    for (const [action, from, to] of script) {
      if (from === to || !holdings[from] || !holdings[to]) continue;
      if (action === 'tell') hold(to, hear(identities[to], holdings[to], holdings[from]));
      else {
        hold(from, rotate(identities[from], holdings[from], [identities[to].key], membersAt(from)));
        issued.push({ target: to, holding: holdings[from] });
      }
    }
    const staying = [...identities.keys()].filter((index) => issued.every(({ target }) => target !== index));
    const tell = (index, theirs) => hold(index, hear(identities[index], holdings[index], theirs));
    for (const index of staying)
      for (const { holding } of index % 2 ? issued : issued.toReversed()) tell(index, holding);
    for (const _round of [1, 2]) for (const from of staying) for (const to of staying) tell(to, holdings[from]);

    assert.ok(new Set(staying.map((index) => holdings[index].token)).size <= 1);
    for (const index of staying) {
      assert.deepEqual(membersAt(index).sort(), staying.map((kept) => identities[kept].key).sort());
      for (const { target } of issued) assert.ok(!everHeld[target].has(holdings[index].token));
    }
  };
  await fc.assert(fc.property(steps, holds), { seed: 3, numRuns: 25 });
});

test('of two rotations with equal lists the lower hash wins, and no third is made', () => {
  const [byA, byB] = [a, b].map((issuer) => rotate(issuer, first, [x.key], keysOf(a, b)));
  const winner = byA.history[0].id < byB.history[0].id ? byA : byB;
  for (const settled of [hear(a, byA, byB), hear(b, byB, byA)]) {
    assert.deepEqual([settled.token, settled.history.length], [winner.token, 2]);
  }
});

test('a node admitted after a rotation can issue the next, and one with only the old token cannot', () => {
  const rotated = rotate(a, first, [x.key], keysOf(a, b));
  const next = rotate(newcomer, rotated, [b.key], keysOf(a, newcomer));
  assert.equal(hear(a, rotated, next).token, next.token);
  const stale = rotate(newcomer, { ...rotated, token: first.token }, [b.key], keysOf(a, newcomer));
  assert.equal(hear(a, rotated, stale).token, rotated.token);
});

test('from a node that has proved nothing, only rotations under the token in force count', () => {
  const rotated = rotate(a, first, [x.key], keysOf(a, b, c));
  const twice = rotate(a, rotated, [c.key], keysOf(a, b));
  assert.equal(hear(b, first, twice, false).token, twice.token);
  assert.equal(hear(a, rotated, rotate(x, first, [b.key], keysOf(a, x)), false).token, rotated.token);
});

test('a rotation that was altered is ignored', () => {
  const [signed] = signedOf(rotate(a, first, [x.key], keysOf(a, b)));
  assert.deepEqual(extend(first, [{ ...signed, body: signed.body.replace(x.key, c.key) }], true), []);
  assert.deepEqual(extend(first, [{ ...signed, countersignature: signed.signature }], true), []);
});

test("a stranger's rotation with a huge list is refused before the list is checked", () => {
  const signed = { body: JSON.stringify({ revoked: Array(20_000).fill(0) }), signature: '', countersignature: '' };
  assert.throws(() => extend(first, [signed], false), { code: 'bad_request', message: /at most 16384 values/ });
});

test.run();
