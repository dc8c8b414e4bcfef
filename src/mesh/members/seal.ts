// Seals a token to a node's key. The Ed25519 key is used in its X25519 form (RFC 7748, section 4.1).
import { hash } from 'node:crypto';
import nacl from 'tweetnacl';
import type { Identity } from './identity.ts';

const PRIME = 2n ** 255n - 19n;
// Every box has a sender's key of its own, so the nonce never repeats under one key.
const NONCE = new Uint8Array(nacl.box.nonceLength);

function inverse(value: bigint): bigint {
  let result = 1n;
  for (const bit of (PRIME - 2n).toString(2)) result = (result * result * (bit === '1' ? value : 1n)) % PRIME;
  return result;
}

function boxKeyOf(key: string): Buffer {
  const y = BigInt.asUintN(255, BigInt(`0x${Buffer.from(key, 'hex').reverse().toString('hex')}`)) % PRIME;
  const u = ((1n + y) * inverse(PRIME + 1n - y)) % PRIME;
  return Buffer.from(u.toString(16).padStart(64, '0'), 'hex').reverse();
}

export function seal(token: string, key: string): string {
  const sender = nacl.box.keyPair();
  const box = nacl.box(Buffer.from(token), NONCE, boxKeyOf(key), sender.secretKey);
  return Buffer.concat([sender.publicKey, box]).toString('base64');
}

export function unseal(sealed: string, { privateKey }: Identity): string | undefined {
  const bytes = Buffer.from(sealed, 'base64');
  const { publicKeyLength, secretKeyLength } = nacl.box;
  if (bytes.length < publicKeyLength) return undefined;
  const seed = Buffer.from(privateKey.export({ format: 'jwk' }).d ?? '', 'base64url');
  const secretKey = hash('sha512', seed, 'buffer').subarray(0, secretKeyLength);
  const token = nacl.box.open(bytes.subarray(publicKeyLength), NONCE, bytes.subarray(0, publicKeyLength), secretKey);
  return token ? Buffer.from(token).toString() : undefined;
}
