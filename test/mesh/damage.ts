// Seeded damage to sound values, for the tests that fuzz a link.
import * as fc from 'fast-check';

const RUNS = Number(process.env.FUZZ_RUNS ?? 50);
const odd = fc.constantFrom('', '__proto__', '\0', '\ud800', '../..', 'f'.repeat(64), -1, 0, 0.5, 2 ** 53 - 1, null);
// Never an address, which the node would dial.
const json = fc.jsonValue({ maxDepth: 2 }).filter((value) => !/:\d+"/.test(JSON.stringify(value)));
const junk = fc.oneof(odd, odd, json, fc.constant(undefined));

function pathsIn(value) {
  const inner = value && typeof value === 'object' ? Object.keys(value) : [];
  return [[], ...inner.flatMap((key) => pathsIn(value[key]).map((path) => [key, ...path]))];
}
function replaced(value, [key, ...rest], by) {
  if (key === undefined) return by;
  return Object.assign(Array.isArray(value) ? [] : {}, value, { [key]: replaced(value[key], rest, by) });
}
/** `sound` with one part replaced, so that the damage gets past the first check. */
export const damaged = (sound) =>
  fc.tuple(fc.constantFrom(...pathsIn(sound)), junk).map((how) => replaced(sound, ...how));

export const check = (arbitrary, holds, share = 1) =>
  fc.assert(fc.property(arbitrary, holds), { seed: 11, numRuns: RUNS * share, endOnFailure: true });
