// The inviter's side of joining.
import { randomBytes } from 'node:crypto';
import type { IncomingMessage } from 'node:http';
import * as z from 'zod';
import { MeshError } from '../../base/errors.ts';
import { parse } from '../../base/parse.ts';
import type { Secrets } from '../../base/secrets.ts';
import * as value from '../../config/values.ts';
import { bearerOf } from '../../net/gate.ts';
import { readJson } from '../../net/http.ts';
import type { Route } from '../../net/router.ts';
import { GREETING_LIMITS } from '../meeting/connection.ts';
import { type Handshake, introductionSchema } from '../meeting/handshake.ts';
import { shortlist } from '../members/addresses.ts';
import type { Identity } from '../members/identity.ts';
import type { Keyring } from '../members/keyring.ts';
import { hashOf, type MeshFile, type StoredInvite } from '../members/mesh-file.ts';
import type { Roster } from '../members/roster.ts';
import { seal, unseal } from '../members/seal.ts';
import { encodeInvite, SECRET_BYTES } from './invite-code.ts';

export const JOIN_PATH = '/a2a/join';
const LIFETIME_MS = 600_000;
// Used and expired codes are remembered, so that their refusal can give the reason.
const REMEMBERED = 100;

/** A joiner with a mesh gives `proof` of its token, and the token itself only once it has been asked. */
const joinSchema = z.object({
  proof: z.string().optional(),
  sealed: z.string().optional(),
  introduction: introductionSchema,
});
export const welcomeSchema = z.discriminatedUnion('outcome', [
  z.object({ outcome: z.literal('send_token') }),
  z.object({ outcome: z.literal('joined'), sealed: z.string().optional(), introduction: introductionSchema }),
]);
export type Welcome = z.infer<typeof welcomeSchema>;

export interface JoinParts {
  identity: Identity;
  keyring: Keyring;
  roster: Roster;
  handshake: Handshake;
  secrets: Secrets;
}

/** A node with peers or a configured token never gives its mesh up by joining. */
export function hasMesh({ keyring, roster }: JoinParts): boolean {
  return keyring.isConfigured || roster.members.length > 0;
}

export function adoptSealed({ keyring, identity }: JoinParts, sealed: string): void {
  keyring.adopt(parse(value.token, unseal(sealed, identity) ?? '', 'bad_invite'));
}

export function refuseRevoked({ keyring }: JoinParts, key: string, machine: string): void {
  if (!keyring.isRevoked(key)) return;
  throw new MeshError(
    'revoked',
    `The ${machine} machine was revoked from this mesh. To come back as a new node, stop it and delete identity.pem in its home.`,
  );
}

/** Codes outlast a restart, which often comes between a join that failed and the next try. */
export class Invites {
  readonly route: Route = {
    method: 'POST',
    path: JOIN_PATH,
    plane: 'invite',
    handle: ({ request }) => this.#welcome(request),
  };

  constructor(
    private readonly parts: JoinParts,
    private readonly file: MeshFile,
    private readonly lifetimeMs = LIFETIME_MS,
  ) {}

  issue(extraAddresses: string[]): { code: string; expires_at: string } {
    const { identity, roster, secrets } = this.parts;
    const addresses = shortlist([...parse(z.array(value.address), extraAddresses), ...roster.own.record.addresses]);
    const secret = randomBytes(SECRET_BYTES).toString('hex');
    const expires = Date.now() + this.lifetimeMs;
    const code = encodeInvite({ key: identity.key, secret, addresses });
    secrets.add(code);
    this.#save([...this.file.data.invites, { secretHash: hashOf(secret), expires, used: false }]);
    return { code, expires_at: new Date(expires).toISOString() };
  }

  /** For when this node leaves: a code was meant for the mesh that it was made in. */
  withdrawAll(): void {
    this.#save([]);
  }

  find(request: IncomingMessage): StoredInvite | undefined {
    const given = hashOf(bearerOf(request));
    return this.file.data.invites.find(({ secretHash }) => secretHash === given);
  }

  #save(invites: StoredInvite[]): void {
    this.file.data.invites = invites.slice(-REMEMBERED);
    this.file.write();
  }

  async #welcome(request: IncomingMessage): Promise<Welcome> {
    const { keyring, handshake } = this.parts;
    const session = handshake.callerOf(request);
    const key = session.dialler;
    const { proof, sealed, introduction } = parse(joinSchema, await readJson(request, GREETING_LIMITS));
    await keyring.prover.ready;

    // Nothing is awaited from here on, so of two that race with one code only the first gets in.
    const invite = this.find(request);
    if (!invite || invite.used || Date.now() >= invite.expires) {
      const reason = invite?.used ? 'has already been used' : 'has expired';
      throw new MeshError('bad_invite', `This invite code ${reason}. Make a new one with \`a2a-mesh invite\`.`);
    }
    refuseRevoked(this.parts, key, 'joining');
    if (proof !== undefined && !keyring.prover.accepts(proof, session, 'dialler')) {
      if (hasMesh(this.parts)) {
        throw new MeshError(
          'conflict',
          'Both machines already have a mesh. Run `a2a-mesh leave` on the one that should give its own up, then join again.',
        );
      }
      if (sealed === undefined) return { outcome: 'send_token' };
      adoptSealed(this.parts, sealed);
    }
    invite.used = true;
    this.file.write();
    handshake.enrol(introduction, request.socket, key);
    const token = proof === undefined ? seal(keyring.token, key) : undefined;
    return { outcome: 'joined', sealed: token, introduction: handshake.introduceTo(key) };
  }
}
