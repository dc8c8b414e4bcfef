// What kind of place an IP address is, in any of its spellings.
import ipaddr from 'ipaddr.js';
import { inRanges } from './ip.ts';

/** From the most dangerous to the least: an address in several classes gets the first. */
const CLASSES = [
  'cloud metadata',
  'unspecified',
  'multicast',
  'broadcast',
  'loopback',
  'link-local',
  'private',
  'reserved',
  'public',
] as const;
export type AddressClass = (typeof CLASSES)[number];

/** Services that hand a machine's credentials to whoever asks. Several lie inside ranges that peers may use. */
const METADATA = [
  '169.254.169.0/24', // Most clouds
  '169.254.170.0/24', // AWS containers
  'fd00:ec2::/64', // AWS
  'fd20:ce::254', // Google
  '168.63.129.16', // Azure
  '100.100.100.200', // Alibaba
  '169.254.0.23', // Tencent
  '192.0.0.192', // Oracle
  'fd00:c1::a9fe:a9fe',
  '169.254.42.42', // Scaleway
  'fd00:42::42',
  'fd00:a9fe:a9fe::1', // Linode
  'fe80::a9fe:a9fe', // OpenStack
];

const CLASS_OF_RANGE: Record<string, AddressClass> = {
  unspecified: 'unspecified',
  multicast: 'multicast',
  broadcast: 'broadcast',
  loopback: 'loopback',
  linkLocal: 'link-local',
  private: 'private',
  carrierGradeNat: 'private',
  uniqueLocal: 'private',
  unicast: 'public',
};

export function classOf(address: string): AddressClass {
  const ip = ipaddr.process(address);
  const classes = [ownClass(ip), ...(ip instanceof ipaddr.IPv6 ? carriedIPv4(ip).map(ownClass) : [])];
  return CLASSES.find((kind) => classes.includes(kind)) ?? 'reserved';
}

/** No policy and no config opens these. */
export function isNeverDialled(kind: AddressClass): boolean {
  return CLASSES.indexOf(kind) < CLASSES.indexOf('loopback');
}

function ownClass(ip: ipaddr.IPv4 | ipaddr.IPv6): AddressClass {
  const address = ip.toString();
  if (inRanges(address, METADATA)) return 'cloud metadata';
  // On an IPv6-only network every IPv4 site resolves to this NAT64 prefix, so the address inside decides.
  if (inRanges(address, ['64:ff9b::/96'])) return 'public';
  const kind = CLASS_OF_RANGE[ip.range()] ?? 'reserved';
  // ipaddr.js also calls the unassigned parts of IPv6 unicast.
  return kind === 'public' && !inRanges(address, ['0.0.0.0/0', '2000::/3']) ? 'reserved' : kind;
}

/** The IPv4 addresses that a tunnel or a translator would deliver `ip` to. */
function carriedIPv4(ip: ipaddr.IPv6): ipaddr.IPv4[] {
  const bytes = ip.toByteArray();
  const at = (start: number, mask = 0) => new ipaddr.IPv4(bytes.slice(start, start + 4).map((byte) => byte ^ mask));
  const range = ip.range();
  if (range === '6to4') return [at(2)];
  if (range === 'teredo') return [at(4), at(12, 0xff)];
  const isatap = ((ip.parts[4] ?? 0) & ~0x0300) === 0 && ip.parts[5] === 0x5efe;
  const compatible = range === 'unicast' && inRanges(ip.toString(), ['::/96']);
  return isatap || compatible || range === 'rfc6052' || range === 'rfc6145' ? [at(12)] : [];
}
