import type { Standing } from '../config/schema.ts';

/** The local calendar day, which is what a daily cap runs over. */
export const dayOf = (time: number): string => new Date(time).toDateString();

/** How long after one beat's start the next may come. It grows with failures, so that an outage spends few tries. */
export function pauseAfter(failures: number, interval: number): number {
  return interval * 4 ** Math.min(failures, 4);
}

export function nextMidnight(time: number): number {
  return new Date(time).setHours(24, 0, 0, 0);
}

/**
 * When a standing instruction is next due. It counts from when it was last given, not from when it should have been,
 * so beats missed while asleep come to one.
 */
export function nextDue(
  { every, at }: Pick<Standing, 'every' | 'at'>,
  lastGiven: number | undefined,
  since: number,
): number | undefined {
  if (every !== undefined) return lastGiven === undefined ? since : lastGiven + every;
  if (at === undefined) return undefined;
  const from = lastGiven ?? since;
  const due = new Date(from);
  due.setHours(0, at, 0, 0);
  if (due.getTime() <= from) due.setHours(24, at, 0, 0);
  return due.getTime();
}
