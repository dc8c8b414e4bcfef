import { EventEmitter } from 'node:events';
import { newToken, type Secrets } from '../../base/secrets.ts';
import type { Identity } from './identity.ts';
import type { MeshFile } from './mesh-file.ts';
import { Prover, sameBytes } from './proof.ts';
import {
  epochOf,
  extend,
  type Holding,
  headOf,
  readRotation,
  rotate,
  type SignedRotation,
  settle,
} from './rotation.ts';

interface InForce extends Holding {
  epoch: string;
  bytes: Buffer;
  prover: Prover;
  revoked: Set<string>;
}

/** The token in force and the rotations that led to it. `changed` says which keys stay members. */
export class Keyring extends EventEmitter<{ changed: [stays: (key: string) => boolean]; excluded: [] }> {
  #current: InForce;

  constructor(
    private readonly file: MeshFile,
    private readonly identity: Identity,
    private readonly configured: string | undefined,
    private readonly secrets: Secrets,
  ) {
    super();
    const token = file.data.token ?? configured ?? newToken();
    this.#current = this.#derive({ token, history: file.data.rotations.map(readRotation) }, new Prover(token));
  }

  get token(): string {
    return this.#current.token;
  }

  get epoch(): string {
    return this.#current.epoch;
  }

  get prover(): Prover {
    return this.#current.prover;
  }

  get rotations(): SignedRotation[] {
    return this.#current.history.map(({ signed }) => signed);
  }

  get isConfigured(): boolean {
    return this.token === this.configured;
  }

  isToken(given: string): boolean {
    return sameBytes(Buffer.from(given), this.#current.bytes);
  }

  isRevoked(key: string): boolean {
    return this.#current.revoked.has(key);
  }

  /** `proven` says whether they come from a node that is known to be a member. */
  learn(rotations: SignedRotation[], proven: boolean): void {
    const history = extend(this.#current, rotations, proven);
    if (history.length === this.#current.history.length) return;
    const settled = settle(this.identity, { token: this.token, history });
    this.#hold(settled ?? { token: newToken(), history: [] });
    if (!settled) this.emit('excluded');
  }

  revoke(key: string, members: string[]): void {
    this.#hold(rotate(this.identity, this.#current, [key], [this.identity.key, ...members]));
  }

  /** Moves to the mesh that has `token`. */
  adopt(token: string): void {
    this.#hold({ token, history: [] });
  }

  #hold(holding: Holding): void {
    const sameToken = holding.token === this.token;
    const kept = headOf(holding.history)?.kept ?? {};
    const next = this.#derive(holding, sameToken ? this.prover : new Prover(holding.token));
    const stays = (key: string): boolean => !next.revoked.has(key) && (sameToken || key in kept);
    this.#current = next;
    this.file.data.token = this.isConfigured ? null : next.token;
    this.file.data.rotations = this.rotations;
    // Listeners drop members first, so that one write holds the token and who it leaves in.
    this.emit('changed', stays);
    this.file.write();
  }

  #derive({ token, history }: Holding, prover: Prover): InForce {
    this.secrets.add(token);
    const revoked = new Set(headOf(history)?.revoked);
    return { token, history, prover, revoked, epoch: epochOf(token), bytes: Buffer.from(token) };
  }
}
