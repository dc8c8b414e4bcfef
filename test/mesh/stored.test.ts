import assert from 'node:assert/strict';
import { readFileSync, rmSync, statSync, symlinkSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { loadIdentity } from '../../src/mesh/members/identity.ts';
import { openMeshFile } from '../../src/mesh/members/mesh-file.ts';
import { tempDir, test } from '../support/suite.ts';
import { Network, TOKEN } from './nodes.ts';

test('an identity is made once, is private, and is never replaced when damaged, of the wrong type or out of reach', async () => {
  const home = tempDir();
  const path = join(home, 'identity.pem');
  assert.equal((await loadIdentity(home)).key, (await loadIdentity(home)).key);
  assert.equal(statSync(path).mode & 0o777, 0o600);
  for (const content of ['', readFileSync(path, 'utf8').slice(0, 200), readFileSync(join(home, 'tls.pem'), 'utf8')]) {
    writeFileSync(path, content);
    await assert.rejects(loadIdentity(home), { code: 'damaged_state', message: /identity\.pem/ });
    assert.equal(readFileSync(path, 'utf8'), content);
  }
  rmSync(path);
  symlinkSync(join(home, 'not-mounted'), path);
  await assert.rejects(loadIdentity(home), { code: 'damaged_state' });
});

async function afterRevoking() {
  const [a, b, x] = await new Network().mesh(['a', 'b', 'x']);
  await a.mesh.revoke('x');
  await Promise.all([a, b, x].map(({ stop }) => stop()));
  return { home: a.home, rotated: a.mesh.token, b, x };
}

test('a damaged mesh.json is reported and left as it is', async () => {
  const { home, rotated, b, x } = await afterRevoking();
  const path = join(home, 'mesh.json');
  const sound = readFileSync(path, 'utf8');
  const changed = (changes) => JSON.stringify({ ...JSON.parse(sound), ...changes });
  const damage = [
    [sound.slice(0, 300), /JSON/],
    // An empty token would be matched by a request that has none.
    [sound.replace(rotated, ''), /token: it is not a token/],
    [changed({ token: null, configured: null }), /holds no token/],
    [sound.replace('\\"name\\":\\"b\\"', '\\"name\\":\\"c\\"'), /members\.0\.signed: it does not match its signature/],
    [sound.replace(x.key, b.key), /rotations\.0: it does not match its signature/],
    [changed({ version: 2 }), /newer a2a-mesh/],
  ];
  for (const [content, message] of damage) {
    writeFileSync(path, content);
    assert.throws(() => openMeshFile(home, TOKEN), { code: 'damaged_state', message });
    assert.equal(readFileSync(path, 'utf8'), content);
  }
});

test('a changed mesh.token starts a new mesh, and no way of changing it back undoes a revocation', async () => {
  const { home, rotated } = await afterRevoking();
  const [same, another] = [
    [rotated, 1, 1],
    [null, 0, 0],
  ];
  const starts = [
    [undefined, same],
    [TOKEN, same],
    [rotated, same],
    [TOKEN, same],
    [`${TOKEN}-mistyped`, another],
    [`${TOKEN}-mistyped-again`, another],
    [TOKEN, same],
  ];
  for (const [index, [configured, expected]] of starts.entries()) {
    const { token, members, rotations } = openMeshFile(home, configured).data;
    assert.deepEqual([token, members.length, rotations.length], expected, `start ${index}`);
  }
});

test.run();
