import ipaddr from 'ipaddr.js';

export const withoutBrackets = (host: string): string => host.replace(/^\[(.*)\]$/, '$1');

/** An IPv4 caller on an IPv6 socket is matched as IPv4. */
export function inRanges(address: string, ranges: readonly string[]): boolean {
  if (!ipaddr.isValid(address)) return false;
  const ip = ipaddr.process(address);
  return ranges.some((range) => {
    const [base, bits] = range.includes('/') ? ipaddr.parseCIDR(range) : [ipaddr.process(range), undefined];
    return base.kind() === ip.kind() && ip.match(base, bits ?? (base.kind() === 'ipv4' ? 32 : 128));
  });
}

export function isLoopback(address: string): boolean {
  if (address === '127.0.0.1' || address === 'localhost') return true;
  return ipaddr.isValid(address) && ipaddr.process(address).range() === 'loopback';
}
