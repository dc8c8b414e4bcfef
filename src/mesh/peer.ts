import type { Links } from './links/links.ts';
import type { AgentOffer } from './members/record.ts';
import { addressesOf, type Member, type Roster } from './members/roster.ts';

/** A member as the rest of the node sees it. */
export interface Peer {
  key: string;
  /** As shown: `name-<key prefix>` when another key had the name first. */
  name: string;
  labels: string[];
  agents: AgentOffer[];
  projects: string[];
  healthy: boolean;
  url: string | null;
  /** The relay's name. */
  via: string | null;
  version: string;
  /** It speaks another version of the link protocol. */
  needsUpgrade: boolean;
  /** Open tasks for each of its agents. */
  load: Record<string, number>;
  roundTripMs: number | null;
  /** The key prefixes of its direct peers. */
  reach: string[];
}

export function describePeer(member: Member, roster: Roster, links: Links): Peer {
  const { key, labels, agents, projects, version } = member.record;
  const linked = links.isUp(key) ? links.get(key) : undefined;
  const via = linked?.link.terms.via;
  const address = via ? undefined : (member.worked ?? addressesOf(member)[0]);
  return {
    key,
    name: member.name,
    labels,
    agents,
    projects,
    healthy: linked !== undefined,
    url: address ? `https://${address}` : null,
    via: via ? roster.nameOf(via) : null,
    version,
    needsUpgrade: roster.needsUpgrade(key),
    load: linked?.pulse.load ?? {},
    roundTripMs: linked?.pulse.roundTripMs ?? null,
    reach: linked?.pulse.reach ?? [],
  };
}

const SHORTEST_KEY_PREFIX = 4;

/** The nodes that `wanted` could mean. A member's name comes first. One that left counts, as it still knows the token. */
export function membersCalled(wanted: string, roster: Roster): Member[] {
  const named = roster.members.filter(({ name }) => name === wanted);
  if (named.length > 0) return named;
  return [...roster.known.values()].filter(
    ({ name, record }) => name === wanted || (wanted.length >= SHORTEST_KEY_PREFIX && record.key.startsWith(wanted)),
  );
}
