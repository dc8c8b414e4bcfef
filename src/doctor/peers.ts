import { errnoOf, messageOf } from '../base/errors.ts';
import { notice, type Problem } from '../base/health.ts';
import { splitAddress } from '../mesh/members/addresses.ts';
import { storedMembers } from '../mesh/members/mesh-file.ts';
import { readRecord } from '../mesh/members/record.ts';
import { addressesOf } from '../mesh/members/roster.ts';
import type { Guard } from '../net/guard.ts';

const CONNECT_MS = 3000;
const FIX = 'Run `a2a-mesh up --detach` there, and let its port through its firewall.';

export interface Surroundings {
  home: string;
  seeds: string[];
  guard: Guard;
  /** The keys of the peers that have a link. Undefined when this node is down. */
  linked: string[] | undefined;
}

export const peerCode = (key: string): string => `peer:${key}`;

/** Why no connection can be made, if none can. It sends nothing. */
async function obstacleAt(address: string, guard: Guard): Promise<string | undefined> {
  const signal = AbortSignal.timeout(CONNECT_MS);
  try {
    return void (await guard.dialPeer(...splitAddress(address), signal)).destroy();
  } catch (error) {
    if (errnoOf(error) === 'ECONNREFUSED') return `${address} (nothing listens)`;
    return `${address} (${signal.aborted ? 'no answer' : messageOf(error)})`;
  }
}

/** Notices, since a laptop that is asleep is no fault. */
export async function checkPeers({ home, seeds, guard, linked }: Surroundings): Promise<Problem[]> {
  const peers = storedMembers(home).map(async (stored): Promise<Problem[]> => {
    const record = readRecord(stored.signed);
    const { key, name, left } = record;
    if (left || linked?.includes(key)) return [];
    const addresses = addressesOf({ ...stored, record, name });
    const obstacles = await Promise.all(addresses.map((address) => obstacleAt(address, guard)));
    const open = addresses[obstacles.indexOf(undefined)];
    if (open && !linked) return [];
    const message = open
      ? `${name} is down, though something answers at ${open}. Run \`a2a-mesh doctor\` there.`
      : `${name} cannot be reached at ${obstacles.join(', ') || 'any address'}. ${FIX} Behind NAT, it must dial this node.`;
    return [notice(peerCode(key), message)];
  });
  const sown = seeds.map(async (seed): Promise<Problem[]> => {
    const obstacle = await obstacleAt(seed, guard);
    return obstacle
      ? [notice(`seed:${seed}`, `The seed ${obstacle} cannot be reached. ${FIX} Or correct mesh.seeds.`)]
      : [];
  });
  return (await Promise.all([...peers, ...sown])).flat();
}
