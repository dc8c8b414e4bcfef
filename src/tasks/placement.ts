import { MeshError } from '../base/errors.ts';
import { didYouMean } from '../base/suggest.ts';
import type { Offer } from './runner.ts';

export interface Preferences {
  /** The tree's folder name. */
  project?: string | undefined;
  /** The key of the node that last ran this tree. */
  warm?: string | undefined;
}

export const addressOf = (offer: Pick<Offer, 'agent' | 'node'>): string => `${offer.agent}@${offer.node}`;

function narrowed(offers: Offer[], wanted: (offer: Offer) => boolean): Offer[] {
  const some = offers.filter(wanted);
  return some.length > 0 ? some : offers;
}

/** The offers that `agent`, `agent@node` or `agent@label` can mean. A node's name beats a label. */
export function matching(address: string, offers: readonly Offer[]): Offer[] {
  const at = address.indexOf('@');
  if (at < 0) return offers.filter((offer) => offer.agent === address);
  const [agent, where] = [address.slice(0, at), address.slice(at + 1)];
  const isName = offers.some((offer) => offer.node === where);
  return offers.filter(
    (offer) => offer.agent === agent && (isName ? offer.node === where : offer.labels.includes(where)),
  );
}

/** The best place for a task. It is a node that is down only when no matching one is up. */
export function place(
  address: string,
  offers: readonly Offer[],
  { project, warm }: Preferences = {},
): Offer | undefined {
  let candidates = matching(address, offers);
  if (project) candidates = narrowed(candidates, (offer) => offer.projects.includes(project));
  candidates = narrowed(candidates, (offer) => offer.healthy);
  if (!address.includes('@')) candidates = narrowed(candidates, (offer) => offer.local);
  candidates = narrowed(candidates, (offer) => offer.key === warm && offer.load < offer.max_tasks);
  return candidates.sort((a, b) => a.load / a.max_tasks - b.load / b.max_tasks)[0];
}

export function unknownAddress(address: string | undefined, offers: readonly Offer[]): MeshError {
  const problem = address === undefined ? 'No agent was named' : `There is no agent at ${address.slice(0, 200)}`;
  const next =
    offers.length > 0
      ? `The mesh has ${offers.map(addressOf).join(', ')}`
      : 'The mesh has no agents: install one, or list it under `agents` in the config';
  const known = offers.flatMap(({ agent, node, labels }) => [
    agent,
    ...[node, ...labels].map((at) => `${agent}@${at}`),
  ]);
  const sentences = [`${problem}.`, address && didYouMean(address, known), `${next}.`];
  return new MeshError('unknown_agent', sentences.filter(Boolean).join(' '));
}
