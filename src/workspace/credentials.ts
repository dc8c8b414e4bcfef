// Which untracked files stay home unless asked for.
import { readFileSync } from 'node:fs';
import { statOf } from './disk.ts';
import { ROUNDING_MS } from './listing.ts';
import { onDisk } from './paths.ts';

const NAMES = [
  /\.env(?:\.[^/]*)?|[^/]+\.env|\.dev\.vars/,
  /id_(?:rsa|dsa|ecdsa|ed25519)[^/.]*/,
  /[^/]+\.(?:pem|key|p8|p12|pfx|ppk|jks|keystore|kdbx|tfstate|tfstate\.backup|tfvars)/,
  /\.(?:netrc|npmrc|pypirc|pgpass|htpasswd|git-credentials|vault-token|s3cfg)|kubeconfig/,
  /\.?(?:credentials|secrets?)(?:\.(?:json|ya?ml|toml|ini|txt))?/,
  /(?:client_secret|service[-_]?account)[^/]*\.json/,
  /\.(?:ssh|aws|gnupg|kube)\/.*|\.docker\/config\.json/,
];
const CREDENTIAL = new RegExp(`(?:^|/)(?:${NAMES.map((name) => name.source).join('|')})$`, 'is');
const SAMPLE = /\.(?:example|sample|template|dist|pub)(?:\.\w+)?$/i;
/** Keys are often saved with no extension, or inside JSON. */
const MAY_HOLD_KEY = /(?:^|\/)\.?[^./]+$|\.(?:json|asc)$/;
const PRIVATE_KEY = /-----BEGIN [A-Z ]*PRIVATE KEY(?: BLOCK)?-----/;
const LARGEST_KEY = 16_384;

export const isNamedLikeCredential = (path: string): boolean => CREDENTIAL.test(path) && !SAMPLE.test(path);

/** A file whose ctime is still `clearedAt` is not read again. */
export function holdsPrivateKey(root: string, path: string, clearedAt = 0): boolean {
  if (!MAY_HOLD_KEY.test(path)) return false;
  const file = onDisk(root, path);
  const stat = statOf(file);
  if (!stat?.isFile() || stat.size > LARGEST_KEY || Math.abs(stat.ctimeMs - clearedAt) < ROUNDING_MS) return false;
  return PRIVATE_KEY.test(readFileSync(file, 'latin1'));
}

export const isCredential = (root: string, path: string): boolean =>
  isNamedLikeCredential(path) || holdsPrivateKey(root, path);
