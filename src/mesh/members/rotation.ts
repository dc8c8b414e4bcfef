// A rotation replaces the token and says who stays. A mesh's rotations form a history, parents first.
import { createPrivateKey, hash, type KeyObject } from 'node:crypto';
import * as z from 'zod';
import { parse } from '../../base/parse.ts';
import { newToken } from '../../base/secrets.ts';
import type { Identity } from './identity.ts';
import { jsonText } from './json-text.ts';
import { seal, unseal } from './seal.ts';
import { isSignedBy, keySchema, publicKeyOf, signatureOf, signedSchema } from './signature.ts';

const PKCS8_ED25519_PREFIX = Buffer.from('302e020100300506032b657004220420', 'hex');

/** The countersignature is by the key of the token that the issuer held. */
export const signedRotationSchema = signedSchema.extend({ countersignature: z.string() });
export type SignedRotation = z.infer<typeof signedRotationSchema>;

const bodySchema = z.object({
  issuer: keySchema,
  /** The epochs of the token that the issuer held, and of the new one. */
  under: keySchema,
  epoch: keySchema,
  follows: z.array(z.string()),
  /** Every key ever revoked. */
  revoked: z.array(keySchema),
  /** The new token, sealed to each key that stays. */
  kept: z.record(keySchema, z.string()),
});
const bodyText = jsonText(bodySchema);

export interface Rotation extends z.infer<typeof bodySchema> {
  id: string;
  signed: SignedRotation;
}

/** What one node holds. */
export interface Holding {
  token: string;
  history: Rotation[];
}

function keyOfToken(token: string): KeyObject {
  const seed = hash('sha256', `a2a-mesh epoch\n${token}`, 'buffer');
  return createPrivateKey({ format: 'der', type: 'pkcs8', key: Buffer.concat([PKCS8_ED25519_PREFIX, seed]) });
}

/** Names a token among members. It is cheap to guess against, so it never goes to a stranger. */
export function epochOf(token: string): string {
  return publicKeyOf(keyOfToken(token));
}

export function readRotation(signed: SignedRotation): Rotation {
  return { ...parse(bodyText, signed.body), id: hash('sha256', signed.body), signed };
}

function listsOf({ revoked, kept }: Rotation): string {
  return `${revoked.toSorted()} ${Object.keys(kept).sort()}`;
}

/** The rotations that none follows, lowest hash first. */
function tipsOf(history: Rotation[]): Rotation[] {
  const followed = new Set(history.flatMap(({ follows }) => follows));
  return history.filter(({ id }) => !followed.has(id)).sort((a, b) => (a.id < b.id ? -1 : 1));
}

/** Follows everything in the history, revokes `revoke` besides, and keeps what is left of `keep`. */
export function rotate(identity: Identity, { token, history }: Holding, revoke: string[], keep: string[]): Holding {
  const next = newToken();
  const revoked = new Set([...history.flatMap((rotation) => rotation.revoked), ...revoke]);
  const body = JSON.stringify({
    issuer: identity.key,
    under: epochOf(token),
    epoch: epochOf(next),
    follows: tipsOf(history).map(({ id }) => id),
    revoked: [...revoked],
    kept: Object.fromEntries(keep.filter((key) => !revoked.has(key)).map((key) => [key, seal(next, key)])),
  });
  const signature = signatureOf('rotation', body, identity.privateKey);
  const countersignature = signatureOf('rotation', body, keyOfToken(token));
  return { token: next, history: [...history, readRotation({ body, signature, countersignature })] };
}

/** Whether its issuer was in the mesh after each rotation that it follows: kept by it, or admitted since. */
function isSound(rotation: Rotation, history: Rotation[]): boolean {
  const { issuer, under, follows, revoked, kept, signed } = rotation;
  const parents = history.filter(({ id }) => follows.includes(id));
  const held = parents.find(({ epoch }) => epoch === under);
  return (
    parents.length === follows.length &&
    issuer in kept &&
    revoked.every((key) => !(key in kept)) &&
    parents.every((parent) => parent.revoked.every((key) => revoked.includes(key))) &&
    parents.every((parent) => issuer in parent.kept || (held && listsOf(held) === listsOf(parent))) &&
    isSignedBy('rotation', signed, issuer) &&
    isSignedBy('rotation', { body: signed.body, signature: signed.countersignature }, under)
  );
}

/**
 * The history with what is new and sound in `offered`. From a node that has not proved itself, only rotations that
 * descend from the token in force count: a revoked machine can still sign with an old one.
 */
export function extend({ token, history }: Holding, offered: SignedRotation[], proven: boolean): Rotation[] {
  const known = new Set(history.map(({ signed }) => signed.body));
  const descended = new Set(proven ? [] : [epochOf(token)]);
  const extended = [...history];
  for (const signed of offered) {
    if (known.has(signed.body)) continue;
    const rotation = readRotation(signed);
    if (!(proven || descended.has(rotation.under)) || !isSound(rotation, extended)) continue;
    descended.add(rotation.epoch);
    known.add(signed.body);
    extended.push(rotation);
  }
  return extended;
}

/** The rotation in force in a settled history. */
export function headOf(history: Rotation[]): Rotation | undefined {
  return tipsOf(history)[0];
}

/** Finds the token in force, joining rotations that disagree with a new one. Undefined when this node is out. */
export function settle(identity: Identity, holding: Holding): Holding | undefined {
  const [head, ...rivals] = tipsOf(holding.history);
  if (!head) return holding;
  if (rivals.some((rival) => listsOf(rival) !== listsOf(head))) {
    const keep = Object.keys(head.kept).filter((key) => rivals.every(({ kept }) => key in kept));
    return keep.includes(identity.key) ? rotate(identity, holding, [], keep) : undefined;
  }
  if (head.revoked.includes(identity.key)) return undefined;
  const token = head.epoch === epochOf(holding.token) ? holding.token : unseal(head.kept[identity.key] ?? '', identity);
  return token && epochOf(token) === head.epoch ? { token, history: holding.history } : undefined;
}
