import { hkdfSync, type KeyObject, randomBytes } from 'node:crypto';
import nacl from 'tweetnacl';

const { keyLength, nonceLength } = nacl.secretbox;

/** Seals what the database must hold but not show, under a key that is derived from the node's own. */
export class Sealer {
  readonly #key: Uint8Array;

  constructor(nodeKey: KeyObject) {
    const secret = nodeKey.export({ type: 'pkcs8', format: 'der' });
    this.#key = new Uint8Array(hkdfSync('sha256', secret, '', 'a2a-mesh sealed state 1', keyLength));
  }

  seal(text: string): string {
    const nonce = randomBytes(nonceLength);
    return Buffer.concat([nonce, nacl.secretbox(Buffer.from(text), nonce, this.#key)]).toString('base64');
  }

  /** Gives nothing for what another key sealed. */
  open(sealed: string): string | undefined {
    const bytes = Buffer.from(sealed, 'base64');
    const text = nacl.secretbox.open(bytes.subarray(nonceLength), bytes.subarray(0, nonceLength), this.#key);
    return text ? Buffer.from(text).toString() : undefined;
  }
}
