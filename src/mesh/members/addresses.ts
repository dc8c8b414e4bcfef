import { isIPv6 } from 'node:net';
import { networkInterfaces } from 'node:os';
import * as z from 'zod';
import { readAddress } from '../../config/values.ts';
import { isLoopback, withoutBrackets } from '../../net/ip.ts';

export const MOST_ADDRESSES = 8;
const CONTAINER_INTERFACE = /^(docker|br-|virbr|veth|cni|podman|lxc|vmnet)/;

export const addressSchema = z
  .string()
  .max(260)
  .refine((address) => readAddress(address) === address, 'expected host:port');

export function joinAddress(host: string, port: number): string {
  return `${isIPv6(host) ? `[${host}]` : host}:${port}`;
}

export function splitAddress(address: string): [host: string, port: number] {
  const colon = address.lastIndexOf(':');
  return [withoutBrackets(address.slice(0, colon)), Number(address.slice(colon + 1))];
}

export function isLoopbackAddress(address: string): boolean {
  return isLoopback(splitAddress(address)[0]);
}

/** Where a node bound to `host` answers right now. Container bridges come last, as few peers can reach them. */
export function localHosts(host: string): string[] {
  if (host !== '0.0.0.0' && host !== '::') return [host];
  const hosts = Object.entries(networkInterfaces())
    .sort(([a], [b]) => Number(CONTAINER_INTERFACE.test(a)) - Number(CONTAINER_INTERFACE.test(b)))
    .flatMap(([, entries]) => entries ?? [])
    .filter((entry) => !entry.internal && (entry.family === 'IPv4' || (host === '::' && !entry.scopeid)))
    .map((entry) => entry.address);
  return hosts.length > 0 ? hosts : ['127.0.0.1'];
}

/** The first few of `addresses`, each once. */
export function shortlist(addresses: string[]): string[] {
  return [...new Set(addresses)].slice(0, MOST_ADDRESSES);
}
