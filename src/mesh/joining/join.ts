// The joiner's side of joining.
import { failureOf, MeshError, messageOf } from '../../base/errors.ts';
import type { Connection } from '../meeting/connection.ts';
import type { Dialler } from '../meeting/dialler.ts';
import { splitAddress } from '../members/addresses.ts';
import { seal } from '../members/seal.ts';
import { decodeInvite, type Invite } from './invite-code.ts';
import {
  adoptSealed,
  hasMesh,
  JOIN_PATH,
  type JoinParts,
  refuseRevoked,
  type Welcome,
  welcomeSchema,
} from './invites.ts';

export interface Joined {
  key: string;
  /** Whose mesh both are in now. */
  adopted: 'theirs' | 'ours';
}

async function redeem(parts: JoinParts, connection: Connection, { key, secret }: Invite): Promise<Joined> {
  const { keyring, handshake } = parts;
  const proof = hasMesh(parts) ? await keyring.prover.prove(connection.session, 'dialler') : undefined;
  const ask = (sealed?: string): Promise<Welcome> => {
    const body = { proof, sealed, introduction: { ...handshake.introduceTo(key), rotations: [] } };
    return connection.post(JOIN_PATH, { authorization: `Bearer ${secret}` }, body, welcomeSchema).catch((error) => {
      // A neighbour from another mesh has usually used up its failed sign-ins, and then gets that refusal instead.
      throw ['unauthorized', 'rate_limited'].includes(failureOf(error).code) ? unknownCode() : error;
    });
  };
  const first = await ask();
  const welcome = first.outcome === 'send_token' ? await ask(seal(keyring.token, key)) : first;
  if (welcome.outcome !== 'joined') throw new MeshError('bad_invite', 'The inviter did not take the token. Try again.');
  if (welcome.sealed !== undefined && proof === undefined) adoptSealed(parts, welcome.sealed);
  handshake.enrol(welcome.introduction, connection.socket, key);
  return { key, adopted: first === welcome ? 'theirs' : 'ours' };
}

function unknownCode(): MeshError {
  return new MeshError(
    'bad_invite',
    'The inviting node does not know this code: it has left its mesh or changed mesh.token since. ' +
      'Make a new one with `a2a-mesh invite`.',
  );
}

function unreachable({ addresses }: Invite, errors: unknown[]): MeshError {
  const tried = addresses.map((address, index) => `${address} (${messageOf(errors[index])})`);
  const ports = new Set(addresses.map((address) => splitAddress(address)[1]));
  return new MeshError(
    'peer_down',
    `Cannot reach the inviting machine. Tried ${tried.join(', ')}. Open TCP port ${[...ports].join(' or ')} to it, ` +
      'name its public address with `a2a-mesh invite --address`, or invite from this machine instead.',
  );
}

/** Dials all of the code's addresses at once. The secret goes only to the first that shows the inviter's key. */
export function join(parts: JoinParts, dialler: Dialler, code: string): Promise<Joined> {
  const invite = decodeInvite(code);
  parts.secrets.add(code);
  if (invite.key === parts.identity.key) {
    throw new MeshError('bad_invite', 'This code was made on this node. Run `a2a-mesh join` on the other machine.');
  }
  refuseRevoked(parts, invite.key, 'inviting');
  let chosen: Promise<Joined> | undefined;
  const tries = invite.addresses.map(async (address) =>
    dialler.converse(await dialler.reach(address), async (connection) => {
      if (connection.key !== invite.key) throw new MeshError('peer_down', 'another node answers there');
      chosen ??= redeem(parts, connection, invite).then(async (joined) => {
        parts.roster.noteWorked(invite.key, address);
        parts.roster.flush();
        // The join holds even if this fails: the dialler keeps trying.
        await parts.handshake.greet(connection, null).catch(() => {});
        return joined;
      });
      // A refusal is an answer, so it must not wait for the other addresses to time out.
      await chosen.catch(() => {});
      return { chosen };
    }),
  );
  return Promise.any(tries).then(
    (first) => first.chosen,
    ({ errors }: AggregateError) => Promise.reject(unreachable(invite, errors)),
  );
}
