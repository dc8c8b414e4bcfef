import { posix } from 'node:path';
import * as z from 'zod';
import type { TaskEvent } from '../tasks/event.ts';

const label = z.string().max(1024).nullish().catch(undefined);
const block = z.discriminatedUnion('type', [
  z.object({ type: z.enum(['image', 'audio']), data: z.string(), mimeType: label }),
  z.object({ type: z.literal('resource_link'), uri: z.url({ protocol: /^https?$/ }), name: label, mimeType: label }),
  z.object({
    type: z.literal('resource'),
    resource: z.object({ uri: label, mimeType: label, text: z.string().optional(), blob: z.string().optional() }),
  }),
]);

/** The file in one of an agent's ACP content blocks. A link to its own disk is none, since no caller could follow it. */
export function fileIn(content: unknown): TaskEvent | undefined {
  const given = block.safeParse(content).data;
  if (!given) return undefined;
  const media_type = ('resource' in given ? given.resource : given).mimeType ?? undefined;
  if ('uri' in given) return { type: 'file', media_type, name: given.name ?? undefined, url: given.uri };
  const { uri, text, blob } = 'resource' in given ? given.resource : { blob: given.data };
  const bytes = text === undefined ? Buffer.from(blob ?? '', 'base64') : Buffer.from(text);
  return { type: 'file', media_type, name: posix.basename(uri ?? '') || undefined, bytes: bytes.toString('base64') };
}
