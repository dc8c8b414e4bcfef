import { createPublicKey, type KeyObject, sign, verify } from 'node:crypto';
import * as z from 'zod';

export const keySchema = z.string().regex(/^[0-9a-f]{64}$/, 'expected a key');

/** JSON travels as the text that was signed, so a node can pass on fields that it does not know. */
export const signedSchema = z.object({ body: z.string(), signature: z.string() });
export type Signed = z.infer<typeof signedSchema>;

/** Part of what is signed, so that a signature made for one use fails for any other. */
type Purpose = 'record' | 'rotation';

/** The hex form of an Ed25519 key's public half. */
export function publicKeyOf(key: KeyObject): string {
  return Buffer.from(key.export({ format: 'jwk' }).x ?? '', 'base64url').toString('hex');
}

export function signatureOf(purpose: Purpose, body: string, privateKey: KeyObject): string {
  return sign(null, Buffer.from(`a2a-mesh ${purpose}\n${body}`), privateKey).toString('base64');
}

export function isSignedBy(purpose: Purpose, { body, signature }: Signed, key: string): boolean {
  const x = Buffer.from(key, 'hex').toString('base64url');
  const publicKey = createPublicKey({ format: 'jwk', key: { kty: 'OKP', crv: 'Ed25519', x } });
  return verify(null, Buffer.from(`a2a-mesh ${purpose}\n${body}`), publicKey, Buffer.from(signature, 'base64'));
}
