// What a caller's parts say: a prompt, or answers to approvals.
import * as z from 'zod';
import type { Answer } from '../../tasks/event.ts';
import { wordsFor } from '../only-files.ts';
import type { GivenPart } from './wire.ts';

export function promptOf(parts: GivenPart[]): string {
  const texts = parts.flatMap((part) => ('file' in part ? [] : 'text' in part ? part.text : JSON.stringify(part.data)));
  return wordsFor(
    texts.join('\n'),
    parts.filter((part) => 'file' in part),
  );
}

const decision = z.object({
  approval: z.string(),
  decision: z.enum(['approve', 'deny']),
  choice: z.coerce.string().optional(),
});

/** Only a part that is wholly an answer counts, so quoted or stray text approves nothing. */
export function answersIn(parts: GivenPart[]): Answer[] {
  return parts.flatMap((part) => {
    const [, verb, approval, choice] =
      ('text' in part && /^(approve|deny) +(\w+)(?: +(\d+))?$/.exec(part.text.trim().toLowerCase())) || [];
    const given = decision.safeParse('data' in part ? part.data : { approval, decision: verb, choice }).data;
    return given ? [{ approval: given.approval, allow: given.decision === 'approve', choice: given.choice }] : [];
  });
}
