import { createPrivateKey, KeyObject, webcrypto, X509Certificate } from 'node:crypto';
import { lstatSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import type { X509CertificateCreateSelfSignedParams } from '@peculiar/x509';
import { MeshError, messageOf } from '../../base/errors.ts';
import type { Certificate } from '../../net/listener.ts';
import { writeDurably } from '../../store/state-file.ts';
import { publicKeyOf } from './signature.ts';

export interface Identity {
  /** The Ed25519 public key, in hex. */
  key: string;
  privateKey: KeyObject;
  /** Shown to other nodes. */
  certificate: Certificate;
  /** Shown to other clients. It is P-256, since browsers do not take Ed25519. */
  clientCertificate: Certificate;
}

type Keys = X509CertificateCreateSelfSignedParams['keys'];

const ALGORITHMS = { ed25519: { name: 'Ed25519' }, ec: { name: 'ECDSA', namedCurve: 'P-256', hash: 'SHA-256' } };

/** A new private key and its self-signed certificate, as one PEM text. */
async function selfSigned(algorithm: webcrypto.Algorithm): Promise<string> {
  await import('reflect-metadata');
  const x509 = await import('@peculiar/x509');
  const keys = (await webcrypto.subtle.generateKey(algorithm, true, ['sign', 'verify'])) as Keys;
  const certificate = await x509.X509CertificateGenerator.createSelfSigned({
    name: 'CN=a2a-mesh',
    // It is trusted by its key, so no clock can make it invalid.
    notBefore: new Date('2000-01-01'),
    notAfter: new Date('9999-12-31'),
    signingAlgorithm: algorithm,
    keys,
    extensions: [
      new x509.SubjectAlternativeNameExtension([
        { type: 'dns', value: 'localhost' },
        { type: 'ip', value: '127.0.0.1' },
      ]),
    ],
  });
  return `${KeyObject.from(keys.privateKey).export({ type: 'pkcs8', format: 'pem' })}${certificate.toString('pem')}\n`;
}

async function loadCertificate(path: string, keyType: keyof typeof ALGORITHMS): Promise<Certificate> {
  // A link whose target is missing, as on a disk that is not mounted, is not a key that was never made.
  if (!lstatSync(path, { throwIfNoEntry: false })) writeDurably(path, await selfSigned(ALGORITHMS[keyType]));
  try {
    const pem = readFileSync(path, 'utf8');
    const certificate = new X509Certificate(pem);
    if (!certificate.checkPrivateKey(createPrivateKey(pem))) throw new Error('its key and certificate do not match');
    if (certificate.publicKey.asymmetricKeyType !== keyType) throw new Error(`its key is not of the type ${keyType}`);
    return { key: pem, cert: certificate.toString() };
  } catch (error) {
    throw new MeshError(
      'damaged_state',
      `Cannot read ${path}: ${messageOf(error)}. Restore it from a backup, or move it away to have a new key made.`,
    );
  }
}

/** Reads the node's keys from its home, and makes them on the first start. */
export async function loadIdentity(home: string): Promise<Identity> {
  const certificate = await loadCertificate(join(home, 'identity.pem'), 'ed25519');
  const clientCertificate = await loadCertificate(join(home, 'tls.pem'), 'ec');
  const privateKey = createPrivateKey(certificate.key);
  return { key: publicKeyOf(privateKey), privateKey, certificate, clientCertificate };
}
