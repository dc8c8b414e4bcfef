import { hash } from 'node:crypto';
import * as z from 'zod';
import { MeshError } from '../../base/errors.ts';
import { addressSchema, MOST_ADDRESSES } from '../members/addresses.ts';

const PREFIX = 'mesh1_';
const KEY_BYTES = 32;
export const SECRET_BYTES = 16;
const CHECK_BYTES = 4;
const addressList = z.array(addressSchema).min(1).max(MOST_ADDRESSES);

/** The key and the secret are in hex. */
export interface Invite {
  key: string;
  secret: string;
  addresses: string[];
}

export function encodeInvite({ key, secret, addresses }: Invite): string {
  const content = Buffer.concat([Buffer.from(key + secret, 'hex'), Buffer.from(addresses.join(','))]);
  const check = hash('sha256', content, 'buffer').subarray(0, CHECK_BYTES);
  return PREFIX + Buffer.concat([check, content]).toString('base64url');
}

/** Ignores what a terminal, a mail or a chat may add: text before it, breaks, quote marks and invisible characters. */
export function decodeInvite(pasted: string): Invite {
  const kept = pasted.replace(/[^\w-]/g, '');
  if (!kept.includes(PREFIX)) {
    throw new MeshError('bad_invite', `An invite code starts with ${PREFIX}. Make one with \`a2a-mesh invite\`.`);
  }
  const code = kept.slice(kept.indexOf(PREFIX));
  const content = Buffer.from(code.slice(PREFIX.length), 'base64url').subarray(CHECK_BYTES);
  const invite = {
    key: content.toString('hex', 0, KEY_BYTES),
    secret: content.toString('hex', KEY_BYTES, KEY_BYTES + SECRET_BYTES),
    addresses: content.toString('utf8', KEY_BYTES + SECRET_BYTES).split(','),
  };
  if (encodeInvite(invite) === code && addressList.safeParse(invite.addresses).success) return invite;
  throw new MeshError('bad_invite', 'This invite code was altered or cut short. Copy the whole of it again.');
}
