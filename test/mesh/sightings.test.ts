import assert from 'node:assert/strict';
import { Sightings } from '../../src/mesh/meeting/sightings.ts';
import { test } from '../support/suite.ts';

test('a host that makes up ports gets 16 sightings, and leaves room for its neighbours', () => {
  const sightings = new Sightings();
  for (let port = 1; port <= 1000; port++) sightings.add(`192.0.2.1:${port}`, 'made up');
  sightings.add('192.0.2.2:1', 'neighbour');
  assert.equal(sightings.current().length, 17);
  assert.deepEqual(sightings.current().at(-1), ['192.0.2.2:1', 'neighbour']);
});

test('a whole LAN gets 256 sightings, and one that is held can still be renewed', () => {
  const sightings = new Sightings();
  for (let n = 0; n < 1000; n++) sightings.add(`192.0.2.${n % 250}:${n + 1}`, 'old');
  sightings.add('192.0.2.0:1', 'new');
  assert.equal(sightings.current().length, 256);
  assert.deepEqual(sightings.current()[0], ['192.0.2.0:1', 'new']);
});

test.run();
