import { hash } from 'node:crypto';
import { existsSync } from 'node:fs';
import { join } from 'node:path';
import * as z from 'zod';
import { newToken } from '../../base/secrets.ts';
import * as value from '../../config/values.ts';
import { openStateFile, type StateFile } from '../../store/state-file.ts';
import { addressSchema } from './addresses.ts';
import { readRecord } from './record.ts';
import { epochOf, readRotation, signedRotationSchema } from './rotation.ts';
import { isSignedBy, signedSchema } from './signature.ts';

const FILE_NAME = 'mesh.json';
const FORMAT_VERSION = 1;
const ALTERED = 'it does not match its signature';

const storedMember = z.object({
  signed: signedSchema.refine((signed) => isSignedBy('record', signed, readRecord(signed).key), ALTERED),
  /** Its record came over loopback, so its loopback addresses may be this machine's. */
  nearby: z.boolean(),
  /** Where this node last reached it, and where others did. */
  worked: addressSchema.nullable(),
  hints: z.array(addressSchema),
});
export type StoredMember = z.infer<typeof storedMember>;

const storedInvite = z.object({ secretHash: z.string(), expires: z.number(), used: z.boolean() });
export type StoredInvite = z.infer<typeof storedInvite>;

const membership = z
  .object({
    /** A generated, joined or rotated token. Null while `mesh.token` is in force. */
    token: z
      .string()
      .refine((token) => value.token.safeParse(token).success, 'it is not a token')
      .nullable(),
    /** A hash of `mesh.token` at the last start, to notice when it changes. */
    configured: z.string().nullable(),
    rotations: z.array(
      signedRotationSchema.refine((signed) => isSignedBy('rotation', signed, readRotation(signed).issuer), ALTERED),
    ),
    /** In the order that their names were first seen. */
    members: z.array(storedMember),
    invites: z.array(storedInvite).default([]),
  })
  .refine(({ token, configured }) => token ?? configured, 'it holds no token');
type Membership = z.infer<typeof membership>;

const schema = membership.safeExtend({
  /** The mesh that a change of `mesh.token` last took this node out of. */
  former: membership.optional(),
});
export type MeshFile = StateFile<z.infer<typeof schema>>;

export const hashOf = (secret: string): string => hash('sha256', secret);

function newMembership(configuredToken: string | undefined): Membership {
  const [token, configured] = configuredToken ? [null, hashOf(configuredToken)] : [newToken(), null];
  return { token, configured, rotations: [], members: [], invites: [] };
}

/** A token that a rotation replaced still means that mesh. To start afresh with it would let revoked machines in. */
function isMeantBy(configuredToken: string | undefined, { token, configured, rotations }: Membership): boolean {
  if (!configuredToken) return token !== null;
  if (configured === hashOf(configuredToken) || token === configuredToken) return true;
  return token !== null && rotations.some((signed) => readRotation(signed).under === epochOf(configuredToken));
}

/** The members that a home last knew. It writes nothing. */
export function storedMembers(home: string): StoredMember[] {
  const path = join(home, FILE_NAME);
  return existsSync(path)
    ? openStateFile(path, FORMAT_VERSION, schema, () => newMembership(undefined)).data.members
    : [];
}

/** A changed `mesh.token` means another mesh. The change may be a slip, so changing it back undoes it. */
export function openMeshFile(home: string, configuredToken: string | undefined): MeshFile {
  const fresh = newMembership(configuredToken);
  const file: MeshFile = openStateFile(join(home, FILE_NAME), FORMAT_VERSION, schema, () => fresh);
  if (file.data.configured === fresh.configured) return file;

  const { former, ...current } = file.data;
  const meant = [current, former].find((held) => held && isMeantBy(configuredToken, held)) ?? fresh;
  const worthKeeping = current.members.length > 0 || current.rotations.length > 0;
  const other = [worthKeeping ? current : undefined, former].find((held) => held && held !== meant);
  file.data = { ...meant, configured: fresh.configured, former: other };
  file.write();
  return file;
}
