import { createHmac, scrypt, timingSafeEqual } from 'node:crypto';
import type { Socket } from 'node:net';
import { TLSSocket } from 'node:tls';
import { publicKeyOf } from './signature.ts';

// 32 MiB and about 100 ms for each guess at a token, by a stranger who was dialled and kept the proof.
const SCRYPT_COST = { N: 2 ** 15, r: 8, p: 1, maxmem: 64 * 2 ** 20 };

export type Role = 'dialler' | 'listener';

/** What ties a proof to one TLS connection between two keys. */
export interface Session {
  exporter: Buffer;
  dialler: string;
  listener: string;
}

/** The key that the other end showed in the TLS handshake, if it is a node. */
export function peerKeyOf(socket: Socket): string | undefined {
  const publicKey = socket instanceof TLSSocket ? socket.getPeerX509Certificate()?.publicKey : undefined;
  return publicKey?.asymmetricKeyType === 'ed25519' ? publicKeyOf(publicKey) : undefined;
}

export function sessionOf(socket: TLSSocket, dialler: string, listener: string): Session {
  return { exporter: socket.exportKeyingMaterial(32, 'EXPORTER-a2a-mesh', Buffer.alloc(0)), dialler, listener };
}

export function sameBytes(given: Buffer, expected: Buffer): boolean {
  return given.length === expected.length && timingSafeEqual(given, expected);
}

/** Shows that a node holds one token without sending it. The slow key is made off the event loop. */
export class Prover {
  readonly ready: Promise<Buffer>;
  #key: Buffer | undefined;

  constructor(token: string) {
    this.ready = new Promise((resolve, reject) => {
      scrypt(token, 'a2a-mesh proof', 32, SCRYPT_COST, (error, key) => {
        this.#key = key;
        if (error) reject(error);
        else resolve(key);
      });
    });
  }

  async prove(session: Session, role: Role): Promise<string> {
    return proofBy(await this.ready, session, role);
  }

  /** False until the key is ready. A node that is refused in that moment dials again. */
  accepts(proof: string, session: Session, role: Role): boolean {
    return this.#key !== undefined && sameBytes(Buffer.from(proof), Buffer.from(proofBy(this.#key, session, role)));
  }
}

function proofBy(key: Buffer, { exporter, dialler, listener }: Session, role: Role): string {
  return createHmac('sha256', key).update(exporter).update(`${role} ${dialler} ${listener}`).digest('hex');
}
