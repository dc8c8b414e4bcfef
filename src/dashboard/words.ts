import type { TaskState } from '../tasks/progress.ts';

export const STATE_WORDS: Record<TaskState, string> = {
  submitted: 'Queued',
  working: 'Working',
  'input-required': 'Needs you',
  completed: 'Done',
  failed: 'Failed',
  canceled: 'Cancelled',
  rejected: 'Refused',
};

export const isOpen = (state: TaskState): boolean => ['submitted', 'working', 'input-required'].includes(state);

export const plural = (count: number, noun: string): string =>
  `${count.toLocaleString('en')} ${count === 1 ? noun : `${noun}s`}`;

export const compact = new Intl.NumberFormat('en', { notation: 'compact' }).format;

export const roundTrip = (ms: number): string => (ms < 1 ? '<1 ms' : `${Math.round(ms)} ms`);

const UNITS = [
  ['d', 86_400_000],
  ['h', 3_600_000],
  ['min', 60_000],
  ['s', 1000],
] as const;

export function span(ms: number): string {
  const [unit, size] = UNITS.find(([, size]) => ms >= size) ?? ['ms', 1];
  return `${Math.floor(ms / size)} ${unit}`;
}

export function relative(time: string): string {
  const ms = Date.now() - Date.parse(time);
  if (Math.abs(ms) < 60_000) return ms < -5000 ? 'within a minute' : 'just now';
  return ms > 0 ? `${span(ms)} ago` : `in ${span(-ms)}`;
}
