import * as z from 'zod';
import { addressSchema, isLoopbackAddress } from '../members/addresses.ts';
import type { Keyring } from '../members/keyring.ts';
import { type Roster, unlistedAddressOf } from '../members/roster.ts';
import { signedRotationSchema } from '../members/rotation.ts';
import { keySchema, signedSchema } from '../members/signature.ts';
import { withDeadline } from './deadline.ts';
import type { Link } from './link.ts';
import type { Links } from './links.ts';
import type { Services } from './services.ts';

const METHOD = 'mesh/gossip';
// Changes come in bursts when nodes start, and each goes to every link.
const GATHER_MS = 100;
const CONFIRM_MS = 3000;

const newsSchema = z.object({
  rotations: z.array(signedRotationSchema),
  /** Names the sender's token. Only a sender under the same one can vouch for a new key. */
  epoch: keySchema,
  records: z.array(z.object({ signed: signedSchema, worked: addressSchema.nullish() })),
});
type News = z.infer<typeof newsSchema>;

/** Tells each new link everything, and after that every change. Nothing is sent while nothing changes. */
export class Gossip {
  readonly #changed = new Set<string>();
  #rotated = false;
  #gathering: NodeJS.Timeout | undefined;

  constructor(
    private readonly keyring: Keyring,
    private readonly roster: Roster,
    private readonly links: Links,
    services: Services<Link>,
  ) {
    services.handle(METHOD, newsSchema, (news, link) => this.#hear(news, link));
    links.on('linked', (link) => link.notify(METHOD, this.#everything()));
    roster.on('changed', (key) => {
      this.#changed.add(key);
      this.#spreadSoon();
    });
    keyring.on('changed', () => {
      this.#rotated = true;
      this.#spreadSoon();
    });
  }

  /** Tells every linked peer everything now, and returns the keys of those that confirmed it. */
  async tellAll(): Promise<Set<string>> {
    const news = this.#everything();
    const heard = new Set<string>();
    const told = this.links.all().map(async (link) => {
      const answer = link.request(METHOD, news).then(() => heard.add(link.key));
      await withDeadline(link.closed, this.links.isUp(link.key) ? CONFIRM_MS : 0, () => answer);
    });
    await Promise.allSettled(told);
    return heard;
  }

  #hear({ rotations, epoch, records }: News, link: Link): void {
    this.keyring.learn(rotations, true);
    if (!this.roster.isMember(link.key)) return;
    for (const { signed, worked } of records) {
      const { key } = this.roster.accept(signed, link.overLoopback, () => epoch === this.keyring.epoch);
      if (worked && (link.overLoopback || !isLoopbackAddress(worked))) this.roster.noteHint(key, worked);
    }
  }

  #spreadSoon(): void {
    this.#gathering ??= setTimeout(() => {
      const news = this.#rotated ? this.#everything() : this.#about([...this.#changed]);
      this.#gathering = undefined;
      this.#rotated = false;
      this.#changed.clear();
      for (const link of this.links.all()) link.notify(METHOD, news);
    }, GATHER_MS).unref();
  }

  #everything(): News {
    const { own, known } = this.roster;
    return { ...this.#about([...known.keys(), own.record.key]), rotations: this.keyring.rotations };
  }

  #about(keys: string[]): News {
    const { own, known } = this.roster;
    const records = keys.flatMap((key): News['records'] => {
      const member = known.get(key);
      if (member) return [{ signed: member.signed, worked: unlistedAddressOf(member) }];
      return key === own.record.key ? [{ signed: own.signed }] : [];
    });
    return { rotations: [], epoch: this.keyring.epoch, records };
  }
}
