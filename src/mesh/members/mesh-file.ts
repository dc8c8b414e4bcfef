import { createHash } from 'node:crypto';
import { existsSync } from 'node:fs';
import { join } from 'node:path';
import * as z from 'zod';
import { newToken } from '../../base/secrets.ts';
import { openStateFile, type StateFile } from '../../store/state-file.ts';
import { addressSchema } from './addresses.ts';
import { readRecord } from './record.ts';
import { readRotation, signedRotationSchema } from './rotation.ts';
import { signedSchema } from './signature.ts';

const FORMAT_VERSION = 1;

const storedMember = z.object({
  signed: signedSchema.refine(readRecord),
  /** Its record came over loopback, so its loopback addresses may be this machine's. */
  nearby: z.boolean(),
  /** Where this node last reached it, and where others did. */
  worked: addressSchema.nullable(),
  hints: z.array(addressSchema),
});
export type StoredMember = z.infer<typeof storedMember>;

const schema = z.object({
  /** A generated, joined or rotated token. Null while `mesh.token` is in force. */
  token: z.string().nullable(),
  /** A hash of `mesh.token` at the last start, to notice when it changes. */
  configured: z.string().nullable(),
  rotations: z.array(signedRotationSchema.refine(readRotation)),
  /** In the order that their names were first seen. */
  members: z.array(storedMember),
});
export type MeshFile = StateFile<z.infer<typeof schema>>;

/** The members that a home last knew. It writes nothing. */
export function storedMembers(home: string): StoredMember[] {
  const path = join(home, 'mesh.json');
  const none = { token: null, configured: null, rotations: [], members: [] };
  return existsSync(path) ? openStateFile(path, FORMAT_VERSION, schema, () => none).data.members : [];
}

/** A changed `mesh.token` means another mesh, so the old one's members are forgotten. */
export function openMeshFile(home: string, configuredToken: string | undefined): MeshFile {
  const configured = configuredToken ? createHash('sha256').update(configuredToken).digest('hex') : null;
  const fresh = (): MeshFile['data'] => ({
    token: configured ? null : newToken(),
    configured,
    rotations: [],
    members: [],
  });
  const file = openStateFile(join(home, 'mesh.json'), FORMAT_VERSION, schema, fresh);
  if (file.data.configured !== configured) {
    const sameMesh = configured ? file.data.token === configuredToken : file.data.token !== null;
    file.data = sameMesh ? { ...file.data, configured } : fresh();
    file.write();
  }
  return file;
}
