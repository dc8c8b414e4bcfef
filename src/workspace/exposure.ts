// Which secrets a task is sent, and which a slot has held. Any ignored file in the slot may hold those, in any form.
import { hash } from 'node:crypto';
import { join } from 'node:path';
import * as z from 'zod';
import { MeshError } from '../base/errors.ts';
import { parse } from '../base/parse.ts';
import { replaceFile, textIn } from './disk.ts';

/** For each file that holds secrets: its path as bytes, a digest of its content, and one of each secret. */
export const exposureSchema = z.array(
  z.object({ path: z.string(), content: z.string(), secrets: z.array(z.string()) }),
);
export type Exposure = z.output<typeof exposureSchema>;

const noteIn = (directory: string): string => join(directory, 'exposure');

export const digestOf = (text: string): string => hash('sha256', text, 'base64url');

/** Undefined if the note is damaged. Synchronous, so that a slot is judged and taken in one turn. */
export function soundExposureIn(directory: string): Exposure | undefined {
  try {
    return parse(exposureSchema, JSON.parse(textIn(noteIn(directory)) ?? '[]'));
  } catch {
    return undefined;
  }
}

export function exposureIn(directory: string): Exposure {
  const exposure = soundExposureIn(directory);
  if (exposure) return exposure;
  throw new MeshError('damaged_state', `Cannot read ${noteIn(directory)}. Run the task again.`);
}

/** The files in `held` with a secret that is not in `sent`. */
export function beyond(held: Exposure, sent: Exposure): Exposure {
  const known = new Set(sent.flatMap(({ secrets }) => secrets));
  return held.filter(({ secrets }) => !secrets.every((secret) => known.has(secret)));
}

export const joined = (first: Exposure, second: Exposure = []): Exposure => [...first, ...beyond(second, first)];

export async function addExposure(directory: string, added: Exposure): Promise<void> {
  if (added.length === 0) return;
  await replaceFile(noteIn(directory), JSON.stringify(joined(added, exposureIn(directory))));
}
