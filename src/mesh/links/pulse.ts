import * as z from 'zod';

// Silence is counted in this node's own ticks. While the node is stalled or asleep none pass, so it blames no peer.
export const TICK_MS = 500;
const TICKS_UNTIL_DOWN = 4000 / TICK_MS + 1;
const TICKS_UNTIL_CLOSED = 30_000 / TICK_MS;
export const TICKS_BETWEEN_PINGS = 2;

export const pingSchema = z.object({
  /** On the sender's own clock. */
  sent: z.number(),
  /** The last `sent` that it received, plus the time that it held it. */
  echo: z.number().optional(),
  load: z.record(z.string(), z.number()),
  /** The key prefixes of its direct peers, when they have changed. */
  reach: z.array(z.string()).optional(),
});
type Ping = z.infer<typeof pingSchema>;

/** What pings and silence say about the other end of one link. */
export class Pulse {
  load: Record<string, number> = {};
  reach: string[] = [];
  roundTripMs: number | null = null;
  #silentTicks = 0;
  #clockOffset: number | undefined;

  get isUp(): boolean {
    return this.#silentTicks < TICKS_UNTIL_DOWN;
  }

  get isDead(): boolean {
    return this.#silentTicks >= TICKS_UNTIL_CLOSED;
  }

  tick(): void {
    this.#silentTicks++;
  }

  heard(): void {
    this.#silentTicks = 0;
  }

  /** After a sleep the link has probably gone, so it gets the time for one more ping and no longer. */
  doubt(): void {
    this.#silentTicks = Math.max(this.#silentTicks, TICKS_UNTIL_DOWN - TICKS_BETWEEN_PINGS - 1);
  }

  stamp(now: number): Pick<Ping, 'sent' | 'echo'> {
    const round = (time: number): number => Math.round(time * 10) / 10;
    return { sent: round(now), echo: this.#clockOffset === undefined ? undefined : round(now + this.#clockOffset) };
  }

  receive({ sent, echo, load, reach }: Ping, now: number): void {
    this.#clockOffset = sent - now;
    if (echo !== undefined) this.roundTripMs = Math.max(0, Math.round((now - echo) * 10) / 10);
    this.load = load;
    this.reach = reach ?? this.reach;
  }
}
