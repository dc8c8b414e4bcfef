import type { IncomingMessage } from 'node:http';
import { MeshError } from '../base/errors.ts';
import { inRanges, isLoopback } from './ip.ts';
import { checkSite, namesPublicOrigin } from './site.ts';

export const PLANES = ['public', 'invite', 'mesh', 'operator', 'task'] as const;
export type Plane = (typeof PLANES)[number];

/** Whether a request carries the credential of each plane. `route` is the path in the route table. */
export type Credentials = Record<Exclude<Plane, 'public'>, (request: IncomingMessage, route?: string) => boolean>;

export interface GateRules {
  allowedIps: readonly string[];
  plaintextFrom: readonly string[];
  publicOrigins?: readonly string[];
  failedSignIns: number;
}

const SIGN_IN_WINDOW_MS = 60_000;
const HINTS = {
  invite: 'This invite code is not valid. Make a new one with `a2a-mesh invite`.',
  mesh: 'This needs the mesh token as a bearer. `a2a-mesh token` prints it.',
  operator: 'This needs the operator token as a bearer. `a2a-mesh token --operator` prints it.',
  task: 'This needs the credential of a running task.',
};

export function bearerOf(request: IncomingMessage): string {
  return /^Bearer +(\S+)$/i.exec(request.headers.authorization ?? '')?.[1] ?? '';
}

/** Decides who may use a plane: from where, over what, and with which credential. */
export class Gate {
  #failures = new Map<string, number>();
  #windowEnds = 0;

  constructor(
    private readonly rules: GateRules,
    private readonly credentials: Credentials,
  ) {}

  /** Throws unless `request` may use `plane`. A relayed connection and the home's Unix socket have no address. */
  admit(request: IncomingMessage, plane: Plane, route?: string): void {
    const { allowedIps, plaintextFrom, publicOrigins = [] } = this.rules;
    const address = request.socket.remoteAddress;
    if (address && allowedIps.length > 0 && !inRanges(address, allowedIps)) {
      throw new MeshError('forbidden', `${address} is not in security.allowed_ips.`);
    }
    if (plane === 'public') return;

    const encrypted = 'encrypted' in request.socket;
    const local = address ? isLoopback(address) : !encrypted;
    const published = plane === 'operator' && address && namesPublicOrigin(request, publicOrigins);
    if ((plane === 'operator' || plane === 'task') && !local && !published) {
      throw new MeshError('forbidden', "This answers only on the node's own machine.");
    }
    if (plane === 'operator') checkSite(request, publicOrigins);
    if (!encrypted && !local && !(plane === 'mesh' && inRanges(address ?? '', plaintextFrom))) {
      throw new MeshError('forbidden', 'Use https, or add this address to security.plaintext_from.');
    }
    if (this.credentials[plane](request, route)) return;
    if (this.#countFailure(address ?? '') > this.rules.failedSignIns) {
      throw new MeshError('rate_limited', 'Too many failed sign-ins in a minute (limits.failed_sign_ins).');
    }
    throw new MeshError('unauthorized', HINTS[plane]);
  }

  #countFailure(address: string): number {
    if (performance.now() > this.#windowEnds) {
      this.#failures = new Map();
      this.#windowEnds = performance.now() + SIGN_IN_WINDOW_MS;
    }
    const failures = (this.#failures.get(address) ?? 0) + 1;
    this.#failures.set(address, failures);
    return failures;
  }
}
