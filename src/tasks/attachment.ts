import { posix } from 'node:path';
import { buffer } from 'node:stream/consumers';
import * as z from 'zod';
import type { Guard } from '../net/guard.ts';

export const fileLabelSchema = z.object({ name: z.string().optional(), media_type: z.string().optional() });
export type FileLabel = z.infer<typeof fileLabelSchema>;

/** A file that comes with a prompt. `bytes` is base64. */
export const attachmentSchema = fileLabelSchema.extend({ bytes: z.string() });
export type Attachment = z.infer<typeof attachmentSchema>;

/** Callers also send the URL-safe alphabet, line breaks and no padding. Agents take none of these. */
export const base64Schema = z
  .string()
  .refine((text) => !/[^\w+/=\r\n-]|=[^=\r\n]/.test(text), 'expected base64')
  .transform((text) => Buffer.from(text, 'base64').toString('base64'));

export type GivenFile = Attachment | (FileLabel & { url: string });

/** Downloads those given by URL. Together they may be as large as a request, so a URL is no way around that limit. */
export async function fetchAttachments(files: GivenFile[], guard: Guard, maxBytes: number): Promise<Attachment[]> {
  const attachments: Attachment[] = [];
  let room = maxBytes;
  for (const file of files) {
    if ('bytes' in file) attachments.push(file);
    else {
      const limit = { maxBytes: room, limitKey: 'limits.request_body', signal: new AbortController().signal };
      const content = await buffer(await guard.download(file.url, limit));
      room -= content.length;
      const name = file.name ?? (posix.basename(new URL(file.url).pathname) || undefined);
      attachments.push({ name, media_type: file.media_type, bytes: content.toString('base64') });
    }
  }
  return attachments;
}
