import assert from 'node:assert/strict';
import { mkdirSync, realpathSync, symlinkSync } from 'node:fs';
import { join } from 'node:path';
import * as fc from 'fast-check';
import { bubblewrapArguments } from '../../src/policy/bubblewrap.ts';
import { isWithin } from '../../src/policy/paths.ts';
import { routeTo } from '../../src/policy/sandbox-paths.ts';
import { sandboxRules } from '../../src/policy/sandbox-rules.ts';
import { seatbeltArguments } from '../../src/policy/seatbelt.ts';
import { tempDir, test } from '../support/suite.ts';

const NOTHING = {
  trust: 'sandboxed',
  secrets: [],
  writable: [],
  readable: [],
  allowedRoots: [],
  programs: [],
  mounts: [],
};

test('whatever is granted around a secret, it stays hidden and the slot inside it stays writable', async () => {
  const root = tempDir();
  const places = ['', 'u', 'u/.ssh', 'u/.ssh/bin', 'u/a', 'u/a/node', 'u/a/node/slots', 'u/a/node/slots/one', 'b'];
  const paths = places.map((place) => join(root, place));
  for (const path of paths) mkdirSync(path, { recursive: true });
  const [, userHome, ssh, sshBin, , node, slots, slot] = paths;
  const some = fc.subarray(['/', ...paths]);
  const property = fc.property(
    some,
    some,
    fc.constantFrom('sandboxed', 'workspace'),
    (allowedRoots, programs, trust) => {
      const rules = sandboxRules({
        ...NOTHING,
        trust,
        userHome,
        secrets: [node],
        writable: [slot],
        allowedRoots,
        programs,
      });
      const kindAt = (path) => rules.findLast((rule) => isWithin(path, rule.path)).kind;
      assert.deepEqual([ssh, sshBin, node, slots, slot].map(kindAt), ['hide', 'hide', 'hide', 'hide', 'write']);
    },
  );
  await fc.assert(property, { seed: 1, numRuns: 100 });
});

test("other people's homes are hidden, unless the agent has workspace trust or is given a place there", () => {
  const homes = realpathSync(process.platform === 'darwin' ? '/Users' : '/home');
  const kindOf = (confinement) =>
    sandboxRules({ ...NOTHING, userHome: tempDir(), ...confinement }).findLast(({ path }) => isWithin(homes, path))
      .kind;
  assert.deepEqual([{}, { trust: 'workspace' }, { allowedRoots: [homes] }].map(kindOf), ['hide', 'read', 'write']);
});

test('a route follows links as the kernel does, and a loop leads nowhere', () => {
  const root = tempDir();
  mkdirSync(join(root, 'a/b'), { recursive: true });
  symlinkSync('a/b', join(root, 'link'));
  symlinkSync('loop', join(root, 'loop'));
  assert.equal(routeTo(`${root}/link/../b`).real, realpathSync.native(`${root}/link/../b`));
  assert.equal(routeTo(join(root, 'loop')), undefined);
});

test('GPU devices are passed in unless sandbox.gpu is off, and no other device is', () => {
  const devices = (gpu) =>
    bubblewrapArguments({ rules: [], gpu }, ['nvidia0', 'nvidia-uvm', 'dri', 'kfd', 'sda', 'mem'], '/', {});
  const passed = (gpu) => [...new Set(devices(gpu).filter((word) => word.startsWith('/dev/')))];
  assert.deepEqual(passed(true), ['/dev/nvidia0', '/dev/nvidia-uvm', '/dev/dri', '/dev/kfd']);
  assert.deepEqual(passed(false), []);
});

test('the macOS profile denies a home before it allows the slot, and holds no path as text', () => {
  const userHome = tempDir();
  const slot = join(userHome, '") (allow default) ("');
  mkdirSync(slot);
  const [, profile, ...parameters] = seatbeltArguments({
    rules: sandboxRules({ ...NOTHING, userHome, writable: [slot] }),
  });
  const lineOf = (start, path) => {
    const name = parameters
      .find((each) => each.endsWith(`=${path}`))
      .slice(2)
      .split('=')[0];
    return profile.split('\n').findIndex((line) => line.startsWith(start) && line.includes(`"${name}"`));
  };
  const denied = lineOf('(deny file-read* file-write*', userHome);
  assert.ok(denied > 0 && denied < lineOf('(allow file-read* file-write*', slot));
  assert.doesNotMatch(profile, /allow default/);
});

test.run();
