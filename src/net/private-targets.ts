import { isIP } from 'node:net';
import { domainToASCII } from 'node:url';
import ipaddr from 'ipaddr.js';
import { MeshError } from '../base/errors.ts';
import { inRanges, withoutBrackets } from './ip.ts';

/** One entry of `security.allowed_private_targets`: whether it covers a host that resolved to `address`. */
export type PrivateTarget = (host: string, port: number, address: string) => boolean;

const canonicalName = (host: string): string => domainToASCII(host).replace(/\.$/, '');

/** Reads a range, or else an address or host name with an optional port. */
export function readPrivateTarget(text: string): PrivateTarget {
  const entry = text.trim();
  if (isIP(entry) || (isIP(entry.replace(/\/\d+$/, '')) && ipaddr.isValidCIDR(entry))) {
    return (_host, _port, address) => inRanges(address, [entry]);
  }
  const [, written = '', onlyPort] = /^(\[.+\]|[\p{L}\p{N}_.-]+)(?::([1-9]\d*))?$/u.exec(entry) ?? [];
  const literal = isIP(withoutBrackets(written)) ? withoutBrackets(written) : undefined;
  const name = canonicalName(written);
  // A URL would read 10.1 or 010.0.0.1 as some address, but hardly the one that was meant.
  if (!name || (!literal && isIP(name)) || Number(onlyPort) > 65535) {
    // A whole URL may have been pasted, with its secrets.
    const shown = JSON.stringify(entry.replace(/\?.*/s, '').replace(/[^/]*@/, ''));
    throw new MeshError(
      'bad_config',
      `security.allowed_private_targets: ${shown} is not a host name, host:port, address or range such as 10.0.0.0/8.`,
    );
  }
  return (host, port, address) =>
    (!onlyPort || Number(onlyPort) === port) && (literal ? inRanges(address, [literal]) : canonicalName(host) === name);
}
